//! A sequence's readiness, which `snowlease_core` decides, in terms of the API's objects.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use snowlease_core::sequence::counter::{Counter, TROUBLE_LIFE_MS};
use snowlease_core::sequence::readiness::{Readiness, Reason, Unready};
use snowlease_core::time::UnixMs;

use crate::{IdCounter, IdSequence, IdSequenceStatus};

/// The status of `sequence`, whose key belongs to `owner`: itself, or an older sequence.
pub fn status_of(sequence: &IdSequence, owner: &IdSequence, counter: &IdCounter, now: UnixMs) -> IdSequenceStatus {
    status_with(sequence, owner, counter, |readiness| readiness, now)
}

/// The same for a pattern, whose readiness `amend` completes with that of its keys.
pub fn status_with(
    sequence: &IdSequence,
    owner: &IdSequence,
    counter: &IdCounter,
    amend: impl FnOnce(Readiness) -> Readiness,
    now: UnixMs,
) -> IdSequenceStatus {
    let counter = Counter::from(counter);
    let mut status = showing(sequence, amend(Readiness::of(&sequence.into(), &owner.into(), &counter, now)), now);
    if let Some(count) = counter.count().filter(|_| counter.spec.key == sequence.counter_key()) {
        status.count = count.next;
        status.counter_uid = Some(count.uid.clone());
    }
    IdSequenceStatus { counter: counter.name, ..status }
}

/// The status of a sequence that gets no counter, because its namespace has `limit` of them.
pub fn status_without_room(sequence: &IdSequence, limit: usize, now: UnixMs) -> IdSequenceStatus {
    let message = format!(
        "this namespace may have {limit} counters, and those of deleted sequences count too; ask an administrator to \
         raise the chart's sequences.maxPerNamespace, or to delete the IdCounters of keys that will never be used again"
    );
    let unready = match sequence.resolve() {
        Ok(_) => Unready { reason: Reason::TooManyCounters, message },
        Err(invalid) => Unready { reason: Reason::Invalid, message: invalid.to_string() },
    };
    status_of_refused(sequence, unready, now)
}

pub fn status_of_refused(sequence: &IdSequence, unready: Unready, now: UnixMs) -> IdSequenceStatus {
    showing(sequence, Readiness { next: Err(unready), running_out: None, is_pinned: None }, now)
}

/// When time alone next changes the status or the plan: a serial's period ends, or a pod's trouble grows stale.
pub fn status_expires(sequence: &IdSequence, counter: &IdCounter, now: UnixMs) -> Option<UnixMs> {
    let serial = sequence.resolve().ok().and_then(|rules| rules.serial);
    let period_ends = serial.and_then(|serial| serial.end_of(serial.period_at(now)?, now));
    let trouble = counter.status.as_ref().and_then(|count| count.trouble_at(now));
    period_ends.into_iter().chain(trouble.map(|trouble| trouble.at + TROUBLE_LIFE_MS)).min()
}

/// The sequence's status with this readiness, and with what it says of its counter unchanged.
fn showing(sequence: &IdSequence, readiness: Readiness, now: UnixMs) -> IdSequenceStatus {
    let old = sequence.status.clone().unwrap_or_default();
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
        Ok(_) => condition(IdSequenceStatus::READY, true, "Counting", ""),
        Err(unready) => condition(IdSequenceStatus::READY, false, &format!("{:?}", unready.reason), &unready.message),
    };
    let running_out = match &readiness.running_out {
        Some(warning) => condition(IdSequenceStatus::RUNNING_OUT, true, "FewLeft", warning),
        None => condition(IdSequenceStatus::RUNNING_OUT, false, "EnoughLeft", ""),
    };
    IdSequenceStatus {
        conditions: vec![ready, running_out],
        key: sequence.key(),
        store: format!("{:?}", sequence.spec.settings.store_kind()),
        next: readiness.next.unwrap_or_default(),
        pinned: readiness.is_pinned.unwrap_or(old.pinned),
        ..old
    }
}

#[cfg(test)]
#[path = "counter_plan_tests.rs"]
mod tests;
