//! Stops every cluster-stored count until it is given a floor. For use after etcd was restored, when counts have gone
//! back and nothing in the cluster shows it. It needs no operator.

use std::collections::BTreeMap;

use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::stored::{StopReason, StoreKind};

use crate::{COUNTER_ANNOTATION, IdCounter, IdSequence};

/// Returns the namespace and key of each count that it stopped, or with `dry_run` would stop.
pub async fn fence_sequences(client: &Client, dry_run: bool) -> kube::Result<Vec<(String, String)>> {
    let params = PatchParams { dry_run, ..PatchParams::default() };
    let mut floors = BTreeMap::new();
    let mut fenced = BTreeMap::new();

    for sequence in Api::<IdSequence>::all(client.clone()).list(&ListParams::default()).await? {
        if sequence.spec.settings.store_kind() != StoreKind::Cluster {
            continue;
        }
        let namespace = sequence.namespace().unwrap_or_default();
        let counter = IdCounter::name_for(&namespace, &sequence.key());
        // With this annotation, a sequence whose counter is missing is taken for lost and not for new.
        if !sequence.annotations().contains_key(COUNTER_ANNOTATION) {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {COUNTER_ANNOTATION: "fenced"}}}));
            Api::<IdSequence>::namespaced(client.clone(), &namespace)
                .patch(&sequence.name_any(), &params, &patch)
                .await?;
        }
        let floor = floors.entry(counter.clone()).or_insert(None);
        *floor = sequence.spec.settings.floor.max(*floor);
        fenced.insert(counter, (namespace, sequence.key()));
    }

    let counters = Api::<IdCounter>::all(client.clone());
    for counter in counters.list(&ListParams::default()).await? {
        let counter = Counter::from(&counter);
        if counter.spec.terms.store_kind() != StoreKind::Cluster {
            continue;
        }
        let name = counter.name.clone();
        let status = counter.stopped(StopReason::Fenced, floors.get(&name).copied().flatten());
        // No resourceVersion and no count, so that busy sidecars cannot hold the fence off. It fails their next swap.
        let mut patch = json!({"status": {"uid": status.uid, "used": true, "stopped": status.stopped}});
        if counter.status.is_none() {
            patch["status"]["next"] = 1.into();
        }
        counters.patch_status(&name, &params, &Patch::Merge(patch)).await?;
        fenced.insert(name, (counter.spec.namespace, counter.spec.key));
    }
    Ok(fenced.into_values().collect())
}
