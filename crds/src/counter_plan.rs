//! A counter's life and a sequence's readiness, which `snowlease_core` decides, in terms of the API's objects.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use snowlease_core::sequence::counter::Counter;
pub use snowlease_core::sequence::life::Edit;
use snowlease_core::sequence::life::{self, Sequence};
use snowlease_core::sequence::readiness::Readiness;
use snowlease_core::time::UnixMs;

use crate::{IdCounter, IdSequence, IdSequenceStatus};

/// The next write for one key, if any. `sequence` is the oldest with that key.
#[must_use]
pub fn next_edit(sequence: Option<&IdSequence>, counter: Option<&IdCounter>, now: UnixMs) -> Option<Edit> {
    life::next_edit(sequence.map(Sequence::from).as_ref(), counter.map(Counter::from).as_ref(), now)
}

/// The status of `sequence`, whose key belongs to `owner`: itself, or an older sequence.
pub fn status_of(sequence: &IdSequence, owner: &IdSequence, counter: &IdCounter, now: UnixMs) -> IdSequenceStatus {
    let old = sequence.status.clone().unwrap_or_default();
    let counter = Counter::from(counter);
    let count = counter.count().filter(|_| counter.spec.key == sequence.key());
    let readiness = Readiness::of(&sequence.into(), &owner.into(), &counter, now);

    let condition = |type_: &str, is_true: bool, reason: &str, message: &str| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = old.conditions.iter().find(|old| old.type_ == type_ && old.status == status);
        let now = Time(Timestamp::from_second(now.0 / 1000).unwrap_or_default());
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: sequence.metadata.generation,
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time.clone()),
        }
    };
    let ready = match &readiness.next {
        Ok(_) => condition("Ready", true, "Counting", ""),
        Err(unready) => condition("Ready", false, &format!("{:?}", unready.reason), &unready.message),
    };
    let running_out = match &readiness.running_out {
        Some(warning) => condition("RunningOut", true, "FewLeft", warning),
        None => condition("RunningOut", false, "EnoughLeft", ""),
    };
    IdSequenceStatus {
        conditions: vec![ready, running_out],
        key: sequence.key(),
        store: format!("{:?}", sequence.spec.settings.store_kind()),
        next: readiness.next.unwrap_or_default(),
        count: count.map_or(old.count, |count| count.next),
        counter_uid: count.map(|count| count.uid.clone()).or(old.counter_uid),
        counter: counter.name,
        pinned: readiness.is_pinned.unwrap_or(old.pinned),
    }
}

#[cfg(test)]
#[path = "counter_plan_tests.rs"]
mod tests;
