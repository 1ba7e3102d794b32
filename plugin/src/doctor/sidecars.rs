//! What the leases show of running sidecars: a token that is no longer accepted, and a restore that one has noticed.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::ResourceExt;
use kube::api::ListParams;
use snowlease_core::time::UnixMs;
use snowlease_crds::WorkerIdLease;
use snowlease_crds::api::ApiError;

use super::findings::{Finding, error, full_name, warning};
use crate::cluster::{Cluster, is_live};

/// The API server goes on accepting a token for 10 s after it has checked it, and a mark can be a little ahead.
const TOKEN_GRACE_MS: i64 = 15_000;

/// The leases that pods of the chosen namespaces hold.
pub(super) async fn read_leases(cluster: &Cluster) -> Result<Vec<WorkerIdLease>, ApiError> {
    let fields = cluster.namespace.as_ref().map(|namespace| format!("spec.holder.namespace={namespace}"));
    Ok(cluster.list(None, ListParams { field_selector: fields, ..ListParams::default() }).await?.value)
}

pub(super) async fn read_accounts(cluster: &Cluster) -> Result<Vec<ServiceAccount>, ApiError> {
    Ok(cluster.list(cluster.namespace.as_deref(), ListParams::default()).await?.value)
}

fn created(object: &impl ResourceExt) -> Option<UnixMs> {
    object.creation_timestamp().map(|time| UnixMs(time.0.as_millisecond()))
}

/// A token names its ServiceAccount by UID, so a new one of the same name does not make it valid again.
pub(super) fn refused_tokens(pods: &[Pod], accounts: &[ServiceAccount], leases: &[WorkerIdLease]) -> Option<Finding> {
    let accounts: HashMap<_, _> = accounts.iter().map(|account| (full_name(account), created(account))).collect();
    let renewals: HashMap<_, _> = leases.iter().filter_map(last_renewal).collect();
    let refused = pods.iter().filter(|pod| is_live(pod)).filter_map(|pod| {
        let name = pod.spec.as_ref()?.service_account_name.as_ref()?;
        let Some(made) = accounts.get(&format!("{}/{name}", pod.namespace()?)) else {
            return Some(format!("{}: the ServiceAccount {name} is gone", full_name(pod)));
        };
        // The kubelet brings a new token within a day, and a renewal shows that it has.
        let (made, renewed) = ((*made)?, *renewals.get(pod.metadata.uid.as_deref()?)?);
        (created(pod)? < made && renewed < made + TOKEN_GRACE_MS)
            .then(|| format!("{}: the ServiceAccount {name} was created again at {made}", full_name(pod)))
    });
    error(
        "ServiceAccountReplaced",
        "these pods' ServiceAccounts were deleted, so the API server refuses their tokens and they cannot renew",
        "create the ServiceAccount if it is gone, and replace these pods, as with `kubectl rollout restart`",
    )
    .about(refused)
}

/// The holder's UID, and about when it last wrote its mark.
fn last_renewal(lease: &WorkerIdLease) -> Option<(&str, UnixMs)> {
    Some((&lease.spec.holder.as_ref()?.uid, lease.status.as_ref()?.mark_ms - lease.spec.terms?.window_ms))
}

/// A pod can write this on its own lease, so it is told as that pod's word, and nothing acts on it.
pub(super) fn suspected_restores(leases: &[WorkerIdLease]) -> Vec<Finding> {
    let (mut fenced, mut unfenced) = (Vec::new(), Vec::new());
    for lease in leases {
        let report = lease.status.as_ref().and_then(|status| status.restore_suspected.as_ref());
        let Some((holder, report)) = lease.spec.holder.as_ref().zip(report) else { continue };
        // A sidecar of the first release leaves an earlier holder's report in place.
        if report.pod_uid == holder.uid {
            let is_fenced = lease.spec.floor_ms >= Some(report.forgotten_mark_ms);
            let list = if is_fenced { &mut fenced } else { &mut unfenced };
            list.push(format!("{}/{}, in the pool {}", holder.namespace, holder.name, lease.spec.pool));
        }
    }
    let unfenced = error(
        "RestoreSuspected",
        "these pods report that their leases have gone back, as after a restore of etcd, and no fence covers what was \
         forgotten; IDs can repeat",
        "if etcd was restored, run `kubectl snowlease fence` now and follow docs/restore.md; if not, see \"A lease's \
         status was written\" in docs/runbooks.md",
    )
    .about(unfenced.into_iter());
    let fenced = warning(
        "RestoreSuspectedAndFenced",
        "within the last day these pods found that their leases had gone back; a fence covers what was forgotten",
        "finish the steps of docs/restore.md; if pods were let in before the fence, check the IDs made in between",
    )
    .about(fenced.into_iter());
    unfenced.into_iter().chain(fenced).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use snowlease_crds::RestoreReport;

    use super::*;
    use crate::fixtures::{DAY, MINUTE, NOW, held, pod};

    fn renewed_at(time: UnixMs) -> WorkerIdLease {
        let lease = held(0, "a", NOW - DAY, time + 10 * MINUTE);
        let status = json!({"startMs": NOW - DAY, "markMs": time + 10 * MINUTE});
        let status = Some(serde_json::from_value(status).unwrap());
        WorkerIdLease { status, ..WorkerIdLease::blank("default", lease.worker, &lease.spec) }
    }

    #[test]
    fn a_new_service_account_counts_only_against_older_pods_that_have_not_renewed_since() {
        let metadata =
            |time: UnixMs| json!({"namespace": "shop", "name": "web", "creationTimestamp": time.to_string()});
        let accounts: [ServiceAccount; 1] = [serde_json::from_value(json!({"metadata": metadata(NOW)})).unwrap()];
        let is_found = |pod_made, renewed| {
            let mut pod = pod("a", "default");
            pod.spec.as_mut().unwrap().service_account_name = Some("web".into());
            pod.metadata.creation_timestamp =
                serde_json::from_value(metadata(pod_made)["creationTimestamp"].take()).unwrap();
            refused_tokens(&[pod], &accounts, &[renewed_at(renewed)]).is_some()
        };
        assert!(is_found(NOW - DAY, NOW - MINUTE));
        assert!(!is_found(NOW - DAY, NOW + MINUTE));
        assert!(!is_found(NOW, NOW));
    }

    #[test]
    fn only_the_holders_report_counts_and_only_a_fence_beyond_it_covers_it() {
        let codes = |pod_uid: &str, floor| {
            let mut lease = renewed_at(NOW);
            lease.spec.floor_ms = floor;
            lease.status.as_mut().unwrap().restore_suspected =
                Some(RestoreReport { pod_uid: pod_uid.into(), forgotten_mark_ms: NOW });
            suspected_restores(&[lease]).iter().map(|finding| finding.code).collect::<Vec<_>>()
        };
        assert_eq!(codes("uid-a", None), ["RestoreSuspected"]);
        assert_eq!(codes("uid-a", Some(NOW - 1)), ["RestoreSuspected"]);
        assert_eq!(codes("uid-a", Some(NOW)), ["RestoreSuspectedAndFenced"]);
        assert_eq!(codes("uid-earlier", None), [""; 0]);
    }
}
