//! Raises a count above a caller's number, with the promise that no pod will issue that number or less from then on.
//!
//! A pod cannot take back what another holds. So the promise is made only if the values up to the number were never
//! taken, or were taken by this process, or belong to a strict sequence, of which nobody holds any. It is made by one
//! swap of the counter, which fails if the counter has changed meanwhile:
//!
//! - `next` and `seen` go above the number, so a store that stands lower, now or after a loss, jumps past it.
//! - `heldFrom` goes above it too. By that, a second pod with the same seed knows that the promise has been made.

use std::sync::Arc;

use super::inquiry::Position;
use super::{Errand, Lane, Take};
use crate::clock::Reading;
use crate::sequence::ceiling::{self, Advance};
use crate::sequence::client::calls::{Caller, Context};
use crate::sequence::client::question::Finding;
use crate::sequence::client::snapshot::Snapshot;
use crate::sequence::error::{BadSeed, SequenceError};
use crate::sequence::store::{Add, Sighting, StoreCall};
use crate::time::Mono;

/// What this process knows of who may hold which values.
#[derive(Default)]
pub(super) struct Holders {
    /// No other process has a value below this, or can still take one.
    alone_below: i64,
    /// Where the addition that is out would leave the store.
    skipping_to: i64,
    /// Until then, a client library may hand out values that it got here.
    pub lent_until: Option<Mono>,
    /// Values below this are not lent, as a seed may have promised that nobody holds them.
    pub lends_from: i64,
}

impl<C: Caller> Lane<C> {
    /// Refuses the seed of the inquiry with this number, or makes its next call.
    pub(super) fn seed(
        &mut self,
        number: u64,
        last: i64,
        snapshot: &Arc<Snapshot>,
        position: Position,
        now: Reading,
        context: &mut Context<C>,
    ) {
        let Snapshot { rules, count, .. } = &**snapshot;
        let to = last.saturating_add(1);
        let alone_below = self.holders.alone_below.max(count.lowest_held());
        let is_alone = !count.used || to.min(position.next) <= alone_below;
        let refusal = if last > 0 && !snapshot.has_plain_values() {
            Some(SequenceError::NotPlain)
        } else if last >= rules.max {
            Some(BadSeed::PastMax(rules.max).into())
        } else if !is_alone && !snapshot.is_held_by_nobody() {
            Some(BadSeed::HeldByPod(last).into())
        } else {
            self.holders.lent_until.filter(|until| now.mono < *until).map(|_| BadSeed::HeldByLibrary(last).into())
        };
        if let Some(refusal) = refusal {
            self.queue.settle(number, Err(refusal), context);
            return self.end_attempt();
        }

        // Below the ceiling, other pods add to a store without touching the counter, so the swap alone would not stop them.
        let is_open_to_others = count.used && count.next > alone_below && to > alone_below.max(position.next);
        match position.sighting {
            Some(sighting) if is_open_to_others && !position.is_lost => self.skip(to, snapshot, sighting, now, context),
            sighting => {
                self.buffer.discard_below(to);
                self.holders.lends_from = self.holders.lends_from.max(to);
                // A counter's first write also notes which store it has met, and where that stood.
                let first_met = sighting.filter(|_| !count.used);
                let stood = first_met.as_ref().map_or(0, |sighting| sighting.next);
                let seen = if snapshot.is_in_cluster() { 0 } else { to.max(stood) };
                let mut advance = Advance::of(count, to, seen);
                if let Some(sighting) = first_met.filter(|_| !rules.store.trusts_restarts) {
                    advance.identity = Some(sighting.identity);
                }
                advance.held_from = advance.held_from.max(Some(to));
                self.swap(Errand::Seed { number, to }, snapshot, advance, now, context);
            }
        }
    }

    /// Moves a store's count up to `to`, as a fetch would: below the ceiling, and under a known identity.
    fn skip(&mut self, to: i64, snapshot: &Arc<Snapshot>, sighting: Sighting, now: Reading, context: &mut Context<C>) {
        let Snapshot { rules, count, .. } = &**snapshot;
        let required = ceiling::required_identity(rules, count).cloned();
        if count.next < to || (required.is_none() && !rules.store.trusts_restarts) {
            let mut advance = Advance::of(count, to, sighting.next);
            if !rules.store.trusts_restarts {
                advance.identity.get_or_insert(sighting.identity);
            }
            return self.swap(Errand::Prepare(advance.identity.clone()), snapshot, advance, now, context);
        }
        let call = if snapshot.is_held_by_nobody() {
            StoreCall::Raise { to, vouches_for: None }
        } else {
            // It applies only if nobody has taken anything since the look.
            self.holders.skipping_to = to;
            StoreCall::Add(Add { amount: to - sighting.next, lowest: sighting.next, highest: sighting.next }, required)
        };
        self.call_store(snapshot, call, None, now.mono, context);
    }

    pub(super) fn note_skip(&mut self) {
        self.holders.alone_below = self.holders.skipping_to;
        self.reached = self.reached.max(self.holders.skipping_to);
    }

    pub(super) fn note_seed(&mut self, number: u64, to: i64, context: &mut Context<C>) {
        // What a seed passes over is not use, and must not make the next segment larger.
        self.reached = self.reached.max(to);
        self.queue.settle(number, Ok(Finding::Seeded), context);
        self.end_attempt();
    }

    /// This process stays alone for as long as each of its takes begins where nobody else can have been before.
    pub(super) fn note_own_take(&mut self, take: &Take) {
        let segment = take.claim.segment;
        let began =
            if take.snapshot.is_in_cluster() { take.snapshot.count.next } else { segment.first - segment.stride + 1 };
        let lowest_held = self.snapshot.as_ref().map_or(1, |snapshot| snapshot.count.lowest_held());
        if began <= self.holders.alone_below.max(lowest_held) {
            self.holders.alone_below = take.claim.next;
        }
    }
}
