//! Refuses a pattern that can match another's keys. Uniqueness does not depend on it, as a key has one counter either way.

use super::plan::{Declared, Patterns};
use super::syntax::KeyPattern;
use crate::sequence::readiness::{Reason, Unready};

/// In one namespace. The desk lists them all.
const MOST_PATTERNS: usize = 64;

impl Patterns {
    /// Why the sequence with this name may not have its pattern, if so. One that serves already keeps it, else the oldest.
    pub fn rivalry(&self, name: &str) -> Option<Unready> {
        let is_serving = |text: &String| self.roots.get(text).is_some_and(|root| root.counter.spec.sequence.is_some());
        let mut ranked: Vec<_> = self.declared.iter().collect();
        ranked.sort_by_key(|(_, it)| (!is_serving(&it.text), it.created));
        let mut accepted: Vec<(&String, &KeyPattern, &String)> = Vec::new();
        for (candidate, Declared { pattern, text, .. }) in ranked {
            // The same text is the same root, which the two then compete for as for any counter.
            let rival = accepted.iter().find(|(_, other, other_text)| *other_text != text && other.overlaps(pattern));
            let refusal = match rival {
                Some((rival, _, rival_text)) => Some(Unready {
                    reason: Reason::DuplicateKey,
                    message: format!(
                        "the sequence {rival} has the pattern {rival_text}, which can match the same keys; delete one \
                         of them, or make them differ"
                    ),
                }),
                None => (accepted.len() >= MOST_PATTERNS).then(|| Unready {
                    reason: Reason::TooManyCounters,
                    message: format!("a namespace may have {MOST_PATTERNS} patterns; delete one, or widen one with *"),
                }),
            };
            match refusal {
                _ if candidate == name => return refusal,
                None => accepted.push((candidate, pattern, text)),
                Some(_) => {}
            }
        }
        None
    }
}
