//! A counter's life: keeps a sequence and its counter in step, one write at a time. The operator, local mode and the
//! simulator all run this.
//!
//! The hard part is to tell a new sequence from one whose count is gone. A sequence notes its counter's UID *before*
//! the count can be used, in a place that survives a backup. So a count starts from the beginning only in a counter
//! that was created for this very sequence, while the sequence remembers no other.
//!
//! Each edit is written with the version that it was computed from, so stale views and two operators are harmless.

use super::counter::Counter;
use super::joining::with_corrected_floor;
use super::pattern::root_key;
use super::pins::check_pins;
use super::rules::Rules;
use super::settings::{InvalidSequence, check_key};
use super::stored::{Count, CounterSpec, Mode, SequenceSpec, StopReason};
use crate::time::UnixMs;

/// What a namespace asks for, and what it remembers of its counter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sequence {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub spec: SequenceSpec,
    /// The UID of its counter, as [`Edit::Remember`] noted it.
    pub noted_counter: Option<String>,
    /// The same from its status, which stands in for a note that `kubectl replace` has dropped.
    pub shown_counter: Option<String>,
    /// The count in its status.
    pub shown_count: i64,
    /// Its key, if it stands for one key of a pattern.
    pub member: Option<String>,
    /// The floor of the patterns that match its key.
    pub inherited_floor: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    CreateCounter(CounterSpec),
    WriteSpec(CounterSpec),
    WriteCount(Count),
    /// Note this counter's UID on the sequence.
    Remember(String),
}

/// Why a sequence's spec is not put in force.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Invalid(#[from] InvalidSequence),
    #[error(
        "values were issued under another {field}, so these could repeat them; restore the {field} that the IdCounter \
         {counter} shows, or choose another key"
    )]
    Pinned { field: &'static str, counter: String },
    #[error(
        "values were issued under another store; restore the store that the IdCounter {counter} shows, or move the \
         count by also giving a new floor, above all that other generators have issued"
    )]
    MovedWithoutFloor { counter: String },
}

impl SequenceSpec {
    /// The key of the counter of a sequence with this spec and name.
    pub fn counter_key(&self, name: &str) -> String {
        self.key_pattern.as_deref().map_or_else(|| self.key.as_deref().unwrap_or(name).into(), root_key)
    }

    /// Checks the key too.
    pub fn resolve_named(&self, name: &str) -> Result<Rules, InvalidSequence> {
        if self.key_pattern.is_none() {
            check_key(&self.counter_key(name))?;
        }
        self.resolve()
    }
}

impl Sequence {
    pub fn key(&self) -> String {
        self.member.clone().unwrap_or_else(|| self.spec.counter_key(&self.name))
    }

    fn remembered_counter(&self) -> Option<&String> {
        self.noted_counter.as_ref().or(self.shown_counter.as_ref())
    }

    /// `may_lack_stride` is for a sequence that was accepted when an offset alone still was.
    fn resolve(&self, may_lack_stride: bool) -> Result<Rules, InvalidSequence> {
        let rules = self.spec.resolve_named(&self.name)?;
        if lacks_stride(&self.spec) && !may_lack_stride { Err(InvalidSequence::NoStride) } else { Ok(rules) }
    }

    fn resolve_for(&self, counter: &Counter) -> Result<Rules, InvalidSequence> {
        let was_accepted = counter.spec.objection().is_none() || pinned_rules(counter).is_some();
        self.resolve(lacks_stride(&counter.spec.terms) && was_accepted)
    }
}

fn lacks_stride(spec: &SequenceSpec) -> bool {
    spec.offset.is_some() && spec.stride.is_none()
}

/// The next write for one key, if any. `sequence` is the oldest with that key.
#[must_use]
pub fn next_edit(sequence: Option<&Sequence>, counter: Option<&Counter>, now: UnixMs) -> Option<Edit> {
    if counter.is_some_and(|counter| counter.spec.is_too_new()) {
        return None;
    }
    let Some(sequence) = sequence else {
        let spec = &counter?.spec;
        return spec.sequence.is_some().then(|| Edit::WriteSpec(CounterSpec { sequence: None, ..spec.clone() }));
    };
    let Some(counter) = counter else { return Some(Edit::CreateCounter(first_spec(sequence))) };
    if counter.spec.key != sequence.key() {
        return None;
    }

    let accepted = accepted_rules(sequence, counter, now);
    let is_moving = match (&accepted, pinned_rules(counter)) {
        (Ok(new), Some(old)) => !new.store.is_same_place(&old.store),
        _ => false,
    };
    let spec = wanted_spec(sequence, counter, accepted.as_ref().err());
    let copy_spec = (spec != counter.spec).then_some(Edit::WriteSpec(spec));
    let settle_count = count_edit(sequence, counter, accepted.is_ok(), is_moving);
    // Pods draw from a new store as soon as the spec names it, so the count must be ready for that first. Any other
    // floor belongs to the spec that comes with it, and so follows that.
    if is_moving { settle_count.or(copy_spec) } else { copy_spec.or(settle_count) }
}

fn first_spec(sequence: &Sequence) -> CounterSpec {
    let is_new = sequence.remembered_counter().is_none();
    CounterSpec {
        namespace: sequence.namespace.clone(),
        key: sequence.key(),
        sequence: Some(sequence.name.clone()),
        created_for: is_new.then(|| sequence.uid.clone()),
        terms: sequence.spec.clone(),
        refusal: sequence.resolve(!is_new).err().map(|error| error.to_string()),
        ..CounterSpec::default()
    }
    .guarded()
}

fn wanted_spec(sequence: &Sequence, counter: &Counter, rejection: Option<&Rejection>) -> CounterSpec {
    let old = &counter.spec;
    let mut spec = CounterSpec { sequence: Some(sequence.name.clone()), ..old.clone() };
    match rejection {
        Some(rejection) if pinned_rules(counter).is_some() => {
            // A slip in an edit does not stop running pods; they keep the settings that were last accepted.
            let was_serving = old.sequence.is_some() && old.objection().is_none();
            let keeps_serving = was_serving && matches!(rejection, Rejection::Invalid(_));
            spec.refusal = (!keeps_serving).then(|| rejection.to_string());
        }
        _ => {
            let is_strict = sequence.spec.mode == Some(Mode::Strict);
            spec.had_segments |= is_strict && pinned_rules(counter).is_some_and(|old| !old.strict);
            spec.terms = sequence.spec.clone();
            spec.refusal = sequence.resolve_for(counter).err().map(|error| error.to_string());
        }
    }
    spec.guarded()
}

fn count_edit(sequence: &Sequence, counter: &Counter, is_accepted: bool, is_moving: bool) -> Option<Edit> {
    let foreign = sequence.remembered_counter().filter(|remembered| **remembered != counter.uid);
    let was_made_for_it = counter.spec.created_for.as_ref() == Some(&sequence.uid);
    let is_lost = match counter.count() {
        None => foreign.is_some() || counter.status.is_some() || !was_made_for_it,
        Some(count) => foreign.is_some() && foreign != count.succeeds.as_ref(),
    };
    if is_lost {
        return Some(Edit::WriteCount(after_loss(sequence, counter, foreign)));
    }
    if sequence.noted_counter.as_ref() != Some(&counter.uid) {
        return Some(Edit::Remember(counter.uid.clone()));
    }

    let mut count = counter.count().cloned().unwrap_or(Count { uid: counter.uid.clone(), next: 1, ..Count::default() });
    if is_accepted {
        count = with_corrected_floor(count, &sequence.spec);
    }
    let inherited = Some(sequence.inherited_floor).filter(|floor| *floor > 0);
    if let Some(floor) = sequence.spec.floor.filter(|_| is_accepted).max(inherited)
        && count.stopped.is_none_or(|stop| floor >= count.least_floor(stop))
    {
        // A new floor is someone's word that the store is in order again.
        if floor > count.floor {
            count.identity_changes = None;
        }
        count = Count { next: count.next.max(floor), floor: count.floor.max(floor), stopped: None, ..count };
    }
    // Pods that have not heard of the move stay below the ceiling, so the new store starts there.
    if is_moving {
        count.seen = count.seen.max(count.next);
    }
    (Some(&count) != counter.count()).then_some(Edit::WriteCount(count))
}

fn after_loss(sequence: &Sequence, counter: &Counter, foreign: Option<&String>) -> Count {
    let mut count = counter.stopped(StopReason::CountLost, sequence.spec.floor.max(Some(sequence.inherited_floor)));
    count.next = count.next.max(sequence.shown_count).max(1);
    count.succeeds = foreign.cloned();
    // A database has the count itself, durably. Redis is only as safe as the ceiling that went with the counter.
    // The counter may be from before the count left its database, and then only the sequence says so.
    if counter.spec.terms.store_kind().is_sql() && sequence.spec.store_kind().is_sql() {
        // A pattern's missing row is inserted only under a floor that reaches the ceiling, as one from before must not.
        let is_of_pattern = sequence.spec.key_pattern.is_some();
        if let Some(stop) = count.stopped.filter(|_| is_of_pattern) {
            count.next = count.least_floor(stop);
        }
        // The lost counter may have been about to make it jump.
        count.seen = count.seen.max(count.next);
        count.stopped = counter.count().and_then(|count| count.stopped);
    }
    count
}

/// The rules under which values may have been issued.
pub(super) fn pinned_rules(counter: &Counter) -> Option<Rules> {
    // A counter without a believable count may be a restored one.
    let used = counter.count().map_or(counter.status.is_some(), |count| count.used);
    counter.spec.terms.resolve().ok().filter(|_| used)
}

/// The sequence's rules, if they can be put in force on this counter.
pub(super) fn accepted_rules(sequence: &Sequence, counter: &Counter, now: UnixMs) -> Result<Rules, Rejection> {
    let rules = sequence.resolve_for(counter)?;
    if let Some(pinned) = pinned_rules(counter) {
        check_pins(&rules, &pinned, sequence.spec.floor, counter)?;
    }
    // It would put that date on today's serials.
    if let (Some(floor), Some(serial)) = (sequence.spec.floor, &rules.serial)
        && Some(floor / serial.capacity()) > serial.period_at(now)
    {
        return Err(InvalidSequence::FutureFloor(floor).into());
    }
    Ok(rules)
}
