//! Stops every count that depends on etcd until it is given a floor, since a restore has taken it back.
//!
//! A count in Redis depends on etcd too: when Redis next forgets, pods skip to the ceiling, and that has gone back.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use kube::{Client, ResourceExt};
use serde_json::json;
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::pattern::Role;
use snowlease_core::sequence::stored::StopReason;

use super::{FenceError, all, failed};
use crate::api::{ApiError, DatedApi};
use crate::counter::IdCounter;
use crate::sequence::{COUNTER_ANNOTATION, IdSequence};

/// Counts, each by its namespace and key. A pattern stands for all of its keys.
#[derive(Debug, Default)]
pub struct FencedSequences {
    pub stopped: BTreeSet<(String, String)>,
    /// These go on, because PostgreSQL or MySQL has the count.
    pub in_databases: BTreeSet<(String, String)>,
}

/// With `dry_run`, it only says what it would do.
pub(super) async fn stop(client: &Client, dry_run: bool) -> Result<FencedSequences, FenceError> {
    let (mut fenced, mut floors, mut unnoted) = (FencedSequences::default(), BTreeMap::new(), Vec::new());
    let sequences = DatedApi::<IdSequence>::all(client.clone()).list_all(ListParams::default()).await;
    for sequence in sequences.map_err(failed("the sequences cannot be read".into()))?.value {
        let key = (sequence.namespace().unwrap_or_default(), sequence.key());
        let floor = floors.entry(key.clone()).or_insert(None);
        *floor = sequence.spec.settings.floor.max(*floor);
        if sequence.spec.settings.store_kind().is_sql() {
            fenced.in_databases.insert(key);
            continue;
        }
        fenced.stopped.insert(key);
        if !dry_run && !sequence.annotations().contains_key(COUNTER_ANNOTATION) {
            unnoted.push(note_counter(client, sequence));
        }
    }
    let noted = all(unnoted).await;

    let (mut root_stops, mut stops) = (Vec::new(), Vec::new());
    let counters = DatedApi::<IdCounter>::all(client.clone()).list_all(ListParams::default()).await;
    for counter in counters.map_err(failed("the counters cannot be read".into()))?.value {
        let counter = Counter::from(&counter);
        if matches!(Role::of(&counter.spec.key), Role::Page(_) | Role::Desk) {
            continue;
        }
        let pattern = counter.spec.terms.key_pattern.as_deref().map(str::trim);
        let key = (counter.spec.namespace.clone(), pattern.unwrap_or(&counter.spec.key).to_owned());
        // The count may have left its database since the snapshot, and then only the sequence says so.
        if counter.spec.terms.store_kind().is_sql() && !fenced.stopped.contains(&key) {
            continue;
        }
        if !dry_run {
            let is_root = matches!(Role::of(&counter.spec.key), Role::Root(_));
            let floor = floors.get(&key).copied().flatten();
            if is_root { &mut root_stops } else { &mut stops }.push(stop_counter(client, counter, floor));
        }
        fenced.stopped.insert(key);
    }
    fenced.in_databases = &fenced.in_databases - &fenced.stopped;
    // Patterns first, so that no new key opens while thousands of others are being stopped.
    let patterns = all(root_stops).await;
    all(stops).await.and(patterns).and(noted).map(|()| fenced)
}

fn unless_deleted<T>(reply: Result<T, ApiError>) -> Result<(), ApiError> {
    reply.map(drop).or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
}

/// With this annotation, a sequence whose counter is missing is taken for lost and not for new.
async fn note_counter(client: &Client, sequence: IdSequence) -> Result<(), FenceError> {
    let (namespace, name) = (sequence.namespace().unwrap_or_default(), sequence.name_any());
    let patch = json!({"metadata": {"annotations": {COUNTER_ANNOTATION: "fenced"}}});
    let reply = DatedApi::<IdSequence>::namespaced(client.clone(), &namespace).patch(&name, &patch).await;
    unless_deleted(reply).map_err(failed(format!("the sequence {namespace}/{name} cannot be written")))
}

async fn stop_counter(client: &Client, counter: Counter, floor: Option<i64>) -> Result<(), FenceError> {
    let status = counter.stopped(StopReason::Fenced, floor);
    // No resourceVersion and no count, so that busy sidecars cannot hold the fence off. It fails their next swap.
    let mut patch = json!({"status": {"uid": status.uid, "used": true, "stopped": status.stopped}});
    if counter.status.is_none() {
        patch["status"]["next"] = 1.into();
    }
    let reply = DatedApi::<IdCounter>::all(client.clone()).patch_status(&counter.name, &patch).await;
    unless_deleted(reply).map_err(failed(format!("the counter {} cannot be written", counter.name)))
}
