//! What is known of one namespace's patterns, and the next write for any of its counters.
//!
//! The counters that it is shown must come from one moment, though that may be long past. Each write carries the version
//! that it was computed from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Role;
use super::record::Record;
use super::roots::Root;
use super::syntax::KeyPattern;
use crate::sequence::counter::Counter;
use crate::sequence::life::{Edit, Sequence};
use crate::sequence::stored::{CounterSpec, SequenceSpec};
use crate::time::UnixMs;

/// The default limit on the keys that a namespace's patterns may have open.
pub const MOST_KEYS: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// For the counter or the sequence that was asked about.
    Own(Edit),
    /// Delete that counter.
    Drop,
    /// For a page, a root or the desk: this counter, or a new one.
    Shared(Option<Arc<Counter>>, Edit),
}

/// A sequence that has a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Declared {
    pub text: String,
    pub pattern: Arc<KeyPattern>,
    pub floor: Option<i64>,
    pub created: UnixMs,
}

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    pub(super) namespace: String,
    pub(super) limit: usize,
    /// By name.
    pub(super) declared: BTreeMap<String, Declared>,
    /// By the pattern's text.
    pub(super) roots: BTreeMap<String, Root>,
    pub(super) record: Record,
    pub(super) desk: Option<Arc<Counter>>,
}

impl Patterns {
    pub fn new(namespace: &str, limit: usize) -> Self {
        Self { namespace: namespace.into(), limit, ..Self::default() }
    }

    /// Notes the spec of the sequence with this name and when that was created, or that it is gone.
    pub fn declare(&mut self, name: &str, sequence: Option<(&SequenceSpec, UnixMs)>) {
        let parsed = sequence.and_then(|(spec, created)| {
            let text = spec.key_pattern.as_deref()?.trim();
            Some(Declared {
                text: text.into(),
                pattern: KeyPattern::parse(text).ok()?.into(),
                floor: spec.floor,
                created,
            })
        });
        match parsed {
            Some(declared) => self.declared.insert(name.into(), declared),
            None => self.declared.remove(name),
        };
    }

    /// Notes the counter with this key, or that it is gone. Those that hold a count are not kept.
    pub fn see(&mut self, key: &str, counter: Option<Arc<Counter>>) {
        match Role::of(key) {
            Role::Count => {}
            Role::Page(number) => self.record.set_page(number, counter),
            Role::Desk => self.desk = counter,
            Role::Root(text) => {
                self.roots.remove(text);
                if let Some((counter, pattern)) = counter.zip(KeyPattern::parse(text).ok()) {
                    self.roots.insert(text.into(), Root { pattern: pattern.into(), counter });
                }
            }
        }
    }

    /// The next write for the counter with this key. `is_wanted` is whether someone asks for the key.
    #[must_use]
    pub fn next_step(
        &self,
        key: &str,
        sequence: Option<&Sequence>,
        counter: Option<&Counter>,
        is_wanted: bool,
        now: UnixMs,
    ) -> Option<Step> {
        match (Role::of(key), sequence) {
            (Role::Root(_), _) if sequence.is_none_or(|it| it.spec.key_pattern.is_some()) => {
                self.root_step(sequence, counter, now)
            }
            // A sequence with such a key is invalid, and must not get hold of what its key names.
            (Role::Root(_) | Role::Page(_) | Role::Desk, _) => None,
            (Role::Count, Some(sequence)) => self.plain_step(sequence, counter, now),
            (Role::Count, None) => self.member_step(key, counter, is_wanted, now),
        }
    }

    pub fn has_opened(&self, key: &str) -> bool {
        self.record.note_for(key).is_some()
    }

    /// Every key that was opened and is not yet dropped.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.record.keys()
    }

    /// What the keys' counters depend on, beside their own entry. While it stays the same, none needs another look.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        let same = |(one, other): (&Root, &Root)| one.has_terms_of(other);
        self.record.name() == other.record.name()
            && self.roots.keys().eq(other.roots.keys())
            && self.roots.values().zip(other.roots.values()).all(same)
            && self.declared == other.declared
    }

    pub fn is_empty(&self) -> bool {
        self.declared.is_empty() && self.roots.is_empty() && self.desk.is_none() && self.record.is_absent()
    }

    pub(super) fn is_full(&self) -> bool {
        self.record.key_count() >= self.limit
    }

    pub(super) fn create(&self, key: String) -> Step {
        let spec = CounterSpec { namespace: self.namespace.clone(), key, ..CounterSpec::default() };
        Step::Shared(None, Edit::CreateCounter(spec))
    }
}
