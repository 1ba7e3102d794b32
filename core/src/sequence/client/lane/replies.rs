//! Takes in what a call has brought: a counter, a sighting of the store, values, or a failure.

use std::sync::Arc;

use super::{Errand, Freshness, Lane, Sight, Standing, StoreErrand, Take};
use crate::clock::Reading;
use crate::sequence::ceiling;
use crate::sequence::client::backoff::Backoff;
use crate::sequence::client::calls::{Caller, Context, CounterError, CounterReply, Notice};
use crate::sequence::client::debt::Debt;
use crate::sequence::client::health::PATIENCE_MS;
use crate::sequence::client::snapshot::Snapshot;
use crate::sequence::error::{LONGEST_WAIT_MS, SequenceError};
use crate::sequence::store::{StoreError, StoreReply};
use crate::time::Mono;

impl<C: Caller> Lane<C> {
    pub fn handle_counter_reply(&mut self, reply: CounterReply, now: Reading, context: &mut Context<C>) {
        let Some((errand, sent)) = self.counter_call.take() else { return };
        let snapshot = match reply {
            Ok((counter, date)) => Snapshot::of(counter, date, &self.key, sent),
            Err(CounterError::NotFound) => Err(SequenceError::Unknown),
            Err(CounterError::Withheld(verdict)) => Err(verdict.error),
            Err(error) => return self.handle_counter_failure(&errand, error, now, context),
        };
        self.counter_failed = None;
        self.upkeep.note_answer();
        if snapshot.as_ref().err() != Some(&SequenceError::Unknown) {
            self.standing = Standing::Found;
        }
        let snapshot = match snapshot {
            Ok(snapshot) => Arc::new(snapshot),
            Err(error) => return self.lose_counter(error, now, context),
        };
        self.adopt(snapshot.clone(), now.mono);

        match errand {
            Errand::Read | Errand::Refresh | Errand::Upkeep => self.freshness = Freshness::New,
            // The next fetch reads first. Swapping straight from this reply would leave other pods no gap to get in.
            Errand::Take(take) => {
                if take.snapshot.count.next < self.reached {
                    context.tell(&self.key, Notice::CountWentBack);
                }
                self.grant(take, now, context);
            }
            Errand::Prepare(identity) if identity != snapshot.count.identity => {
                self.fail(SequenceError::OldDefinition, now, context);
            }
            Errand::Prepare(_) => {}
            Errand::Seed { number, to } => self.note_seed(number, to, context),
            Errand::Jump(identity) => {
                let to = snapshot.count.seen;
                // A count that has never been above its start, its floor or its seed loses nothing by it.
                if to > snapshot.count.floor.max(snapshot.count.lowest_held()) {
                    context.tell(&self.key, Notice::Jumps { ceiling: to });
                }
                self.sight = Sight::Jumping { to, identity };
            }
        }
    }

    fn handle_counter_failure(&mut self, errand: &Errand, error: CounterError, now: Reading, context: &mut Context<C>) {
        let is_conflict = error == CounterError::Conflict;
        self.counter_failed = (!is_conflict).then_some(now.mono);
        if is_conflict {
            self.freshness = Freshness::Outdated;
        }
        match errand {
            Errand::Upkeep => self.upkeep.note_failure(is_conflict, now.mono, &mut context.rng),
            Errand::Refresh => {}
            // The winner has most likely done the same, and a read will show it.
            Errand::Prepare(_) | Errand::Jump(_) if is_conflict => {}
            _ => self.fail(error.into(), now, context),
        }
    }

    /// Keeps a new snapshot, and drops whatever was true only under the last.
    fn adopt(&mut self, new: Arc<Snapshot>, now: Mono) {
        if self.last_take.as_ref().is_some_and(|old| old.lineage() != new.lineage()) {
            self.buffer.discard();
        }
        let old = self.snapshot.replace(new.clone()).filter(|old| new.has_store_of(old));
        self.freshness = Freshness::Known;
        self.debt = self.debt.take().filter(|_| old.is_some()).and_then(|debt| debt.rest(&new.count, now));
        let still_holds = old.is_some_and(|old| match &self.sight {
            // A seed has put `seen` above the store, which must be raised before the ceiling is, or it skips the headroom.
            _ if old.count.held_from != new.count.held_from && new.count.seen == new.count.next => false,
            Sight::Sound(sighting) => !ceiling::is_other_identity(&new.rules, &new.count, sighting),
            // Someone else may have made the jump since. Then the store deserves another look, and no second gap.
            _ => is_same_ceiling(&old, &new),
        });
        if !still_holds {
            self.sight = Sight::None;
        }
    }

    /// The counter is gone, or cannot be drawn from.
    fn lose_counter(&mut self, error: SequenceError, now: Reading, context: &mut Context<C>) {
        self.snapshot = None;
        self.debt = None;
        if matches!(
            error,
            SequenceError::Stopped { .. } | SequenceError::Unknown | SequenceError::Closed | SequenceError::Unopened
        ) {
            self.buffer.discard();
        }
        self.fail(error, now, context);
    }

    pub fn handle_store_reply(
        &mut self,
        reply: Result<StoreReply, StoreError>,
        now: Reading,
        context: &mut Context<C>,
    ) {
        let Some(StoreErrand { snapshot: then, addition, stood_before }) = self.store_call.take() else { return };
        // The counter may have been read while the call was out.
        let current = self.snapshot.clone();
        match (reply, addition) {
            (Err(error), _) => return self.fail(SequenceError::Store(then.rules.store.clone(), error), now, context),
            (Ok(StoreReply::Added { stood }), Some((add, take))) => {
                let claim = add.granted(take.claim, stood);
                if current.is_some_and(|current| current.lineage() == then.lineage()) {
                    return self.grant(Take { claim, ..take }, now, context);
                }
            }
            (Ok(StoreReply::Added { .. }), None) => self.note_skip(),
            (Ok(StoreReply::Stands(sighting)), addition) => {
                let current = current.filter(|current| current.has_store_of(&then));
                if ceiling::must_jump(&then.rules, &then.count, self.reached, &sighting) {
                    if current.is_some_and(|current| is_same_ceiling(&then, &current)) {
                        self.sight = Sight::Lost(sighting);
                    }
                } else if current.is_some_and(|now| !ceiling::is_other_identity(&now.rules, &now.count, &sighting)) {
                    if let Some(before) = stood_before.filter(|_| addition.is_some()) {
                        self.usage.note_overtaken(sighting.next.saturating_sub(before) / then.rules.stride);
                    }
                    self.sight = Sight::Sound(sighting);
                }
            }
        }
        self.release_reserve(now, context);
    }

    /// Hands out the values that a write has taken.
    fn grant(&mut self, take: Take, now: Reading, context: &mut Context<C>) {
        let rules = &take.snapshot.rules;
        self.usage.note_grant(rules, self.gone_with(&take), now.mono);
        self.note_own_take(&take);
        self.reached = take.claim.next;
        self.last_take = Some(take.snapshot.clone());
        self.left_in_count = take.room.left - take.claim.segment.count;
        if !take.snapshot.is_in_cluster() {
            let ceiling = ceiling::wanted_ceiling(rules, &take.room, &take.claim, self.usage.recent());
            self.debt = Some(Debt::after_fetch(self.debt.take(), self.reached, ceiling, rules.strict, now.mono));
        }

        // Before the first value, nothing was known by which to turn away those who came while the write was out.
        self.queue.refuse_each(u64::MAX, |want| take.snapshot.check_shape(want), context);
        self.buffer.fill(take.claim.segment, take.room.period.map(|period| (period, take.snapshot.sent.at)));
        self.health.tally.issued += self.queue.serve(&mut self.buffer, true, context);
        // A strict value taken before a request could lie below one that another pod has answered with since. And a
        // period may have ended while the write was out.
        if rules.strict || self.buffer.has_expired(now) {
            self.buffer.discard();
        }
        self.health.tally.issued += self.queue.serve(&mut self.buffer, false, context);
        self.is_reserved = false;
        self.health.tally.fetches += 1;
        self.succeed(context);
    }

    /// How many values have gone since the last take, to anyone. A jump, a floor or a new period is not use.
    fn gone_with(&self, take: &Take) -> i64 {
        let new = &take.snapshot;
        let is_steady = self.last_take.as_ref().is_some_and(|old| {
            let is_same_period = take.room.period.is_none() || self.reached >= take.room.end - new.rules.max;
            new.has_store_of(old)
                && new.lineage() == old.lineage()
                && new.count.identity == old.count.identity
                && is_same_period
        });
        if is_steady { (take.claim.next - self.reached) / new.rules.stride } else { take.claim.segment.count }
    }

    fn release_reserve(&mut self, now: Reading, context: &mut Context<C>) {
        if std::mem::take(&mut self.is_reserved) && !self.buffer.has_expired(now) {
            self.health.tally.issued += self.queue.serve(&mut self.buffer, false, context);
        }
    }

    pub(super) fn succeed(&mut self, context: &mut Context<C>) {
        self.end_attempt();
        self.backoff = Backoff::default();
        self.refusal = None;
        self.is_warming = false;
        if self.health.note_success() {
            context.tell(&self.key, Notice::FetchesAgain);
        }
    }

    /// Ends an attempt, and refuses the callers whom waiting will not help.
    pub(super) fn fail(&mut self, error: SequenceError, now: Reading, context: &mut Context<C>) {
        let attempt_ms = self.attempt.map_or(0, |(began, _)| now.mono - began);
        self.end_attempt();
        self.release_reserve(now, context);
        let now = now.mono;
        if error == SequenceError::Contended {
            self.health.tally.conflicts += 1;
            let time_left_ms = LONGEST_WAIT_MS - self.queue.waiting_since().map_or(0, |since| now - since);
            return self.backoff.after_lost_race(attempt_ms, time_left_ms, now, &mut context.rng);
        }
        self.health.tally.failed_fetches += u64::from(error != SequenceError::Unopened);
        self.note_failure(error.clone(), now, context);

        if error == SequenceError::Unknown {
            // The sequence may be so new that the operator has yet to make its counter.
            self.queue.refuse_until(now - context.grace_ms, &error, context);
            if self.standing == Standing::New {
                self.standing = Standing::Missed;
            }
        } else if error.is_lasting() {
            self.refuse_all(&error, context);
            self.refusal = Some((error.clone(), now));
        } else if !error.is_slowness() && self.health.has_failed_since(now - PATIENCE_MS) {
            self.queue.refuse_until(now - PATIENCE_MS, &error, context);
        }
        let awaits_the_operator = matches!(error, SequenceError::Unknown | SequenceError::Unopened);
        self.backoff.after_fault(awaits_the_operator, now, &mut context.rng);
    }

    pub(super) fn note_failure(&mut self, error: SequenceError, since: Mono, context: &mut Context<C>) {
        // Callers can make up any name, and a new sequence's first moments are no fault.
        let is_expected = error == SequenceError::Unopened
            || (error == SequenceError::Unknown && self.standing != Standing::Found && !self.is_named);
        if self.health.note_failure(error.clone(), since) && !is_expected {
            context.tell(&self.key, Notice::CannotFetch { error, held: self.buffer.held() });
        }
    }
}

fn is_same_ceiling(old: &Snapshot, new: &Snapshot) -> bool {
    old.count.identity == new.count.identity && old.count.next == new.count.next
}
