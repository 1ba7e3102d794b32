//! One key's share of the client: its values in hand, its callers, and what it knows of its counter and its store.
//!
//! This file holds the state, and chooses what to do next. [`fetch`] takes values, [`replies`] takes in what the calls
//! bring, [`upkeep`] writes what no caller waits for, and [`blocks`] limits what a client library may hold.
//! [`inquiry`] answers questions about the count, and [`seed`] raises it for a caller.

mod blocks;
mod fetch;
mod inquiry;
mod replies;
mod seed;
mod upkeep;

use std::sync::Arc;

use super::backoff::{Backoff, Motive};
use super::calls::{Action, Caller, Context, CounterCall};
use super::debt::Debt;
use super::health::Health;
use super::pacing::Pacing;
use super::queue::Queue;
use super::snapshot::{Sent, Snapshot};
use super::usage::Usage;
use crate::clock::Reading;
use crate::sequence::buffer::Buffer;
use crate::sequence::error::{LONGEST_WAIT_MS, MAX_WAITERS, SequenceError};
use crate::sequence::rules::{Claim, Room};
use crate::sequence::store::{Add, Sighting};
use crate::sequence::stored::Identity;
use crate::sequence::values::{Values, Want};
use crate::time::Mono;

/// For this long a lasting error is repeated from memory, so that a busy caller does not hammer the store.
const REFUSAL_LIFE_MS: i64 = 1000;

/// Whether the key is known to have a counter. Until then its reads wait their turn with other new keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    New,
    Missed,
    Found,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    /// It has this moment been read.
    New,
    Known,
    /// A swap has shown that there is a newer version.
    Outdated,
}

/// Values that a write is about to take, and what it was decided from.
struct Take {
    claim: Claim,
    room: Room,
    snapshot: Arc<Snapshot>,
}

/// Why a call to the counter was made.
enum Errand {
    /// A read that a fetch cannot do without.
    Read,
    /// A read that a fetch can do without, if the API server is away.
    Refresh,
    Take(Take),
    /// Raises the ceiling, pins the settings, or adopts the store's identity.
    Prepare(Option<Identity>),
    /// The first half of a jump, to a store with this identity.
    Jump(Identity),
    /// Raises the count to `to`, for the inquiry with this number.
    Seed {
        number: u64,
        to: i64,
    },
    Upkeep,
}

struct StoreErrand {
    snapshot: Arc<Snapshot>,
    addition: Option<(Add, Take)>,
    /// Where the store stood earlier in the same attempt.
    stood_before: Option<i64>,
}

/// What the present fetch has learnt of a database or Redis.
#[derive(Default)]
enum Sight {
    #[default]
    None,
    Sound(Sighting),
    Lost(Sighting),
    /// The counter is swapped, and the store is yet to be raised.
    Jumping {
        to: i64,
        identity: Identity,
    },
}

pub struct Lane<C> {
    pub key: Arc<str>,
    pub standing: Standing,
    /// Set when a key that is not found wants its turn, until that has come.
    pub awaits_lookup: bool,
    /// Whether the pod named it, and if so whether it has yet to be in hand.
    pub is_named: bool,
    pub is_warming: bool,
    pub last_request: Mono,
    pub health: Health,

    buffer: Buffer,
    queue: Queue<C>,
    /// Set while a write is out for a caller who also needs the values in hand.
    is_reserved: bool,
    refusal: Option<(SequenceError, Mono)>,
    usage: Usage,
    /// The end of all that this process has taken. A count that stands lower has gone back.
    reached: i64,
    /// What the last values were taken under.
    last_take: Option<Arc<Snapshot>>,
    /// How many the count, or its period, had left after them.
    left_in_count: i64,
    holders: seed::Holders,

    snapshot: Option<Arc<Snapshot>>,
    freshness: Freshness,
    counter_call: Option<(Errand, Sent)>,
    /// When the last call to the counter failed, if it did.
    counter_failed: Option<Mono>,
    store_call: Option<StoreErrand>,
    sight: Sight,
    /// How many callers had come when the counter was read under which the store was last called.
    sight_arrivals: u64,

    /// When the present attempt at a fetch began, and how many calls it has made.
    attempt: Option<(Mono, u32)>,
    backoff: Backoff,
    debt: Option<Debt>,
    upkeep: Pacing,
}

impl<C: Caller> Lane<C> {
    pub fn new(key: Arc<str>, now: Mono) -> Self {
        Self {
            key,
            standing: Standing::New,
            awaits_lookup: false,
            is_named: false,
            is_warming: false,
            last_request: now,
            health: Health::default(),
            buffer: Buffer::default(),
            queue: Queue::new(),
            is_reserved: false,
            refusal: None,
            usage: Usage::default(),
            reached: 0,
            last_take: None,
            left_in_count: 0,
            holders: seed::Holders::default(),
            snapshot: None,
            freshness: Freshness::Known,
            counter_call: None,
            counter_failed: None,
            store_call: None,
            sight: Sight::None,
            sight_arrivals: 0,
            attempt: None,
            backoff: Backoff::default(),
            debt: None,
            upkeep: Pacing::default(),
        }
    }

    pub fn held(&self) -> i64 {
        self.buffer.held()
    }

    #[inline]
    pub fn is_low(&self) -> bool {
        self.buffer.is_low()
    }

    pub fn waiters(&self) -> usize {
        self.queue.len()
    }

    /// Whether dropping it would lose nothing but the values in hand.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.counter_call.is_none() && self.store_call.is_none() && self.debt.is_none()
    }

    /// An answer, if there is one without waiting.
    #[inline]
    pub fn take(&mut self, want: Want, now: Reading) -> Option<Result<Values, SequenceError>> {
        self.last_request = now.mono;
        // The first value pins what values look like. Before that, an edit may still make the request fit.
        if let Some(Err(misfit)) = self.last_take.as_ref().map(|snapshot| snapshot.check_shape(want)) {
            return Some(Err(misfit));
        }
        if self.is_reserved {
            return None;
        }
        if self.buffer.has_expired(now) {
            self.buffer.discard();
        }
        let Some(values) = self.buffer.take(want) else {
            let (error, _) = self.refusal.as_ref().filter(|(_, at)| now.mono - *at < REFUSAL_LIFE_MS)?;
            return Some(Err(error.clone()));
        };
        self.health.tally.issued += want.count as u64;
        Some(Ok(values))
    }

    pub fn wait(&mut self, want: Want, caller: C, now: Reading, context: &mut Context<C>) {
        match self.take(want, now) {
            Some(answer) => context.answer(caller, answer),
            None if self.queue.len() >= MAX_WAITERS => context.answer(caller, Err(SequenceError::TooManyWaiters)),
            None => self.queue.push(want, caller, now.mono),
        }
    }

    pub fn refuse_all(&mut self, error: &SequenceError, context: &mut Context<C>) {
        self.queue.refuse_until(Mono(i64::MAX), error, context);
    }

    /// Does all that is due, and says when there will be more if nothing else happens.
    pub fn advance(&mut self, now: Reading, context: &mut Context<C>) -> Option<Mono> {
        self.refuse_overdue(now.mono, context);
        let fetch_at = self.fetch_if_due(now, context);
        let upkeep_at = self.keep_up(now, context);
        if self.freshness == Freshness::New {
            self.freshness = Freshness::Known;
        }
        let deadline = self.queue.waiting_since().map(|since| since + LONGEST_WAIT_MS);
        [fetch_at, upkeep_at, deadline].into_iter().flatten().min()
    }

    fn refuse_overdue(&mut self, now: Mono, context: &mut Context<C>) {
        let Some(since) = self.queue.waiting_since().filter(|since| now - *since >= LONGEST_WAIT_MS) else { return };
        let passing = self.health.problem().filter(|error| !error.is_lasting());
        let error = passing.cloned().unwrap_or(SequenceError::Contended);
        self.queue.refuse_until(now - LONGEST_WAIT_MS, &error, context);
        self.note_failure(error, since, context);
    }

    fn fetch_if_due(&mut self, now: Reading, context: &mut Context<C>) -> Option<Mono> {
        let is_writing = matches!(
            self.counter_call,
            Some((Errand::Take(_) | Errand::Prepare(_) | Errand::Jump(_) | Errand::Seed { .. }, _))
        );
        if context.is_stopping || is_writing || self.store_call.is_some() || self.awaits_lookup {
            return None;
        }
        if self.counter_call.is_none() {
            self.queue.forget_those_who_left();
        }
        let Some(motive) = self.motive() else {
            self.end_attempt();
            return None;
        };
        // An attempt that a caller began is carried to its end, or each of its steps would wait anew.
        let not_before = self.backoff.not_before(motive).filter(|_| self.attempt.is_none());
        if not_before.is_some_and(|time| now.mono < time) {
            return not_before;
        }
        if self.standing != Standing::Found {
            self.awaits_lookup = self.counter_call.is_none();
            return None;
        }
        self.fetch(now, context)
    }

    fn motive(&self) -> Option<Motive> {
        if !self.queue.is_empty() {
            Some(Motive::Callers)
        } else if self.buffer.is_low() || self.is_warming {
            Some(Motive::Stock)
        } else {
            (self.standing == Standing::Found && self.health.needs_probing()).then_some(Motive::Probe)
        }
    }

    /// Makes the read that has waited its turn, unless nobody wants it any more.
    pub fn look_up(&mut self, now: Reading, context: &mut Context<C>) -> bool {
        self.awaits_lookup = false;
        self.queue.forget_those_who_left();
        let is_wanted = !self.queue.is_empty() || self.is_warming;
        if is_wanted {
            self.call_counter(Errand::Read, CounterCall::Read, now, context);
        }
        is_wanted
    }

    /// Does nothing while another call to the counter is out. Its reply leads here again.
    fn call_counter(&mut self, errand: Errand, call: CounterCall, now: Reading, context: &mut Context<C>) {
        if self.counter_call.is_some() {
            return;
        }
        if !matches!(errand, Errand::Upkeep) {
            self.count_call(now.mono);
        }
        self.counter_call = Some((errand, Sent { at: now, arrivals: self.queue.arrivals() }));
        context.actions.push_back(Action::CallCounter { key: self.key.clone(), call });
    }

    fn count_call(&mut self, now: Mono) {
        self.attempt.get_or_insert((now, 0)).1 += 1;
    }

    fn end_attempt(&mut self) {
        self.attempt = None;
        self.sight = Sight::None;
    }
}
