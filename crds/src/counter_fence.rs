//! Stops every count that depends on etcd until it is given a floor. For use after etcd was restored, when counts have
//! gone back and nothing in the cluster shows it. It needs no operator.
//!
//! A count in Redis depends on etcd too: when Redis next forgets, pods skip to the ceiling, and that has gone back.

use std::collections::{BTreeMap, BTreeSet};

use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::stored::StopReason;

use crate::{COUNTER_ANNOTATION, IdCounter, IdSequence};

/// Counts, each by its namespace and key.
#[derive(Debug, Default)]
pub struct FencedSequences {
    pub stopped: BTreeSet<(String, String)>,
    /// These go on, because PostgreSQL or MySQL has the count.
    pub in_databases: BTreeSet<(String, String)>,
}

/// With `dry_run`, it only says what it would do.
pub async fn fence_sequences(client: &Client, dry_run: bool) -> kube::Result<FencedSequences> {
    let params = PatchParams { dry_run, ..PatchParams::default() };
    let mut floors = BTreeMap::new();
    let mut fenced = FencedSequences::default();

    for sequence in Api::<IdSequence>::all(client.clone()).list(&ListParams::default()).await? {
        let namespace = sequence.namespace().unwrap_or_default();
        let key = (namespace.clone(), sequence.key());
        let floor = floors.entry(key.clone()).or_insert(None);
        *floor = sequence.spec.settings.floor.max(*floor);
        if sequence.spec.settings.store_kind().is_sql() {
            fenced.in_databases.insert(key);
            continue;
        }
        // With this annotation, a sequence whose counter is missing is taken for lost and not for new.
        if !sequence.annotations().contains_key(COUNTER_ANNOTATION) {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {COUNTER_ANNOTATION: "fenced"}}}));
            Api::<IdSequence>::namespaced(client.clone(), &namespace)
                .patch(&sequence.name_any(), &params, &patch)
                .await?;
        }
        fenced.stopped.insert(key);
    }

    let counters = Api::<IdCounter>::all(client.clone());
    for counter in counters.list(&ListParams::default()).await? {
        let counter = Counter::from(&counter);
        let key = (counter.spec.namespace.clone(), counter.spec.key.clone());
        // The count may have left its database since the snapshot, and then only the sequence says so.
        if counter.spec.terms.store_kind().is_sql() && !fenced.stopped.contains(&key) {
            continue;
        }
        let status = counter.stopped(StopReason::Fenced, floors.get(&key).copied().flatten());
        // No resourceVersion and no count, so that busy sidecars cannot hold the fence off. It fails their next swap.
        let mut patch = json!({"status": {"uid": status.uid, "used": true, "stopped": status.stopped}});
        if counter.status.is_none() {
            patch["status"]["next"] = 1.into();
        }
        counters.patch_status(&counter.name, &params, &Patch::Merge(patch)).await?;
        fenced.stopped.insert(key);
    }
    fenced.in_databases = &fenced.in_databases - &fenced.stopped;
    Ok(fenced)
}
