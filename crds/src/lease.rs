//! `WorkerIdLease`, and the patches that write it.
//!
//! Writes are merge patches that carry a `resourceVersion`: a compare-and-swap that leaves newer releases' fields alone.

use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use snowlease_core::id::terms::Terms;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::keeper::Write;
use snowlease_core::lease::model::{Holder, Lease, Phase, Spec, Status, Tenure, Version};
use snowlease_core::time::UnixMs;

use crate::api::version_of;

/// Which worker ID this is, and who holds it. The operator writes it.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "snowlease.dev",
    version = "v1alpha1",
    kind = "WorkerIdLease",
    shortname = "widl",
    category = "snowlease",
    status = "WorkerIdLeaseStatus",
    derive = "PartialEq",
    doc = "One worker ID of a pool, granted to a pod for a window of ID timestamps. It outlives its holders, because its mark is what keeps the next one from repeating an ID.",
    selectable = ".spec.holder.uid",
    selectable = ".spec.holder.namespace",
    selectable = ".spec.pool",
    validation = Rule::new("self.metadata.name == '%s-%d'.format([self.spec.pool, self.spec.workerId])").message("a lease is named POOL-WORKERID, so that no worker ID has two"),
    validation = Rule::new("!has(oldSelf.status) || has(self.status)").message("the status holds the mark, and cannot be removed"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"),
    printcolumn(name = "Worker ID", type_ = "integer", json_path = ".spec.workerId"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.holder.namespace"),
    printcolumn(name = "Pod", type_ = "string", json_path = ".spec.holder.name"),
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.holder.node"),
    printcolumn(name = "Window ends", type_ = "string", json_path = ".status.windowEnd")
)]
#[x_kube(
    validation = Rule::new("self.pool == oldSelf.pool && self.workerId == oldSelf.workerId").message("pool and workerId are immutable"),
    validation = Rule::new("!has(oldSelf.floorMs) || has(self.floorMs) && self.floorMs >= oldSelf.floorMs").message("floorMs can only rise")
)]
#[serde(rename_all = "camelCase")]
pub struct WorkerIdLeaseSpec {
    /// The name of the WorkerIdPool. Immutable.
    #[schemars(length(max = 63))]
    pub pool: String,
    /// The worker ID, with the layout's datacenter and worker bits read as one number. Immutable.
    #[schemars(range(min = 0))]
    pub worker_id: i32,
    /// The pod that may open and renew windows. Absent while the lease is cooling or free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// A copy of the pool's settings, so that a sidecar needs to read nothing but its lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
    /// The pool's fence, in Unix milliseconds. A sidecar that sees it uses no timestamp below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor_ms: Option<UnixMs>,
    /// The mark when the holder was assigned, in Unix milliseconds. IDs from then on are the holder's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since_ms: Option<UnixMs>,
    /// The last 16 holders, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Tenure>,
}

/// The current window. The holder's sidecar writes it; an edit by anyone else can make IDs repeat.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("self.startMs <= self.markMs").message("startMs must not be above markMs"),
    validation = Rule::new("self.token != oldSelf.token || self.startMs == oldSelf.startMs").message("an unchanged token keeps its startMs"),
    validation = Rule::new("self.token == oldSelf.token || self.startMs >= oldSelf.markMs").message("a new token must start at or above the old markMs")
)]
#[serde(rename_all = "camelCase")]
pub struct WorkerIdLeaseStatus {
    /// The first timestamp of the window, in Unix milliseconds.
    pub start_ms: UnixMs,
    /// The end of the window, in Unix milliseconds. No ID with this worker ID has a timestamp at or above it.
    pub mark_ms: UnixMs,
    /// Chosen at random by the sidecar that opened the window. Empty until one has.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub token: String,
    /// Held by a pod; Cooling until the last holder's mark has passed; or Free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// markMs as a date and time, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub window_end: Option<String>,
    /// The UID of a holder that cannot use this lease and asks for another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub given_up_by: Option<String>,
    /// Set for a day by a sidecar that found its mark lower than it had written it, as after a restore of etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_suspected: Option<RestoreReport>,
}

/// It is for `doctor` to show. No rule reads it, since a pod can write what it likes on its own lease.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreReport {
    /// The UID of the pod that reports it.
    #[schemars(length(max = 64))]
    pub pod_uid: String,
    /// The mark that it had been granted, in Unix milliseconds.
    pub forgotten_mark_ms: UnixMs,
}

pub fn lease_name(pool: &str, worker: WorkerId) -> String {
    format!("{pool}-{worker}")
}

/// The field selector for the leases that name a pod, or for just one of them.
pub fn lease_selector(pool: &str, pod_uid: &str, only: Option<WorkerId>) -> String {
    match only {
        Some(worker) => format!("metadata.name={},spec.holder.uid={pod_uid}", lease_name(pool, worker)),
        None => format!("spec.holder.uid={pod_uid},spec.pool={pool}"),
    }
}

impl WorkerIdLeaseSpec {
    fn new(pool: &str, worker: WorkerId, spec: &Spec) -> Self {
        Self {
            pool: pool.to_owned(),
            worker_id: worker.0.cast_signed(),
            holder: spec.holder.clone(),
            terms: spec.terms,
            floor_ms: Some(spec.fence).filter(|fence| fence.0 > 0),
            held_since_ms: spec.held_since,
            history: spec.history.clone(),
        }
    }
}

impl WorkerIdLease {
    /// A lease to create. The API server would drop a status.
    pub fn blank(pool: &str, worker: WorkerId, spec: &Spec) -> Self {
        Self::new(&lease_name(pool, worker), WorkerIdLeaseSpec::new(pool, worker, spec))
    }

    pub fn spec_patch(version: Version, spec: &Spec) -> Value {
        json!({
            "metadata": {"resourceVersion": version.0.to_string()},
            "spec": {
                "holder": spec.holder,
                "terms": spec.terms,
                "floorMs": Some(spec.fence).filter(|fence| fence.0 > 0),
                "heldSinceMs": spec.held_since,
                "history": spec.history,
            },
        })
    }

    pub fn status_patch(version: Version, status: &Status) -> Value {
        json!({
            "metadata": {"resourceVersion": version.0.to_string()},
            "status": {
                "startMs": status.start,
                "markMs": status.mark,
                "token": status.token,
                "phase": status.phase,
                "windowEnd": status.mark.in_words(),
                "givenUpBy": status.given_up_by,
            },
        })
    }

    /// A sidecar's write, which also sets or removes its report.
    pub fn holders_patch(write: &Write, report: Option<RestoreReport>) -> Value {
        let mut patch = Self::status_patch(write.version, &write.status);
        patch["status"]["restoreSuspected"] = json!(report);
        patch
    }
}

impl From<WorkerIdLease> for Lease {
    fn from(object: WorkerIdLease) -> Self {
        Self {
            version: version_of(&object),
            worker: WorkerId(object.spec.worker_id.cast_unsigned()),
            spec: Spec {
                holder: object.spec.holder,
                terms: object.spec.terms,
                fence: object.spec.floor_ms.unwrap_or_default(),
                held_since: object.spec.held_since_ms,
                history: object.spec.history,
            },
            status: object.status.map(|status| Status {
                start: status.start_ms,
                mark: status.mark_ms,
                token: status.token,
                phase: status.phase,
                given_up_by: status.given_up_by,
            }),
        }
    }
}
