//! Keeps each pool's status in step with its plan.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use snowlease_core::lease::steward::Planned;
use snowlease_core::time::{Mono, UnixMs};
use snowlease_crds::{WorkerIdPool, WorkerIdPoolStatus};

use crate::clock;

/// The counts in a pool's status are for people, and follow at this pace. So does a write that has failed.
pub const INTERVAL_MS: i64 = 1_000;

enum LastWrite {
    UnderWay,
    Ended { at: Mono, has_failed: bool },
}

pub enum Need {
    Nothing,
    Later,
    Write(Box<WorkerIdPoolStatus>),
}

#[derive(Default)]
pub struct Statuses {
    recent: HashMap<String, LastWrite>,
}

impl Statuses {
    pub fn begin_round(&mut self, now: Mono) {
        self.recent.retain(|_, write| !matches!(*write, LastWrite::Ended { at, .. } if now - at >= INTERVAL_MS));
    }

    /// After [`Need::Write`], call [`Self::on_written`].
    pub fn poll(&mut self, object: &WorkerIdPool, planned: &Planned) -> Need {
        let (stored, wanted) = (object.status.clone().unwrap_or_default(), status_of(object, planned));
        match self.recent.get(&planned.name) {
            _ if wanted == stored => return Need::Nothing,
            None => {}
            Some(LastWrite::Ended { has_failed: false, .. }) if wanted.conditions != stored.conditions => {}
            Some(_) => return Need::Later,
        }
        self.recent.insert(planned.name.clone(), LastWrite::UnderWay);
        // The ledger and the floor change only by compare-and-swap.
        Need::Write(Box::new(WorkerIdPoolStatus { opened: None, floor_ms: None, ..wanted }))
    }

    pub fn on_written(&mut self, pool: String, has_failed: bool, at: Mono) {
        self.recent.insert(pool, LastWrite::Ended { at, has_failed });
    }
}

fn status_of(object: &WorkerIdPool, planned: &Planned) -> WorkerIdPoolStatus {
    let (status, reason, message) = match &planned.readiness {
        Ok(()) => ("True", "Ready", "pods can get leases"),
        Err(unready) => ("False", unready.reason.name(), unready.message.as_str()),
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
        // A merge patch cannot leave it out again.
        barred: (!planned.bar.workers.is_empty() || stored.barred.is_some()).then(|| planned.bar.workers.to_string()),
        free: count(planned.plan.free),
        waiting: count(planned.plan.waiting.len()),
        lead_ends: planned.lead_end.map(UnixMs::in_words).or(stored.lead_ends),
        layout_ends: stored.layout_ends.or(planned.pool.map(|pool| pool.terms.layout.end().in_words())),
        ..stored
    }
}
