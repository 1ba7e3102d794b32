//! What people are told of a sequence: whether it serves, what comes next, and whether its end is near.

use super::counter::Counter;
use super::life::{Rejection, Sequence, accepted_rules, pinned_rules};
use super::rules::{Room, Rules};
use super::stored::{Count, StopReason, StoreKind};
use crate::time::UnixMs;

/// A sequence is running out when no more than one part in this many is left.
const WARNING_PARTS: i64 = 5;

/// The names are shown to people and matched by alerts, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    DuplicateKey,
    Invalid,
    PinnedFieldChanged,
    Opening,
    CountLost,
    Fenced,
    Exhausted,
    CallsFailing,
    TooManyCounters,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unready {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// The first value that no sidecar has taken, as a caller would see it.
    pub next: Result<String, Unready>,
    /// A warning, once most of the values are used.
    pub running_out: Option<String>,
    /// Whether edits to the pinned fields should be refused. `None`: as before, since the spec cannot be read.
    pub is_pinned: Option<bool>,
}

fn unready(reason: Reason, message: impl ToString) -> Unready {
    Unready { reason, message: message.to_string() }
}

impl Unready {
    pub(super) fn stopped(reason: StopReason, least_floor: i64) -> Self {
        let message = format!(
            "{}; set spec.floor above every value ever issued, as your tables show. That can be far more than \
             {least_floor}, which is only the least that is accepted",
            reason.in_words()
        );
        unready(if reason == StopReason::Fenced { Reason::Fenced } else { Reason::CountLost }, message)
    }
}

impl Readiness {
    /// Of `sequence`, whose key belongs to `owner`: itself, or an older sequence.
    pub fn of(sequence: &Sequence, owner: &Sequence, counter: &Counter, now: UnixMs) -> Self {
        let accepted = accepted_rules(sequence, counter, now);
        let is_pinned = match &accepted {
            _ if pinned_rules(counter).is_none() => Some(false),
            Ok(_) => Some(true),
            Err(Rejection::Invalid(_)) => None,
            // Or the spec could not be put right.
            Err(Rejection::Pinned { .. } | Rejection::MovedWithoutFloor { .. }) => Some(false),
        };
        let counting = check_owner(sequence, owner, counter).and_then(|()| counting(accepted, counter, now));
        let running_out = counting.as_ref().ok().and_then(|(rules, _, room)| warning(rules, room));
        let next = counting.and_then(|(rules, count, room)| next_value(&rules, count, &room, now));
        Self { next, running_out, is_pinned }
    }
}

fn check_owner(sequence: &Sequence, owner: &Sequence, counter: &Counter) -> Result<(), Unready> {
    let message = if owner.uid != sequence.uid {
        format!("the older sequence {} has this key; delete one of them", owner.name)
    } else if counter.spec.key != sequence.key() {
        format!("the key {:?} has the same hash as this one; choose another", counter.spec.key)
    } else {
        return Ok(());
    };
    Err(unready(Reason::DuplicateKey, message))
}

fn counting(
    accepted: Result<Rules, Rejection>,
    counter: &Counter,
    now: UnixMs,
) -> Result<(Rules, &Count, Room), Unready> {
    let rules = accepted.map_err(|rejection| match rejection {
        Rejection::Invalid(_) => unready(Reason::Invalid, rejection),
        Rejection::Pinned { .. } | Rejection::MovedWithoutFloor { .. } => {
            unready(Reason::PinnedFieldChanged, rejection)
        }
    })?;
    let count = counter.count().ok_or(unready(Reason::Opening, "the count is being set up"))?;
    if let Some(stop) = count.stopped {
        return Err(Unready::stopped(stop.reason, count.least_floor(stop)));
    }
    let position = if rules.store.kind == StoreKind::Cluster { count.next } else { count.seen.max(count.floor) };
    let room = rules.room(position, now).map_err(|error| unready(Reason::Exhausted, error))?;
    Ok((rules, count, room))
}

fn next_value(rules: &Rules, count: &Count, room: &Room, now: UnixMs) -> Result<String, Unready> {
    let next = room.describe_first().map_err(|error| unready(Reason::Exhausted, error))?;
    if let Some(trouble) = count.trouble_at(now) {
        return Err(unready(Reason::CallsFailing, format!("in the pod {}: {}", trouble.pod, trouble.message)));
    }
    Ok(if rules.store.kind == StoreKind::Cluster { next } else { format!(">={next}") })
}

/// It names no figure, so that it does not change with every fetch.
fn warning(rules: &Rules, room: &Room) -> Option<String> {
    let all = (rules.max - rules.start) / rules.stride + 1;
    let message = if rules.is_scrambled() {
        "four fifths of its counts are used, and a scrambled width cannot grow; move to a new sequence with more digits"
    } else if rules.serial.is_some() {
        "four fifths of this period's counts are used; raise spec.serial.digits or the width in spec.format, and spec.max if it is set"
    } else if rules.undated.is_some() {
        "four fifths of its values are used; raise the width in spec.format, and spec.max if it is set"
    } else {
        "four fifths of its values are used; raise spec.max"
    };
    (room.left <= all / WARNING_PARTS).then(|| message.into())
}
