//! Takes one range for one sequence from its store.
//!
//! In the cluster store a fetch is a read and a compare-and-swap, so its settings are never stale. For a database or
//! Redis it works from the last reading of the counter, and needs the API server only when the ceiling is in the way,
//! the store has forgotten, or a period has ended. Old settings are safe there, because those that matter are pinned.

use std::sync::Arc;

use snowlease_core::sequence::ceiling::{Bounds, Move};
use snowlease_core::sequence::store::{StoreCall, StoreReply};
use snowlease_core::sequence::{Claim, Clocks, Demand, Grant};
use snowlease_crds::StoreKind;
use tokio::task::JoinSet;

use super::ledger::{Ledger, Reading};
use super::stores::{Place, Stores};
use super::{SequenceError, clocks};

/// How old a reading may be before a fetch has it renewed in the background.
const READING_LIFE_MS: i64 = 10_000;
/// A look, a jump, a look, a skip, a raise and the addition, with room for a few lost races.
const MAX_MOVES: usize = 12;

pub struct Fetched {
    pub grant: Grant,
    pub claimed: Clocks,
    /// The counter's UID and floor. When they change, someone has set a floor without knowing what we hold.
    pub lineage: (String, i64),
}

pub struct Fetcher {
    key: Arc<str>,
    ledger: Arc<Ledger>,
    stores: Arc<Stores>,
    /// Kept only for a database or Redis.
    known: Option<Reading>,
    /// At most one task, which renews `known` and raises the ceiling while no caller waits for it.
    upkeep: JoinSet<Result<Reading, SequenceError>>,
    last_upkeep: Option<Clocks>,
    /// The reading that showed the sequence to exist, until the first fetch uses it.
    first: Option<Reading>,
    found: bool,
}

impl Fetcher {
    pub fn new(key: Arc<str>, ledger: Arc<Ledger>, stores: Arc<Stores>) -> Self {
        Self { key, ledger, stores, known: None, upkeep: JoinSet::new(), last_upkeep: None, first: None, found: false }
    }

    pub fn has_found(&self) -> bool {
        self.found
    }

    /// Looks the name up.
    pub async fn find(&mut self) -> Result<(), SequenceError> {
        let reading = self.ledger.read(&self.key).await;
        self.found = !matches!(reading, Err(SequenceError::Unknown | SequenceError::Cluster(_)));
        self.first = Some(reading?);
        Ok(())
    }

    pub async fn fetch(&mut self, demand: Demand) -> Result<Fetched, SequenceError> {
        let mut reading = match self.first.take().or_else(|| self.still_known()) {
            Some(reading) => reading,
            None => self.ledger.read(&self.key).await?,
        };
        let claim = if reading.terms.store.kind == StoreKind::Cluster {
            let claim = reading.terms.rules.claim(reading.count.next, demand, reading.time)?;
            self.ledger.swap(&self.key, &reading, claim.next, 0).await?;
            if reading.count.next < demand.reached {
                tracing::error!(
                    key = &*self.key,
                    "a count has gone back; other pods may repeat values until it is fenced"
                );
            }
            claim
        } else {
            let taken = self.take_from_store(&mut reading, demand).await;
            // After a lasting error, the remedy may well be an edit, which the next attempt should see.
            self.known = Some(reading.clone()).filter(|_| !taken.as_ref().is_err_and(SequenceError::is_lasting));
            let claim = taken?;
            self.start_upkeep(&reading, &claim);
            claim
        };
        let claimed = if claim.grant.lasts_ms.is_some() { reading.clocks } else { clocks() };
        Ok(Fetched { grant: claim.grant, claimed, lineage: (reading.count.uid, reading.count.floor) })
    }

    fn still_known(&mut self) -> Option<Reading> {
        match self.upkeep.try_join_next() {
            Some(Ok(Ok(renewed))) => self.known = Some(renewed),
            Some(Ok(Err(error))) if !error.is_lasting() => {}
            Some(_) => self.known = None,
            None => {}
        }
        // Only the API server's clock may open a period. Until values are issued, the store itself may still change.
        self.known.take().filter(|known| {
            let now = known.time + clocks().elapsed_ms_since(known.clocks);
            let serial = known.terms.rules.serial.as_ref();
            known.count.used && serial.is_none_or(|serial| serial.period_at(now) == serial.period_at(known.time))
        })
    }

    async fn take_from_store(&self, reading: &mut Reading, demand: Demand) -> Result<Claim, SequenceError> {
        let (store, counter) = (reading.terms.store.clone(), reading.count.uid.clone());
        let place = Place { store: store.clone(), key: self.key.clone(), counter: counter.clone() };
        let call = |call| self.stores.call(place.clone(), call);
        let failed = |error| SequenceError::Store(store.clone(), error);
        // Where the store said that its count stands. Without that, only an addition is tried: it carries its own check.
        let mut observed = None;

        for _ in 0..MAX_MOVES {
            if reading.terms.store != store || reading.count.uid != counter {
                break;
            }
            let Reading { terms, count, time, .. } = &*reading;
            let bounds = bounds_of(reading);
            let next = observed.unwrap_or(0).max(count.seen).max(demand.reached);
            let answer = match (bounds.plan(&terms.rules, terms.headroom, next, demand, *time), observed) {
                (Ok(Move::Add(add, planned)), _) if count.used => match call(StoreCall::Add(add, None)).await {
                    Ok(StoreReply::Added { stood }) => return Ok(add.granted(planned, stood)),
                    other => other,
                },
                (_, None) => call(StoreCall::Look).await,
                (Err(exhausted), _) => return Err(exhausted.into()),
                (Ok(Move::Skip(to)), _) => call(StoreCall::Raise { to, vouches_for: None }).await,
                (Ok(Move::Raise(ceiling)), _) => {
                    *reading = raise(&self.ledger, &self.key, reading, ceiling, next).await?;
                    continue;
                }
                // A floor has made room, but the settings must be pinned before the first value.
                (Ok(Move::Add(..)), _) => {
                    *reading = raise(&self.ledger, &self.key, reading, count.next, next).await?;
                    continue;
                }
            };
            let ticket = match answer.map_err(failed)? {
                StoreReply::Stands(seen) if seen.has_noticed_loss => Some(seen.identity),
                StoreReply::Stands(seen) if !bounds.went_back(seen.next, demand) => {
                    observed = Some(seen.next);
                    continue;
                }
                _ => None,
            };

            *reading = self.ledger.read(&self.key).await?;
            if reading.terms.store != store || reading.count.uid != counter {
                break;
            }
            let ceiling = reading.count.next.max(bounds.ceiling).max(demand.reached);
            call(StoreCall::Raise { to: ceiling, vouches_for: ticket }).await.map_err(failed)?;
            if reading.count.used {
                tracing::warn!(
                    key = &*self.key,
                    ceiling,
                    "a store has restarted or lost writes; skipping to the ceiling"
                );
            }
            observed = None;
        }
        Err(SequenceError::Contended)
    }

    fn start_upkeep(&mut self, reading: &Reading, claim: &Claim) {
        let now = clocks();
        let ceiling = bounds_of(reading).raise_ahead(&reading.terms.rules, reading.terms.headroom, claim);
        let stale = now.elapsed_ms_since(reading.clocks) >= READING_LIFE_MS;
        // An API server that is down is not asked again at every fetch.
        let rested = self.last_upkeep.is_none_or(|last| now.elapsed_ms_since(last) >= 1000);
        if !(self.upkeep.is_empty() && rested && (stale || ceiling.is_some())) {
            return;
        }
        self.last_upkeep = Some(now);
        let (ledger, key, claim, uid) =
            (self.ledger.clone(), self.key.clone(), claim.clone(), reading.count.uid.clone());
        self.upkeep.spawn(async move {
            let fresh = ledger.read(&key).await?;
            match bounds_of(&fresh).raise_ahead(&fresh.terms.rules, fresh.terms.headroom, &claim) {
                Some(ceiling) if fresh.count.uid == uid => {
                    ledger.swap(&key, &fresh, ceiling, fresh.count.seen.max(claim.next)).await
                }
                _ => Ok(fresh),
            }
        });
    }
}

fn bounds_of(Reading { count, .. }: &Reading) -> Bounds {
    Bounds { seen: count.seen, ceiling: count.next, floor: count.floor }
}

/// Raises the ceiling, or returns the newer counter that was in the way, from which the caller plans again.
async fn raise(ledger: &Ledger, key: &str, read: &Reading, ceiling: i64, seen: i64) -> Result<Reading, SequenceError> {
    match ledger.swap(key, read, ceiling, seen).await {
        Err(SequenceError::Contended) => ledger.read(key).await,
        raised => raised,
    }
}
