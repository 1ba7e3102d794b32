//! The task that keeps one sequence's slot filled. It sleeps, with no timer, until a caller wakes it.

use std::sync::Arc;
use std::time::Duration;

use snowlease_core::sequence::Demand;
use snowlease_core::time::Mono;
use tokio::sync::{Mutex, Notify};

use super::backoff::Setback;
use super::fetcher::{Fetched, Fetcher};
use super::slot::{Form, REFUSAL_LIFE_MS, Slot};
use super::{LONGEST_WAIT_MS, SequenceError, Slots, clocks};

/// After a name turns out to be unknown, the next new name waits this long for its turn at the API server.
const PAUSE_AFTER_MISS: Duration = Duration::from_millis(50);

pub struct Supplier {
    pub key: Arc<str>,
    pub wake: Arc<Notify>,
    pub slots: Arc<Slots>,
    pub fetcher: Fetcher,
    /// Held while a name is looked up for the first time.
    pub turn: Arc<Mutex<()>>,
}

impl Supplier {
    /// Ends, and removes the slot, only if the sequence has never yielded a value and nobody asks any more.
    pub async fn run(mut self) {
        let (mut proven, mut failures) = (false, 0);
        loop {
            let Some(demand) = self.with_slot(Slot::poll_fetch).flatten() else {
                if proven {
                    self.wake.notified().await;
                } else if self.linger().await {
                    return;
                }
                continue;
            };

            let began = clocks().mono;
            match self.fetch(demand).await {
                Ok(fetched) => {
                    (proven, failures) = (true, 0);
                    self.with_slot(|slot| self.deliver(slot, fetched));
                }
                Err(error) => {
                    let (is_lost_race, now) = (error == SequenceError::Contended, clocks().mono);
                    let waiting_since = self.with_slot(|slot| self.fail(slot, demand, error)).flatten();
                    // A prefetch that lost gives way too, to pods whose callers wait.
                    if waiting_since.is_some() || is_lost_race && proven {
                        failures += 1;
                        let time_left_ms = LONGEST_WAIT_MS - waiting_since.map_or(0, |since| now - since);
                        let setback = Setback { is_lost_race, failures, attempt_ms: now - began, time_left_ms };
                        tokio::time::sleep(Duration::from_millis(fastrand::u64(..setback.longest_pause_ms()))).await;
                    }
                }
            }
        }
    }

    async fn fetch(&mut self, demand: Demand) -> Result<Fetched, SequenceError> {
        if !self.fetcher.has_found() {
            let turn = self.turn.clone().lock_owned().await;
            let abandoned = self.with_slot(Slot::is_deserted).unwrap_or(true);
            let found = if abandoned { Err(SequenceError::Contended) } else { self.fetcher.find().await };
            if found == Err(SequenceError::Unknown) {
                self.with_slot(|slot| slot.refuse(&SequenceError::Unknown, true));
                tokio::time::sleep(PAUSE_AFTER_MISS).await;
            }
            drop(turn);
            found?;
        }
        self.fetcher.fetch(demand).await
    }

    /// Keeps a refusal for its lifetime, and says whether the slot was then removed.
    async fn linger(&self) -> bool {
        let woken = tokio::time::timeout(Duration::from_millis(REFUSAL_LIFE_MS as u64), self.wake.notified()).await;
        let mut slots = self.slots.lock();
        let over = woken.is_err() && slots.get_mut(&self.key).is_none_or(Slot::is_deserted);
        if over {
            slots.remove(&self.key);
        }
        over
    }

    fn deliver(&self, slot: &mut Slot, Fetched { grant, claimed, lineage }: Fetched) {
        if slot.lineage.replace(lineage.clone()).is_some_and(|old| old != lineage) {
            slot.dispenser.discard();
        }
        if slot.trouble.take().is_some() {
            tracing::info!(key = &*self.key, "a sequence can fetch again");
        }
        let form = Form::of(&grant);
        if slot.form.replace(form) != Some(form) {
            slot.dismiss_misfits(form);
        }
        slot.contended = false;
        slot.refusal = None;
        slot.fetches += 1;
        for (caller, values) in slot.dispenser.handle_grant(grant, claimed) {
            let count = values.len() as u64;
            slot.issued += if caller.reply.send(Ok(values)).is_ok() { count } else { 0 };
        }
    }

    /// Says since when callers have waited, if any still do.
    fn fail(&self, slot: &mut Slot, demand: Demand, error: SequenceError) -> Option<Mono> {
        slot.dispenser.handle_failure(clocks().mono);
        slot.contended = error == SequenceError::Contended;
        if slot.contended {
            slot.conflicts += 1;
            return slot.waiting_since();
        }
        slot.failures += 1;
        if matches!(error, SequenceError::Stopped { .. } | SequenceError::Unknown) {
            slot.dispenser.discard();
        }
        if error.is_lasting() {
            // That a large strict batch does not fit says nothing about a smaller one.
            slot.refuse(&error, demand.least == 1 || !matches!(error, SequenceError::Exhausted(_)));
        }
        let changed = slot.trouble.as_ref().is_none_or(|old| old.kind() != error.kind());
        if changed && (error != SequenceError::Unknown || slot.form.is_some()) {
            tracing::warn!(key = &*self.key, held = slot.dispenser.held(), %error, "a sequence cannot fetch");
        }
        slot.trouble = Some(error);
        slot.waiting_since()
    }

    fn with_slot<T>(&self, act: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        self.slots.lock().get_mut(&self.key).map(act)
    }
}
