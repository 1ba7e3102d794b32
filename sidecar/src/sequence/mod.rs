//! Serves sequences. The rules are in `snowlease_core::sequence`; this module moves their data.
//!
//! Each sequence in use has a [`Slot`], shared by two threads. The serving thread takes values from it under a short
//! lock. A [`Supplier`] on the control thread fills it. Both come into being at the first request for that key, so a
//! pod that uses no sequence makes no call and opens no connection.

mod backoff;
mod error;
mod fetcher;
mod ledger;
mod report;
mod slot;
mod stores;
mod supplier;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use snowlease_core::sequence::{Clocks, Values, Want};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::clock;
pub use error::{ErrorKind, SequenceError};
use fetcher::Fetcher;
pub use ledger::Ledger;
pub use report::SequenceStatus;
use slot::{Caller, Slot};
use stores::Stores;
pub use stores::abort_on_panics_outside_drivers;
use supplier::Supplier;

const WAIT: Duration = Duration::from_secs(10);
const MAX_WAITS: i64 = 3;
const LONGEST_WAIT_MS: i64 = MAX_WAITS * WAIT.as_millis() as i64;
const MAX_SEQUENCES: usize = 1024;
const MAX_WAITERS: usize = 16_384;

/// What a caller's protocol can carry. A request that the sequence cannot meet is refused and uses up nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    /// Each value is a plain integer, as `INCR` must answer.
    Integers,
    /// Integers with no gap between them, so that the last stands for all, as with `INCRBY`.
    Consecutive,
}

#[derive(Default)]
struct Slots(Mutex<HashMap<Arc<str>, Slot>>);

impl Slots {
    fn lock(&self) -> MutexGuard<'_, HashMap<Arc<str>, Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Sequences {
    slots: Arc<Slots>,
    /// The keys whose slots need a supplier.
    opened: mpsc::UnboundedSender<Arc<str>>,
}

impl Sequences {
    /// The future supplies every sequence, and belongs on the control thread.
    pub fn new(ledger: Ledger, secrets: PathBuf) -> (Self, impl Future<Output = anyhow::Result<()>>) {
        let (opened, mut keys) = mpsc::unbounded_channel::<Arc<str>>();
        let sequences = Self { slots: Arc::default(), opened };
        let slots = sequences.slots.clone();
        let supply = async move {
            let (ledger, stores, turn) = (Arc::new(ledger), Arc::new(Stores::new(secrets)), Arc::default());
            let mut suppliers = JoinSet::new();
            loop {
                tokio::select! {
                    Some(key) = keys.recv() => {
                        let wake = slots.lock().get(&key).map(|slot| slot.wake.clone()).unwrap_or_default();
                        let fetcher = Fetcher::new(key.clone(), ledger.clone(), stores.clone());
                        suppliers.spawn(Supplier { key, wake, slots: slots.clone(), fetcher, turn: Arc::clone(&turn) }.run());
                    }
                    Some(ended) = suppliers.join_next() => ended?,
                    else => return Ok(()),
                }
            }
        };
        (sequences, supply)
    }

    /// Answers from memory, or with `None` if the caller has to await [`Self::next`].
    #[inline]
    pub fn try_next(&self, key: &str, count: u32, shape: Shape) -> Option<Result<Values, SequenceError>> {
        let (want, shape) = want(count, shape);
        self.slots.lock().get_mut(key)?.answer(want, shape, clocks())
    }

    pub async fn next(&self, key: &str, count: u32, shape: Shape) -> Result<Values, SequenceError> {
        match self.try_next(key, count, shape) {
            Some(answer) => answer,
            None => self.wait(key, count, shape).await,
        }
    }

    async fn wait(&self, key: &str, count: u32, shape: Shape) -> Result<Values, SequenceError> {
        snowlease_crds::check_key(key).map_err(SequenceError::BadKey)?;
        let ((want, shape), (reply, mut answer)) = (want(count, shape), oneshot::channel());
        {
            let mut slots = self.slots.lock();
            if slots.len() >= MAX_SEQUENCES && !slots.contains_key(key) {
                return Err(SequenceError::TooManySequences);
            }
            let slot = slots.entry(key.into()).or_insert_with_key(|key| {
                // If the supplying task has ended, so has the process.
                let _ = self.opened.send(key.clone());
                Slot::default()
            });
            // A segment may have come in since the caller looked.
            if let Some(answer) = slot.answer(want, shape, clocks()) {
                return answer;
            }
            if slot.dispenser.waiters() >= MAX_WAITERS {
                return Err(SequenceError::TooManyWaiters);
            }
            slot.dispenser.wait(want, Caller { shape, since: clock::mono(), reply });
            slot.wake.notify_one();
        }
        for _ in 0..MAX_WAITS {
            if let Ok(answered) = tokio::time::timeout(WAIT, &mut answer).await {
                return answered.unwrap_or(Err(SequenceError::Contended));
            }
            // Only a store that is failing ends the wait here. One that is busy with other pods will come to this one.
            let slots = self.slots.lock();
            let trouble = slots.get(key).filter(|slot| !slot.contended).and_then(|slot| slot.trouble.clone());
            if let Some(trouble) = trouble.filter(|trouble| !trouble.is_lasting()) {
                return Err(trouble);
            }
        }
        Err(SequenceError::Contended)
    }

    pub fn status(&self) -> BTreeMap<String, SequenceStatus> {
        self.slots.lock().iter().map(|(key, slot)| (key.to_string(), SequenceStatus::of(slot))).collect()
    }
}

fn want(count: u32, shape: Shape) -> (Want, Shape) {
    // One value is consecutive whatever the stride.
    let shape = if shape == Shape::Consecutive && count == 1 { Shape::Integers } else { shape };
    (Want { count: count.into(), unbroken: shape == Shape::Consecutive }, shape)
}

#[inline]
pub fn clocks() -> Clocks {
    let reading = clock::read();
    Clocks { wall: reading.wall, mono: reading.mono }
}
