//! What people are told of a pattern: its root's readiness, and the worst of its keys'.

use super::plan::Patterns;
use crate::sequence::counter::Counter;
use crate::sequence::readiness::{Readiness, Reason, Unready};
use crate::time::UnixMs;

/// Of a key that does not serve, or is running out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyReport {
    pattern: String,
    key: String,
    unready: Option<Unready>,
    running_out: Option<String>,
    least_floor: i64,
}

impl Patterns {
    /// `None` if all is well with this counter, or no pattern serves it.
    pub fn report_on(&self, counter: &Counter, now: UnixMs) -> Option<KeyReport> {
        let member = self.member(&counter.spec.key, Some(counter))?;
        let pattern = member.spec.key_pattern.as_deref()?.trim().to_owned();
        let (count, readiness) = (counter.count()?, Readiness::of(&member, &member, counter, now));
        // A key that has never worked, where others have, is a caller's slip and no fault of the pattern.
        let is_a_slip = !count.used && self.roots.get(&pattern)?.counter.count()?.used;
        let unready = readiness.next.err().filter(|it| !(is_a_slip && it.reason == Reason::CallsFailing));
        (unready.is_some() || readiness.running_out.is_some()).then(|| KeyReport {
            pattern,
            key: counter.spec.key.clone(),
            unready,
            running_out: readiness.running_out,
            least_floor: count.stopped.map_or(0, |stop| count.least_floor(stop)),
        })
    }

    /// Completes the readiness of the root of the pattern with this text.
    pub fn readiness<'a>(&self, text: &str, own: Readiness, reports: impl Iterator<Item = &'a KeyReport>) -> Readiness {
        let mut reports: Vec<_> = reports.filter(|report| report.pattern == text).collect();
        // The key that needs the highest floor comes first, so that one floor restarts all.
        reports.sort_by_key(|report| (-report.least_floor, &report.key));
        let unready: Vec<_> = reports.iter().filter_map(|it| Some((&it.key, it.unready.as_ref()?))).collect();
        let of_keys = unready.first().map(|(key, first)| {
            let others = if unready.len() > 1 { format!(", and {} more", unready.len() - 1) } else { String::new() };
            Unready { reason: first.reason, message: format!("the key {key}{others}: {}", first.message) }
        });
        let needs_floor = |unready: &Unready| matches!(unready.reason, Reason::CountLost | Reason::Fenced);
        let next = match (own.next.err().or_else(|| self.hindrance(text)), of_keys) {
            // Only the keys know how far the counts have come.
            (Some(root), Some(keys)) if needs_floor(&root) && needs_floor(&keys) => Err(keys),
            (Some(unready), _) | (None, Some(unready)) => Err(unready),
            (None, None) => Ok(String::new()),
        };
        let warning = |it: &&KeyReport| Some(format!("the key {}: {}", it.key, it.running_out.as_ref()?));
        let is_nearly_full = self.record.key_count() * 5 >= self.limit * 4;
        let few_keys = "four fifths of the keys that this namespace's patterns may have are open; lower a retention, or \
                        raise the chart's sequences.maxKeysPerNamespace";
        let running_out = reports.iter().find_map(warning).or(is_nearly_full.then(|| few_keys.into()));
        Readiness { next, running_out, is_pinned: own.is_pinned }
    }

    /// How many open keys the pattern with this text matches.
    pub fn key_count(&self, text: &str) -> usize {
        self.roots.get(text).map_or(0, |root| self.keys().filter(|key| root.pattern.matches(key).is_some()).count())
    }
}
