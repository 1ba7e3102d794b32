//! The objects of one key, kept up to date while the writer changes them.

use std::sync::Arc;

use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::Sequence;
use snowlease_core::sequence::pattern::{Patterns, Role, Step};
use snowlease_core::sequence::stored::CounterSpec;
use snowlease_core::time::UnixMs;
use snowlease_crds::{IdCounter, IdSequence};

pub struct Work {
    /// Of the counter.
    pub name: String,
    /// Its key.
    pub text: String,
    /// With the key's owner first.
    pub sequences: Vec<IdSequence>,
    pub counter: Option<IdCounter>,
    pub patterns: Arc<Patterns>,
    pub now: UnixMs,
}

impl Work {
    pub fn next_step(&self) -> Option<Step> {
        let Self { text, patterns, now, .. } = self;
        let (sequence, counter) =
            (self.sequences.first().map(Sequence::from), self.counter.as_ref().map(Counter::from));
        let step = patterns.next_step(text, sequence.as_ref(), counter.as_ref(), patterns.is_wanted(text), *now);
        step.or_else(|| if matches!(Role::of(text), Role::Root(_)) { patterns.desk_step() } else { None })
    }

    pub fn closes_keys(&self, spec: &CounterSpec) -> bool {
        spec.closed_before > self.counter.as_ref().and_then(|counter| counter.spec.settings.closed_before)
    }

    /// Takes in a counter that was just written, ahead of the watch.
    pub fn see(&mut self, counter: Option<Counter>) {
        if let Some(counter) = counter.filter(|counter| Role::of(&counter.spec.key) != Role::Count) {
            Arc::make_mut(&mut self.patterns).see(&counter.spec.key.clone(), Some(counter.into()));
        }
    }
}
