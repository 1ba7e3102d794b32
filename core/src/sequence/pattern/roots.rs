//! A pattern's root: whether it may open keys, and which it has closed.

use std::sync::Arc;

use super::date::Period;
use super::plan::{Patterns, Step};
use super::syntax::KeyPattern;
use crate::sequence::counter::Counter;
use crate::sequence::life::{self, Edit, Sequence};
use crate::sequence::readiness::{Reason, Unready};
use crate::sequence::stored::{Count, CounterSpec, Stop, StopReason};
use crate::time::UnixMs;

#[derive(Clone, Debug)]
pub(super) struct Root {
    pub pattern: Arc<KeyPattern>,
    pub counter: Arc<Counter>,
}

/// Whether a key without a counter can be taken for new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trust {
    /// The root has yet to be checked against the record.
    Undecided,
    /// Only from a floor of at least `least_floor`.
    Stopped {
        stop: Stop,
        least_floor: i64,
    },
    Sound,
}

impl Root {
    pub fn is_serving(&self) -> bool {
        self.counter.spec.sequence.is_some() && self.counter.spec.objection().is_none()
    }

    pub fn floor(&self) -> i64 {
        self.counter.status.as_ref().map_or(0, |count| count.floor)
    }

    pub fn has_closed(&self, key: &str) -> bool {
        let period = self.pattern.matches(key).and_then(|found| found.period);
        period.is_some_and(|period| Some(period.number()) < self.counter.spec.closed_before)
    }

    /// Whether they agree in all that their keys depend on.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        let state = |root: &Self| root.counter.count().map(|count| (count.floor, count.stopped, count.used));
        self.counter.uid == other.counter.uid && self.counter.spec == other.counter.spec && state(self) == state(other)
    }

    fn trust(&self, record: Option<&String>) -> Trust {
        let (counter, noted) = (&self.counter, self.counter.spec.record.as_ref());
        match counter.count() {
            Some(count @ Count { stopped: Some(stop), .. }) => {
                Trust::Stopped { stop: *stop, least_floor: count.least_floor(*stop) }
            }
            // It has never opened a key, so it has nothing to say of another pattern's.
            _ if noted.is_none() && counter.spec.created_for.is_some() && !self.is_serving() => Trust::Sound,
            Some(_) if noted.is_some() && noted == record => Trust::Sound,
            _ => Trust::Undecided,
        }
    }
}

impl Patterns {
    /// What `roots` together say, to keys that start at `floor`. A retired root gets no floor of its own any more, so a
    /// later pattern's stands in for it.
    pub(super) fn trust_of<'a>(&self, roots: impl Iterator<Item = &'a Root>, floor: i64) -> Trust {
        let record = self.record.name();
        let is_answered = |root: &Root, trust: &Trust| {
            !root.is_serving() && matches!(trust, Trust::Stopped { least_floor, .. } if *least_floor <= floor)
        };
        let doubts = roots.map(|root| (root, root.trust(record.as_ref()))).filter(|(root, it)| !is_answered(root, it));
        let weight = |trust: &Trust| match trust {
            Trust::Sound => 0,
            Trust::Stopped { least_floor, .. } => *least_floor,
            Trust::Undecided => i64::MAX,
        };
        doubts.map(|(_, trust)| trust).max_by_key(weight).unwrap_or(Trust::Sound)
    }

    pub(super) fn trust_in(&self, own: &Root) -> Trust {
        let is_concerned = |root: &&Root| root.counter.uid == own.counter.uid || !root.is_serving();
        self.trust_of(
            self.roots.values().filter(is_concerned).filter(|it| it.pattern.overlaps(&own.pattern)),
            own.floor(),
        )
    }

    /// Why the pattern with this text opens no key, beyond what its own root's readiness says.
    pub fn hindrance(&self, text: &str) -> Option<Unready> {
        let (reason, message) = match self.trust_in(self.roots.get(text.trim())?) {
            Trust::Undecided => (Reason::Opening, "its record of keys is being set up".into()),
            Trust::Stopped { stop, least_floor } => return Some(Unready::stopped(stop.reason, least_floor)),
            Trust::Sound if self.is_full() => (
                Reason::TooManyCounters,
                format!(
                    "the patterns of this namespace have {} keys, so no new one opens; lower a retention, or ask an \
                     administrator to raise the chart's sequences.maxKeysPerNamespace",
                    self.limit
                ),
            ),
            Trust::Sound => return None,
        };
        Some(Unready { reason, message })
    }

    pub(super) fn root_step(
        &self,
        sequence: Option<&Sequence>,
        counter: Option<&Counter>,
        now: UnixMs,
    ) -> Option<Step> {
        let sequence = sequence.filter(|sequence| self.rivalry(&sequence.name).is_none());
        if let Some(edit) = life::next_edit(sequence, counter, now) {
            return Some(Step::Own(edit));
        }
        let counter = counter?;
        let pattern = KeyPattern::parse(counter.spec.terms.key_pattern.as_deref()?).ok()?;
        let root = Root { pattern: pattern.into(), counter: counter.clone().into() };
        if !root.is_serving() && root.trust(None) == Trust::Sound {
            return None;
        }
        let Some(record) = self.record.name() else {
            return self.record.key_of_missing_page().map(|key| self.create(key));
        };

        // Stopped before it notes the new record. A database has the counts themselves, and needs no record of them.
        let has_lost_record = counter.spec.record.as_ref().is_some_and(|noted| *noted != record);
        let is_unaware = counter.count().is_none_or(|count| count.stopped.is_none() && has_lost_record);
        if is_unaware && (counter.count().is_none() || !counter.spec.terms.store_kind().is_sql()) {
            let floor = counter.spec.terms.floor.max(sequence.and_then(|sequence| sequence.spec.floor));
            let stopped = counter.stopped(StopReason::CountLost, floor);
            return Some(Step::Own(Edit::WriteCount(Count { next: stopped.next.max(1), ..stopped })));
        }
        let due = root.oldest_open_period(now).filter(|_| root.is_serving());
        let closed_before = counter.spec.closed_before.max(due.map(Period::number));
        let spec = CounterSpec { record: Some(record), closed_before, ..counter.spec.clone() };
        (spec != counter.spec).then_some(Step::Own(Edit::WriteSpec(spec)))
    }
}
