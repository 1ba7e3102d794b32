//! One namespace's objects in the API server.

use std::collections::BTreeMap;
use std::sync::Arc;

use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::Sequence;
use snowlease_core::sequence::pattern::{DESK_KEY, Patterns};
use snowlease_core::sequence::stored::Count;
use snowlease_core::time::UnixMs;

use super::World;

#[derive(Clone, Default)]
pub struct Api {
    /// By the key of each one's counter, with its version.
    pub sequences: BTreeMap<String, (Arc<Sequence>, String)>,
    pub counters: BTreeMap<String, Arc<Counter>>,
}

impl Api {
    pub fn patterns(&self, key_limit: usize) -> Patterns {
        let mut patterns = Patterns::new("", key_limit);
        for (sequence, _) in self.sequences.values() {
            patterns.declare(&sequence.name, Some((&sequence.spec, UnixMs(0))));
        }
        for (key, counter) in &self.counters {
            patterns.see(key, Some(counter.clone()));
        }
        patterns
    }
}

impl World<'_> {
    pub(super) fn store_counter(&mut self, counter: Counter) {
        let counter = Counter { version: self.name(), ..counter };
        self.api.counters.insert(counter.spec.key.clone(), counter.into());
    }

    pub(super) fn store_count(&mut self, key: &str, change: impl FnOnce(&Counter) -> Option<Count>) {
        let Some(counter) = self.api.counters.get(key).cloned() else { return };
        let status = change(&counter);
        if status != counter.status {
            self.store_counter(Counter { status, ..(*counter).clone() });
        }
    }

    pub(super) fn store_sequence(&mut self, sequence: Sequence) {
        let version = self.name();
        self.api.sequences.insert(sequence.key(), (sequence.into(), version));
    }

    pub(super) fn set_wanted(&mut self, key: &str, is_wanted: bool) {
        self.store_count(DESK_KEY, |desk| {
            let mut status = desk.status.clone()?;
            status.wanted.retain(|other, _| other != key);
            status.wanted.extend(is_wanted.then(|| (key.into(), true)));
            Some(status)
        });
    }
}
