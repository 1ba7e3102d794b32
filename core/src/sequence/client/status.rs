//! How the keys are faring. A pattern's keys are told as one, so that the status and the metrics do not grow with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::lane::{Lane, Standing};
use super::{Caller, Client, Tally};
use crate::sequence::error::SequenceError;
use crate::time::Mono;

/// How one key, or all the keys of one pattern, are faring.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyStatus {
    pub key: Arc<str>,
    /// For a pattern, how many of its keys are in use here.
    pub keys: Option<usize>,
    pub held: i64,
    pub tally: Tally,
    /// Why the last fetch failed, if it did.
    pub problem: Option<SequenceError>,
    /// Whether the problem is this pod's to report, and has lasted long enough for that.
    pub is_failing: bool,
    /// Whether it has a counter. Other keys are soon forgotten.
    pub is_found: bool,
    /// Whether [`Client::warm`] asked for it, and it is not yet in hand.
    pub is_warming: bool,
}

impl KeyStatus {
    fn of<C: Caller>(lane: &Lane<C>, now: Mono) -> Self {
        Self {
            key: lane.key.clone(),
            keys: None,
            held: lane.held(),
            tally: lane.health.tally,
            problem: lane.health.problem().cloned(),
            is_failing: lane.health.alarm(now).is_some(),
            is_found: lane.standing == Standing::Found,
            is_warming: lane.is_warming,
        }
    }

    fn of_pattern(pattern: &Arc<str>, tally: Tally) -> Self {
        Self { key: pattern.clone(), keys: Some(0), tally, is_found: true, ..Self::default() }
    }
}

impl<C: Caller> Client<C> {
    /// In no particular order. A key that the pod has named is told by itself.
    pub fn status(&self, now: Mono) -> impl Iterator<Item = KeyStatus> {
        let mut patterns: BTreeMap<_, _> =
            self.dropped.iter().map(|(pattern, tally)| (pattern, KeyStatus::of_pattern(pattern, *tally))).collect();
        let (mut keys, mut failing_new_keys) = (Vec::new(), Vec::new());
        for entry in self.entries.values() {
            let key = KeyStatus::of(&entry.lane, now);
            let Some(pattern) = entry.pattern.as_ref().filter(|_| !entry.lane.is_named) else {
                keys.push(key);
                continue;
            };
            let all = patterns.entry(pattern).or_insert_with(|| KeyStatus::of_pattern(pattern, Tally::default()));
            all.keys = all.keys.map(|count| count + 1);
            all.held += key.held;
            all.tally += key.tally;
            all.is_failing |= key.is_failing && key.tally.fetches > 0;
            if key.is_failing && key.tally.fetches == 0 {
                failing_new_keys.push(pattern);
            }
            if key.is_failing || all.problem.is_none() {
                all.problem = key.problem;
            }
        }
        // One key that has never worked is most likely mistyped, unless none has.
        for pattern in failing_new_keys {
            patterns.entry(pattern).and_modify(|all| all.is_failing |= all.tally.fetches == 0);
        }
        keys.into_iter().chain(patterns.into_values())
    }
}
