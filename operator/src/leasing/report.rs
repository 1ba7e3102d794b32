//! Tells people what the allocator did and found: pools' status, events, logs and metrics. Each change is told once.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Client;
use kube::runtime::events::EventType::{Normal, Warning};
use serde_json::json;
use snowlease_core::lease::allocator::{Call, Change, Reply, Wait};
use snowlease_core::lease::model::Failure;
use snowlease_core::time::UnixMs;
use snowlease_crds::api::DatedApi;
use snowlease_crds::{WorkerIdPool, WorkerIdPoolStatus, lease_name};

use super::cache::{Cache, Planned};
use super::calls::Outcome;
use super::metrics::Metrics;
use super::watches::{self, Update};
use crate::clock;
use crate::events::Events;

/// The counts in a pool's status are for people, and follow at this pace.
const STATUS_INTERVAL_MS: i64 = 1_000;
/// Events expire after an hour, and `kubectl describe` must still say what is wrong.
const REMINDER_MS: i64 = 30 * 60_000;

/// A pod's UID, a lease's name or a pool's name, and what is wrong with it.
type Trouble = (String, &'static str);

pub struct Reporter {
    pools: DatedApi<WorkerIdPool>,
    events: Events,
    metrics: Metrics,
    shown_pools: Vec<String>,
    told: HashMap<Trouble, UnixMs>,
    last_status_write: UnixMs,
    calls_are_failing: bool,
}

impl Reporter {
    pub fn new(client: Client, events: Events, metrics: Metrics) -> Self {
        let (shown_pools, told, last_status_write, calls_are_failing) = Default::default();
        Self { pools: DatedApi::all(client), events, metrics, shown_pools, told, last_status_write, calls_are_failing }
    }

    /// Call it before the allocator has the reply.
    pub fn on_call(&mut self, pool: &str, call: &Call, outcome: &Outcome, cache: &mut Cache) {
        let failure = outcome.as_ref().err().map(|error| (error, error.failure()));
        let label =
            failure.map_or("success", |(_, failure)| if failure == Failure::Conflict { "conflict" } else { "failure" });
        self.metrics.count_call(name_of(call), label);
        match (failure, self.calls_are_failing) {
            (Some((error, Failure::Unknown)), false) => {
                tracing::warn!(call = name_of(call), %error, "API calls are failing")
            }
            (None, true) => tracing::info!("API calls work again"),
            _ => {}
        }
        self.calls_are_failing =
            failure.is_some_and(|(_, failure)| failure == Failure::Unknown || self.calls_are_failing);
        self.on_success(pool, call, outcome, cache);
    }

    fn on_success(&self, pool: &str, call: &Call, outcome: &Outcome, cache: &mut Cache) {
        let Ok((Reply::Lease(lease, date), _)) = outcome else { return };
        let (worker, name) = (lease.worker, lease_name(pool, lease.worker));
        let before =
            cache.allocator(pool).lease(worker).map(|known| (known.spec.holder.clone(), known.status.is_some()));
        match (call, &lease.spec.holder, before) {
            (Call::CreateLease { .. } | Call::WriteSpec { change: Change::Assign, .. }, Some(pod), _) => {
                tracing::info!(lease = name, namespace = pod.namespace, pod = pod.name, "assigned");
                self.events.on_pod(pod, Normal, "WorkerIdAssigned", format!("Worker ID {worker} of the pool {pool}"));
                if let Some(applicant) = cache.pod(&pod.uid) {
                    self.metrics.count_assignment(clock::reading().mono - applicant.since);
                }
            }
            (Call::WriteSpec { change, .. }, None, Some((Some(pod), _))) => {
                tracing::info!(lease = name, namespace = pod.namespace, pod = pod.name, why = ?change, "reclaimed");
            }
            (Call::WriteStatus { status, .. }, _, Some((_, false))) if status.mark > (*date).max(lease.spec.fence) => {
                tracing::warn!(lease = name, mark = %status.mark, "replaced a lost mark");
                let until = status.mark.in_words();
                let note = format!("The lease {name} was deleted or lost its status, so it cools until {until}");
                cache
                    .pool(pool)
                    .into_iter()
                    .for_each(|pool| self.events.on_pool(pool, Warning, "MarkLost", note.clone()));
            }
            _ => {}
        }
    }

    /// Returns when to call again, if a status is still to be written.
    pub async fn report(&mut self, pools: &[Planned], cache: &mut Cache, now: UnixMs) -> Option<UnixMs> {
        if !self.shown_pools.iter().eq(pools.iter().map(|pool| &pool.name)) {
            self.metrics.clear_pools();
            self.shown_pools = pools.iter().map(|pool| pool.name.clone()).collect();
        }
        let mut told_before = std::mem::take(&mut self.told);
        let is_status_due = !(0..STATUS_INTERVAL_MS).contains(&(now - self.last_status_write));
        let mut again = None;
        for planned in pools {
            self.warn(planned, cache, &mut told_before, now);
            let object = cache.pool(&planned.name);
            let lead_end = object.and_then(WorkerIdPool::lead_end);
            self.metrics.show_pool(planned, lead_end, now);
            let Some(object) = object else { continue };
            let (stored, wanted) = (object.status.clone().unwrap_or_default(), status_of(object, planned, lead_end));
            if wanted == stored {
                continue;
            }
            again = Some(now + STATUS_INTERVAL_MS);
            if is_status_due || wanted.conditions != stored.conditions {
                self.last_status_write = now;
                // The record and the floor change only by compare-and-swap.
                let patch = json!({"status": WorkerIdPoolStatus { opened: None, floor_ms: None, ..wanted }});
                match self.pools.patch_status(&planned.name, &patch).await {
                    Ok(reply) => cache.apply(watches::Change::Pool(Box::new(Update::Put(reply.value)))),
                    Err(error) => tracing::debug!(pool = planned.name, %error, "cannot write a pool's status"),
                }
            }
        }
        again
    }

    fn warn(&mut self, planned: &Planned, cache: &mut Cache, told_before: &mut HashMap<Trouble, UnixMs>, now: UnixMs) {
        let Planned { name: pool, plan, readiness, .. } = planned;
        let (events, told) = (&self.events, &mut self.told);
        let mut once = |subject: &str, reason: &'static str, tell: &mut dyn FnMut() -> bool| {
            let trouble = (subject.to_owned(), reason);
            let recent = told_before.remove(&trouble).filter(|&time| now - time < REMINDER_MS);
            told.extend(recent.or_else(|| tell().then_some(now)).map(|time| (trouble, time)));
        };
        let wild =
            plan.wild.iter().filter_map(|&worker| cache.allocator(pool).lease(worker).cloned()).collect::<Vec<_>>();
        let on_pool = |reason: &'static str, note: &str| {
            tracing::warn!(pool, reason, note, "a pool needs attention");
            cache.pool(pool).into_iter().for_each(|pool| events.on_pool(pool, Warning, reason, note.to_owned()));
            true
        };

        if let Err(unready) = readiness {
            once(pool, unready.reason, &mut || on_pool(unready.reason, &unready.message));
        }
        if plan.waiting.iter().any(|(_, wait)| matches!(wait, Wait::PoolFull { .. })) {
            once(pool, "PoolFull", &mut || {
                on_pool("PoolFull", "Pods are waiting: no worker ID is free. Widen workerIds")
            });
        }
        for lease in wild {
            let name = lease_name(pool, lease.worker);
            once(&name, "WildMark", &mut || {
                let note = format!(
                    "The mark of the lease {name} is beyond any that a sidecar writes, so its pod gets no other lease. \
                     Find what wrote it, then delete the lease"
                );
                lease.spec.holder.iter().for_each(|pod| _ = events.on_pod(pod, Warning, "WildMark", note.clone()));
                on_pool("WildMark", &note)
            });
        }
        for (pod, wait) in &plan.waiting {
            let reason = reason_for(*wait);
            once(&pod.uid, reason, &mut || {
                let queued = events.on_pod(pod, Warning, reason, explain(*wait, planned));
                if queued {
                    tracing::info!(pool, namespace = pod.namespace, pod = pod.name, reason, "a pod is waiting");
                }
                queued
            });
        }
    }
}

fn name_of(call: &Call) -> &'static str {
    match call {
        Call::CreateLease { .. } => "create_lease",
        Call::ReadLease { .. } => "read_lease",
        Call::WriteSpec { .. } => "write_spec",
        Call::WriteStatus { .. } => "write_status",
        Call::ReadPod { .. } => "read_pod",
        Call::ReadLedger { .. } => "read_record",
        Call::WriteLedger { .. } => "write_record",
    }
}

fn reason_for(wait: Wait) -> &'static str {
    match wait {
        Wait::PoolNotReady => "PoolNotReady",
        Wait::NamespaceNotSelected => "NamespaceNotSelected",
        Wait::NamespaceAtCap { .. } => "NamespaceAtCap",
        Wait::PoolFull { .. } => "PoolFull",
    }
}

fn explain(wait: Wait, planned: &Planned) -> String {
    let why = match wait {
        Wait::PoolNotReady => {
            format!("is not ready: {}", planned.readiness.as_ref().err().map_or("", |unready| &unready.message))
        }
        Wait::NamespaceNotSelected => "has a namespaceSelector that does not match this namespace's labels".to_owned(),
        Wait::NamespaceAtCap { cap } => {
            format!(
                "has maxPerNamespace {cap}, and this namespace has that many held or cooling. Raise it, or run fewer pods"
            )
        }
        Wait::PoolFull { next_free } => {
            let next = next_free.map(|time| format!("; the next is free at {}", time.in_words())).unwrap_or_default();
            let (held, cooling) = (planned.plan.held, planned.plan.cooling);
            format!("is full: {held} held and {cooling} cooling{next}. Widen its workerIds, or run fewer pods")
        }
    };
    format!("Waiting for a worker ID. The pool {} {why}", planned.name)
}

fn status_of(object: &WorkerIdPool, planned: &Planned, lead_end: Option<UnixMs>) -> WorkerIdPoolStatus {
    let (status, reason, message) = match &planned.readiness {
        Ok(()) => ("True", "Ready", "pods can get leases"),
        Err(unready) => ("False", unready.reason, unready.message.as_str()),
    };
    let unchanged = object.ready_condition().filter(|condition| condition.status == status);
    let ready = Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: object.metadata.generation,
        last_transition_time: unchanged.map_or_else(|| Time(clock::wall()), |old| old.last_transition_time.clone()),
    };
    let (stored, count) =
        (object.status.clone().unwrap_or_default(), |count: usize| i64::try_from(count).ok().or(Some(0)));
    WorkerIdPoolStatus {
        conditions: vec![ready],
        capacity: count(planned.pool.map_or(0, |pool| pool.capacity())),
        held: count(planned.plan.held),
        cooling: count(planned.plan.cooling),
        free: count(planned.plan.free),
        waiting: count(planned.plan.waiting.len()),
        lead_ends: stored.lead_ends.or(lead_end.map(UnixMs::in_words)),
        layout_ends: stored.layout_ends.or(planned.pool.map(|pool| pool.terms.layout.end().in_words())),
        ..stored
    }
}
