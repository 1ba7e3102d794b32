//! Chooses a lease for each pod that has none: the free one that has rested longest, or else the next worker ID never opened.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::first_marks::FirstMarks;
use super::round::{Call, Change, Plan, Surroundings, Wait};
use crate::id::workers::WorkerId;
use crate::lease::model::{Lease, Phase, Spec};
use crate::time::UnixMs;

pub(super) fn plan(
    leases: &BTreeMap<WorkerId, Lease>,
    first_marks: &FirstMarks,
    around: &Surroundings<'_>,
    plan: &mut Plan,
) {
    let pool = around.pool;
    let fence = first_marks.fence();
    let blank_spec = Spec { terms: Some(pool.terms), fence, ..Spec::default() };
    // A deleted lease is made again at once, so that its cooling starts at once.
    let recorded = first_marks.recorded().iter().take_while(|&worker| worker <= pool.last_worker);
    for worker in recorded.filter(|worker| around.ready && pool.has_worker(*worker) && !leases.contains_key(worker)) {
        plan.call(|| Call::CreateLease { worker, spec: blank_spec.clone() });
    }

    let mut census = Census::take(leases, fence, around);
    let mut never_opened = (pool.first_worker.0..=pool.last_worker.0)
        .map(WorkerId)
        .filter(|worker| !leases.contains_key(worker) && !first_marks.was_opened(*worker));
    // Pods come oldest first, so in a full pool the longest waiter gets the next lease.
    for &pod in around.pods.iter().filter(|pod| !census.holders.contains(pod.uid.as_str())) {
        let used = census.used_by_namespace.entry(&pod.namespace).or_default();
        let wait = if !around.ready {
            Wait::PoolNotReady
        } else if !(around.admits_namespace)(&pod.namespace) {
            Wait::NamespaceNotSelected
        } else if let Some(cap) = pool.max_per_namespace.filter(|cap| *used >= *cap) {
            Wait::NamespaceAtCap { cap }
        } else if let Some((mark, lease)) = census.free.pop() {
            *used += 1;
            // One call to a lease in a round: a second would only conflict with the first.
            plan.calls.retain(|call| !matches!(call, Call::WriteStatus { worker, .. } if *worker == lease.worker));
            plan.call(|| {
                let spec = Spec {
                    holder: Some(pod.clone()),
                    terms: Some(pool.terms),
                    fence: fence.max(lease.spec.fence),
                    held_since: Some(mark),
                    history: lease.spec.history.clone(),
                };
                Call::WriteSpec { worker: lease.worker, version: lease.version, spec, change: Change::Assign }
            });
            continue;
        } else if let Some(worker) = never_opened.next() {
            *used += 1;
            plan.call(|| Call::CreateLease { worker, spec: Spec { holder: Some(pod.clone()), ..blank_spec.clone() } });
            continue;
        } else {
            Wait::PoolFull { next_free: census.next_free }
        };
        plan.waiting.push((pod.clone(), wait));
    }
}

struct Census<'a> {
    holders: HashSet<&'a str>,
    /// A cooling lease counts against its last holder, or a namespace could drain the pool by killing its pods.
    used_by_namespace: HashMap<&'a str, usize>,
    /// With their marks, the longest rested last.
    free: Vec<(UnixMs, &'a Lease)>,
    next_free: Option<UnixMs>,
}

impl<'a> Census<'a> {
    fn take(leases: &'a BTreeMap<WorkerId, Lease>, fence: UnixMs, around: &Surroundings<'_>) -> Self {
        let mut census =
            Self { holders: HashSet::new(), used_by_namespace: HashMap::new(), free: Vec::new(), next_free: None };
        for lease in leases.values() {
            let phase = lease.phase_at(around.now, fence);
            // A pod whose lease is out of range still counts as served, until that lease is taken from it.
            census.holders.extend(lease.spec.holder.as_ref().map(|holder| holder.uid.as_str()));
            if !around.pool.has_worker(lease.worker) {
                continue;
            }
            let last_holder = lease.spec.holder.as_ref().or(lease.spec.history.last().map(|tenure| &tenure.holder));
            if let Some(holder) = last_holder.filter(|_| phase != Phase::Free) {
                *census.used_by_namespace.entry(&holder.namespace).or_default() += 1;
            }
            match (phase, &lease.status) {
                // While it still says who gave it up, that pod could not take it again.
                (Phase::Free, Some(status)) if status.given_up_by.is_none() => census.free.push((status.mark, lease)),
                (Phase::Cooling, Some(status)) => {
                    census.next_free = Some(census.next_free.map_or(status.mark, |next| next.min(status.mark)));
                }
                _ => {}
            }
        }
        census.free.sort_unstable_by_key(|(mark, lease)| std::cmp::Reverse((*mark, lease.worker)));
        census
    }
}
