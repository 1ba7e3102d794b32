//! Where counters are read and swapped: the API server, or a folder in local mode.

use std::time::Duration;

use serde_json::{Value, json};
use snowlease_core::sequence::Clocks;
use snowlease_core::sequence::stored::Count as IdCounterStatus;
use snowlease_core::time::UnixMs;
use snowlease_crds::IdCounter;
use snowlease_crds::api::{Dated, DatedApi, within};

#[derive(Clone)]
pub struct Terms {
    pub rules: snowlease_core::sequence::Rules,
    pub store: snowlease_crds::Store,
    pub headroom: i64,
}

use super::{SequenceError, clocks};
use crate::local::counters::Folder;

/// Short enough that a caller's wait has room for another attempt.
const TIMEOUT: Duration = Duration::from_secs(4);

pub enum Ledger {
    Cluster { api: DatedApi<IdCounter>, namespace: String },
    Local(Folder),
}

/// A counter that can be drawn from, as it was at one moment.
#[derive(Clone)]
pub struct Reading {
    pub name: String,
    pub version: String,
    pub terms: Terms,
    pub count: IdCounterStatus,
    /// The API server's time, and this node's clocks just before it, so that a period's end is never noticed late.
    pub time: UnixMs,
    pub clocks: Clocks,
}

impl Ledger {
    /// For the namespace of the pod's service account.
    pub fn in_cluster(client: kube::Client) -> Self {
        Self::Cluster { namespace: client.default_namespace().into(), api: DatedApi::all(client) }
    }

    pub async fn read(&self, key: &str) -> Result<Reading, SequenceError> {
        let asked = clocks();
        let counter = match self {
            // An empty patch writes nothing. Unlike a get, it passes the policy that keeps a pod to its namespace.
            Self::Cluster { api, namespace } => patch(api, &IdCounter::name_for(namespace, key), json!({})).await?,
            Self::Local(folder) => folder.read(key)?,
        };
        Reading::of(counter, key, asked)
    }

    /// Moves the count to `next`, unless the counter has changed since it was read.
    pub async fn swap(&self, key: &str, read: &Reading, next: i64, seen: i64) -> Result<Reading, SequenceError> {
        let asked = clocks();
        let counter = match self {
            Self::Cluster { api, .. } => {
                let status = json!({"next": next, "seen": seen, "used": true});
                patch(api, &read.name, json!({"metadata": {"resourceVersion": read.version}, "status": status})).await?
            }
            Self::Local(folder) => {
                folder.swap(key, &read.version, IdCounterStatus { next, seen, used: true, ..read.count.clone() })?
            }
        };
        Reading::of(counter, key, asked)
    }
}

async fn patch(api: &DatedApi<IdCounter>, name: &str, patch: Value) -> Result<Dated<IdCounter>, SequenceError> {
    within(TIMEOUT, api.patch_status(name, &patch)).await.map_err(|error| match error {
        _ if error.is_not_found() => SequenceError::Unknown,
        _ if error.is_lost_race() => SequenceError::Contended,
        _ => SequenceError::Cluster(error.to_string()),
    })
}

impl Reading {
    fn of(Dated { value: counter, date }: Dated<IdCounter>, key: &str, clocks: Clocks) -> Result<Self, SequenceError> {
        let counter = snowlease_core::sequence::counter::Counter::from(&counter);
        if counter.spec.key != key || counter.spec.sequence.is_none() {
            return Err(SequenceError::Unknown);
        }
        if let Some(refusal) = &counter.spec.refusal {
            return Err(SequenceError::Invalid(refusal.clone()));
        }
        let rules = counter.spec.terms.resolve().map_err(|error| SequenceError::Invalid(error.to_string()))?;
        let headroom = rules.headroom.unwrap_or(((rules.max + 1) / rules.stride / 100).clamp(1, 100_000));
        let terms = Terms { store: rules.store.clone(), headroom, rules };
        let count = counter.count().ok_or(SequenceError::Unopened)?.clone();
        if let Some(stop) = count.stopped {
            return Err(SequenceError::Stopped { cause: stop.reason.in_words(), least_floor: count.least_floor(stop) });
        }
        let version = counter.version;
        Ok(Self { name: counter.name, version, terms, count, time: clocks.within(date), clocks })
    }
}
