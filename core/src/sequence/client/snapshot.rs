//! A counter that can be drawn from, as it was at one moment.

use crate::clock::Reading;
use crate::sequence::counter::Counter;
use crate::sequence::error::SequenceError;
use crate::sequence::joining::Joining;
use crate::sequence::rules::Rules;
use crate::sequence::stored::{Count, StoreKind};
use crate::sequence::values::{Shape, Want};
use crate::time::UnixMs;

/// When a call was sent.
#[derive(Clone, Copy)]
pub struct Sent {
    pub at: Reading,
    /// How many callers had come to wait by then.
    pub arrivals: u64,
}

pub struct Snapshot {
    pub version: String,
    pub rules: Rules,
    pub count: Count,
    pub joining: Joining,
    /// The API server's time. It counts as that of `sent`, so that a period's end is never noticed late.
    pub time: UnixMs,
    pub sent: Sent,
    prints_integers: bool,
    prints_runs: bool,
    had_segments: bool,
}

impl Snapshot {
    pub fn of(counter: Counter, date: UnixMs, key: &str, sent: Sent) -> Result<Self, SequenceError> {
        // Two keys can have one name, as that holds a hash.
        if counter.spec.key != key || counter.spec.sequence.is_none() {
            return Err(SequenceError::Unknown);
        }
        if let Some(refusal) = counter.spec.objection() {
            return Err(SequenceError::Invalid(refusal.into()));
        }
        let rules = counter.spec.terms.resolve().map_err(|error| SequenceError::Invalid(error.to_string()))?;
        let count = counter.count().ok_or(SequenceError::Unopened)?.clone();
        if let Some(stop) = count.stopped {
            return Err(SequenceError::Stopped { reason: stop.reason, least_floor: count.least_floor(stop) });
        }
        // The API server decides the second and the node only the milliseconds, so a pod with a wrong clock cannot open
        // a period early.
        let time = sent.at.wall.clamp(date, date - date.0.rem_euclid(1000) + 999);
        let joining = Joining::of(&counter.spec.terms, &rules, &count, time);
        Ok(Self {
            version: counter.version,
            joining,
            had_segments: counter.spec.had_segments,
            prints_integers: rules.prints_integers(time),
            prints_runs: rules.prints_runs(time),
            rules,
            count,
            time,
            sent,
        })
    }

    pub fn is_in_cluster(&self) -> bool {
        self.rules.store.kind == StoreKind::Cluster
    }

    /// Whether a caller's number means the same as the count's.
    pub fn has_plain_values(&self) -> bool {
        self.rules.serial.is_none() && self.rules.prints_values(self.time)
    }

    /// Whether every value that any pod has taken went at once to a caller who was waiting for it.
    pub fn is_held_by_nobody(&self) -> bool {
        // Nothing is known of the mode of a counter that was lost.
        self.rules.strict && !self.had_segments && self.count.succeeds.is_none()
    }

    pub fn age_ms(&self, now: Reading) -> i64 {
        now.elapsed_ms_since(self.sent.at)
    }

    pub fn is_period_over(&self, now: Reading) -> bool {
        let later = self.time + self.age_ms(now);
        self.rules.serial.as_ref().is_some_and(|serial| serial.period_at(later) != serial.period_at(self.time))
    }

    /// Whether what was learnt of the store under `earlier` is about this one's store too.
    pub fn has_store_of(&self, earlier: &Self) -> bool {
        self.count.uid == earlier.count.uid && self.rules.store == earlier.rules.store
    }

    /// When this changes, someone has set a floor without knowing which values pods hold.
    pub fn lineage(&self) -> (&str, i64) {
        (&self.count.uid, self.count.floor)
    }

    #[inline]
    pub fn check_shape(&self, want: Want) -> Result<(), SequenceError> {
        match want.shape {
            Shape::Integers | Shape::Consecutive if !self.prints_integers => Err(SequenceError::NotIntegers),
            _ if want.is_unbroken() && self.rules.stride > 1 => Err(SequenceError::NotConsecutive(self.rules.stride)),
            _ if want.is_unbroken() && !self.prints_runs => Err(SequenceError::NoRanges),
            _ => Ok(()),
        }
    }
}
