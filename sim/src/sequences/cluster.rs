//! The API server's two objects, and an operator whose writes take time to land.

use snowlease_core::sequence::client::{CounterCall, CounterError};
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::{Edit, Sequence, next_edit};
use snowlease_core::sequence::stored::{Count, SequenceSpec};
use snowlease_core::time::UnixMs;

use super::{Event, KEY, World};
use crate::report::{Branch, trace};

pub struct Cluster {
    pub sequence: Sequence,
    pub sequence_version: u64,
    pub counter: Option<Counter>,
    pub backup: Option<Counter>,
    pub down_until: i64,
    /// The last version or UID given out.
    named: u64,
}

/// An edit, and the versions of the sequence and the counter that it was computed from.
pub struct OperatorWrite(Edit, u64, Option<String>);

impl Cluster {
    pub fn new(spec: SequenceSpec) -> Self {
        let sequence = Sequence { name: KEY.into(), uid: "0".into(), spec, ..Sequence::default() };
        Self { sequence, sequence_version: 0, counter: None, backup: None, down_until: 0, named: 0 }
    }

    pub fn name(&mut self) -> String {
        self.named += 1;
        self.named.to_string()
    }

    pub fn count(&self) -> Option<&Count> {
        self.counter.as_ref()?.count()
    }

    pub fn is_in_step(&self) -> bool {
        self.counter.as_ref().is_some_and(|counter| counter.spec.terms == self.sequence.spec)
    }

    /// A write that changes nothing keeps the version.
    pub fn write_count(&mut self, count: Count) {
        let version = self.name();
        if let Some(counter) = self.counter.as_mut().filter(|counter| counter.status.as_ref() != Some(&count)) {
            counter.version = version;
            counter.status = Some(count);
        }
    }

    pub fn answer(&mut self, call: &CounterCall) -> Result<Counter, CounterError> {
        let counter = self.counter.as_ref().ok_or(CounterError::NotFound)?;
        match (call, counter.status.clone()) {
            (CounterCall::Swap { version, .. }, _) if *version != counter.version => {
                return Err(CounterError::Conflict);
            }
            (CounterCall::Swap { advance, .. }, Some(count)) => self.write_count(advance.clone().applied_to(&count)),
            (CounterCall::Report(trouble), Some(count)) => {
                self.write_count(Count { trouble: trouble.clone(), ..count })
            }
            _ => {}
        }
        self.counter.clone().ok_or(CounterError::NotFound)
    }
}

impl World<'_> {
    pub(super) fn operate_soon(&mut self) {
        let ms = self.dice.span(300);
        self.queue.after(ms, Event::Operate);
    }

    pub(super) fn operate(&mut self) {
        let now = UnixMs(self.now());
        let Cluster { sequence, sequence_version, counter, .. } = &mut self.cluster;
        if let Some(edit) = next_edit(Some(sequence), counter.as_ref(), now) {
            let write = OperatorWrite(edit, *sequence_version, counter.as_ref().map(|counter| counter.version.clone()));
            return self.queue.after(self.dice.span(60), Event::OperatorWrite(write.into()));
        }
        if let Some(count) = counter.as_ref().and_then(Counter::count) {
            sequence.shown_counter = Some(count.uid.clone());
            sequence.shown_count = count.next;
        }
    }

    pub(super) fn apply(&mut self, OperatorWrite(edit, sequence_version, counter_version): OperatorWrite) {
        let name = self.cluster.name();
        let cluster = &mut self.cluster;
        let is_current = match edit {
            Edit::Remember(_) => sequence_version == cluster.sequence_version,
            _ => counter_version.as_ref() == cluster.counter.as_ref().map(|counter| &counter.version),
        };
        self.report.reach_if(Branch::CounterEditRefused, !is_current);
        if is_current {
            trace!(self, "the operator's {edit:?}");
            match (edit, &mut cluster.counter) {
                (Edit::CreateCounter(spec), counter) => {
                    *counter = Some(Counter { name: KEY.into(), uid: name.clone(), version: name, spec, status: None });
                }
                (Edit::WriteSpec(spec), Some(counter)) => {
                    let has_moved = spec.terms.store_kind() != counter.spec.terms.store_kind();
                    self.report.reach_if(Branch::CountMoved, has_moved);
                    counter.spec = spec;
                    counter.version = name;
                }
                (Edit::WriteCount(count), _) => {
                    self.report.reach_if(Branch::CountStopped, count.stopped.is_some());
                    self.judge.note_floor(count.floor, self.queue.now());
                    cluster.write_count(count);
                }
                (Edit::Remember(uid), _) => {
                    cluster.sequence.noted_counter = Some(uid);
                    cluster.sequence_version += 1;
                }
                (Edit::WriteSpec(_), None) => {}
            }
        }
        self.queue.after(1, Event::Operate);
    }
}
