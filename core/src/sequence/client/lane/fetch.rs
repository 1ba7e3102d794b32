//! Chooses the next call of a fetch.
//!
//! In the cluster store a fetch is a read and a compare-and-swap, so its settings are never stale. With a database or
//! Redis it is usually one addition, planned from a snapshot of the counter that is a few seconds old at most.

use std::sync::Arc;

use super::{Errand, Freshness, Lane, Sight, StoreErrand, Take};
use crate::clock::Reading;
use crate::sequence::ceiling::{self, Advance, Move};
use crate::sequence::client::calls::{Action, Caller, Context, CounterCall};
use crate::sequence::client::queue::Supply;
use crate::sequence::client::snapshot::Snapshot;
use crate::sequence::error::SequenceError;
use crate::sequence::joining::Verdict;
use crate::sequence::store::{Add, Sighting, StoreCall};
use crate::sequence::values::Want;
use crate::time::Mono;

/// An older snapshot may lack a floor, a stop, or the `seen` that shows a store to have gone back.
const SNAPSHOT_LIFE_MS: i64 = 5000;
/// An API server that takes longer than this, or has failed within the other, counts as away.
const SLOW_REPLY_MS: i64 = 2000;
const RECENT_FAILURE_MS: i64 = 15_000;
/// The longest fetch takes seven calls: a read, a failed addition, the two halves of a jump, a skip to a new period, a
/// higher ceiling and the addition. The rest is room for lost races.
const MOST_CALLS: u32 = 16;

enum Decision {
    Take(Take),
    /// Nobody wants values now, but there are some to be had.
    Probe,
    /// The decision is put off until a call returns, or nothing is left to do.
    Nothing,
}

impl<C: Caller> Lane<C> {
    /// Makes the next call, or says when it can.
    pub(super) fn fetch(&mut self, now: Reading, context: &mut Context<C>) -> Option<Mono> {
        if self.attempt.is_some_and(|(_, calls)| calls >= MOST_CALLS) && self.counter_call.is_none() {
            self.fail(SequenceError::Contended, now, context);
            return Some(now.mono);
        }
        if let Some((number, question)) = self.queue.next_inquiry() {
            if self.counter_call.is_none() {
                self.inquire(number, question, now, context);
            }
            return (self.counter_call.is_none() && self.store_call.is_none()).then_some(now.mono);
        }
        let is_new = self.freshness == Freshness::New;
        // Only the API server's clock may open a period.
        let can_reuse = |snapshot: &Arc<Snapshot>| !snapshot.is_in_cluster() && !snapshot.is_period_over(now);
        let Some(snapshot) = self.snapshot.clone().filter(|snapshot| is_new || can_reuse(snapshot)) else {
            self.call_counter(Errand::Read, CounterCall::Read, now, context);
            return None;
        };

        if snapshot.is_in_cluster() {
            self.fetch_from_counter(&snapshot, now, context);
        } else if snapshot.age_ms(now) < SNAPSHOT_LIFE_MS || self.knows_all_it_can(now.mono) {
            self.fetch_from_store(&snapshot, now, context);
        } else {
            self.call_counter(Errand::Refresh, CounterCall::Read, now, context);
        }
        if self.store_call.is_some() {
            return None;
        }
        match &self.counter_call {
            Some((_, sent)) => Some(sent.at.mono + SLOW_REPLY_MS).filter(|slow| now.mono < *slow),
            // The attempt has ended without values, and the next may be due.
            None => Some(now.mono),
        }
    }

    /// Whether a newer snapshot is not to be had. An old one keeps a pod serving through an outage, and is as safe as a
    /// new one against all but a server that goes back under the same identity.
    fn knows_all_it_can(&self, now: Mono) -> bool {
        let is_slow = self.counter_call.as_ref().is_some_and(|(_, sent)| now - sent.at.mono >= SLOW_REPLY_MS);
        let has_failed = self.counter_failed.is_some_and(|at| now - at < RECENT_FAILURE_MS);
        self.freshness == Freshness::New || is_slow || has_failed
    }

    fn fetch_from_counter(&mut self, snapshot: &Arc<Snapshot>, now: Reading, context: &mut Context<C>) {
        // After a restore of etcd, this process at least does not repeat itself.
        let position = snapshot.count.next.max(self.reached);
        match self.decide(snapshot, position, now, context) {
            Decision::Take(take) => {
                let advance = Advance::of(&snapshot.count, take.claim.next, 0);
                self.reserve_for(&take);
                self.swap(Errand::Take(take), snapshot, advance, now, context);
            }
            Decision::Probe => self.succeed(context),
            Decision::Nothing => {}
        }
    }

    fn fetch_from_store(&mut self, snapshot: &Arc<Snapshot>, now: Reading, context: &mut Context<C>) {
        let Snapshot { rules, count, .. } = &**snapshot;
        if !self.may_join(snapshot, now, context) {
            return;
        }
        let sighting = match &self.sight {
            Sight::None => None,
            Sight::Sound(sighting) => Some(sighting.clone()),
            Sight::Lost(_) if self.only_probes_an_unused_count(snapshot) => return self.succeed(context),
            Sight::Lost(sighting) => return self.begin_jump(snapshot, sighting.clone(), now, context),
            Sight::Jumping { to, identity } => {
                let raise = StoreCall::Raise { to: *to, vouches_for: Some(identity.clone()) };
                return self.call_store(snapshot, raise, None, now.mono, context);
            }
        };
        // The store stands here or higher, unless it has gone back; and then the addition will not apply.
        let position = sighting.as_ref().map_or(0, |sighting| sighting.next).max(count.seen).max(self.reached);
        let take = match self.decide(snapshot, position.max(count.floor), now, context) {
            Decision::Take(take) => take,
            Decision::Probe if sighting.is_some() => return self.succeed(context),
            Decision::Probe => return self.call_store(snapshot, StoreCall::Look, None, now.mono, context),
            Decision::Nothing => return,
        };

        // The settings are pinned, and the store's identity is noted, before the first value.
        let required = ceiling::required_identity(rules, count);
        let is_prepared = count.used && (required.is_some() || rules.store.trusts_restarts);
        match (ceiling::next_move(count.next, position, &take.room, &take.claim), sighting) {
            (Move::Add(add), _) if is_prepared => {
                self.reserve_for(&take);
                let call = StoreCall::Add(add, required.cloned());
                self.call_store(snapshot, call, Some((add, take)), now.mono, context);
            }
            // Only an addition carries its own check. Before any other move, see that the store has not gone back.
            (_, None) => self.call_store(snapshot, StoreCall::Look, None, now.mono, context),
            (Move::Skip(to), Some(_)) => {
                self.call_store(snapshot, StoreCall::Raise { to, vouches_for: None }, None, now.mono, context);
            }
            (Move::RaiseCeiling | Move::Add(_), Some(sighting)) => {
                let wanted = ceiling::wanted_ceiling(rules, &take.room, &take.claim, self.usage.recent());
                let mut advance = Advance::of(count, wanted, position);
                if !rules.store.trusts_restarts {
                    advance.identity.get_or_insert(sighting.identity);
                }
                self.swap(Errand::Prepare(advance.identity.clone()), snapshot, advance, now, context);
            }
        }
    }

    /// Whether what was sighted allows a write to the store. If not, this makes the next call or ends the attempt.
    pub(super) fn may_join(&mut self, snapshot: &Arc<Snapshot>, now: Reading, context: &mut Context<C>) -> bool {
        let (Sight::Sound(sighting) | Sight::Lost(sighting)) = &self.sight else { return true };
        match snapshot.joining.judge(sighting) {
            Verdict::Proceed => return true,
            Verdict::Search(keys) => self.call_store(snapshot, StoreCall::Search(keys), None, now.mono, context),
            Verdict::Refuse(why) if self.knows_all_it_can(now.mono) => {
                self.fail(SequenceError::Join(why), now, context)
            }
            Verdict::Refuse(_) => self.call_counter(Errand::Refresh, CounterCall::Read, now, context),
        }
        false
    }

    fn begin_jump(&mut self, snapshot: &Snapshot, sighting: Sighting, now: Reading, context: &mut Context<C>) {
        match ceiling::jump(&snapshot.rules, &snapshot.count, self.reached, &sighting, snapshot.time) {
            Some(advance) => self.swap(Errand::Jump(sighting.identity), snapshot, advance, now, context),
            None if self.knows_all_it_can(now.mono) => self.fail(SequenceError::Unsteady, now, context),
            None => self.call_counter(Errand::Refresh, CounterCall::Read, now, context),
        }
    }

    /// Refuses the callers who cannot be served from a count at `position`, and decides what to take for the rest.
    fn decide(&mut self, snapshot: &Arc<Snapshot>, position: i64, now: Reading, context: &mut Context<C>) -> Decision {
        let rules = &snapshot.rules;
        self.queue.forget_those_who_left();
        if rules.strict || self.buffer.has_expired(now) {
            self.buffer.discard();
        }
        // The snapshot's date is true for those who asked before it was read, however late it has become.
        let arrivals = if snapshot.is_period_over(now) { snapshot.sent.arrivals } else { u64::MAX };
        let room = rules.room(position, snapshot.time);
        let supply = match &room {
            Ok(room) => Supply { left: room.left, held: self.buffer.held_under(room.label()) },
            Err(_) => Supply { left: 0, held: 0 },
        };
        let exhausted = || SequenceError::from(room.as_ref().map_or_else(Clone::clone, |room| room.exhausted()));
        let check = |want: Want| {
            snapshot.check_shape(want)?;
            if supply.can_meet(want) { Ok(()) } else { Err(exhausted()) }
        };

        if supply.left == 0 || self.queue.wants(arrivals).any(|want| check(want).is_err()) {
            // The remedy is an edit, so nobody is refused on old settings.
            if !self.knows_all_it_can(now.mono) {
                self.call_counter(Errand::Refresh, CounterCall::Read, now, context);
                return Decision::Nothing;
            }
            self.queue.refuse_each(arrivals, check, context);
        }
        let has_late_callers = self.queue.has_drawers() && self.queue.wants(arrivals).next().is_none();
        if has_late_callers {
            self.call_counter(Errand::Read, CounterCall::Read, now, context);
            return Decision::Nothing;
        }
        let Some(room) = room.clone().ok().filter(|room| room.left > 0) else {
            self.run_dry(exhausted(), now, context);
            return Decision::Nothing;
        };

        let wanted = self.queue.admit(supply, arrivals);
        let wants_segment = !rules.strict && (wanted > 0 || self.buffer.is_low() || self.is_warming);
        let count = if wants_segment { wanted.max(self.usage.step(rules, now.mono)) } else { wanted };
        if count > 0 {
            Decision::Take(Take { claim: room.claim(count.min(room.left)), room, snapshot: snapshot.clone() })
        } else if self.is_warming || self.health.problem().is_some() {
            Decision::Probe
        } else {
            self.end_attempt();
            Decision::Nothing
        }
    }

    /// The count has nothing left. That is a failure only once the values in hand are gone too.
    fn run_dry(&mut self, error: SequenceError, now: Reading, context: &mut Context<C>) {
        self.buffer.stop_refilling();
        self.health.tally.issued += self.queue.serve(&mut self.buffer, false, context);
        if self.buffer.held() > 0 { self.succeed(context) } else { self.fail(error, now, context) }
    }

    /// Keeps the values in hand for a caller who needs them as well as the last of the count.
    fn reserve_for(&mut self, take: &Take) {
        self.is_reserved = self.queue.admitted() > take.claim.segment.count;
    }

    pub(super) fn swap(
        &mut self,
        errand: Errand,
        snapshot: &Snapshot,
        advance: Advance,
        now: Reading,
        context: &mut Context<C>,
    ) {
        if self.freshness == Freshness::Outdated {
            return self.call_counter(Errand::Read, CounterCall::Read, now, context);
        }
        self.call_counter(errand, CounterCall::Swap { version: snapshot.version.clone(), advance }, now, context);
    }

    pub(super) fn call_store(
        &mut self,
        snapshot: &Arc<Snapshot>,
        call: StoreCall,
        addition: Option<(Add, Take)>,
        now: Mono,
        context: &mut Context<C>,
    ) {
        self.count_call(now);
        let stood_before = match std::mem::take(&mut self.sight) {
            Sight::Sound(sighting) => Some(sighting.next),
            _ => None,
        };
        self.sight_arrivals = snapshot.sent.arrivals;
        self.store_call = Some(StoreErrand { snapshot: snapshot.clone(), addition, stood_before });
        let (store, counter) = (snapshot.rules.store.clone(), snapshot.count.uid.clone());
        context.actions.push_back(Action::CallStore { key: self.key.clone(), store, counter, call });
    }
}
