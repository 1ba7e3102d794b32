//! Takes back a lease that names a pod which already uses another, as when two operators each gave it one.
//!
//! A sidecar that has opened a lease watches only that one, so it would never hear of the second and give it up.

use std::collections::{BTreeMap, HashSet};

use super::round::{Call, Change, Plan};
use crate::id::workers::WorkerId;
use crate::lease::model::Lease;

pub(super) fn plan(leases: &BTreeMap<WorkerId, Lease>, plan: &mut Plan) {
    // Any write to a blank lease would void the first mark that is on its way.
    let held = leases.values().filter(|lease| lease.status.is_some() && !lease.is_given_up());
    let held = held.filter_map(|lease| Some((lease, lease.spec.holder.as_ref()?.uid.as_str())));
    let (opened, unopened): (Vec<_>, Vec<_>) = held.partition(|(lease, _)| is_opened_by_its_holder(lease));
    let served: HashSet<_> = opened.into_iter().map(|(_, pod)| pod).collect();
    for (lease, _) in unopened.into_iter().filter(|(_, pod)| served.contains(pod)) {
        let Lease { worker, version, .. } = *lease;
        // One write to a lease in a round: a second would only conflict with the first.
        plan.calls.retain(|call| match call {
            Call::WriteSpec { worker: written, .. } | Call::WriteStatus { worker: written, .. } => *written != worker,
            _ => true,
        });
        plan.call(|| Call::WriteSpec { worker, version, spec: lease.vacated(), change: Change::Reclaim });
    }
}

fn is_opened_by_its_holder(lease: &Lease) -> bool {
    lease.status.as_ref().is_some_and(|status| !status.token.is_empty() && lease.spec.held_since < Some(status.mark))
}
