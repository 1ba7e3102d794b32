//! Once the faults stop, every pod must serve again, and every unused worker ID must return.
//!
//! A pod may wait only while every worker ID is held or cooling, when it has used a whole `maxWindow` of IDs ahead of
//! time, where the pool asks for errors after a rollback, or for a bounded while after other pools had its worker IDs.
//! A fence is no excuse: pods serve from it.

use snowlease_core::id::generator::{Refusal, Request};
use snowlease_core::id::terms::OnClockRollback;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::allocator::MOST_LEFT_COOLING;
use snowlease_core::lease::keeper::Standing;
use snowlease_core::lease::model::{Lease, Phase, SKEW_MARGIN_MS};
use snowlease_core::time::Mono;

use super::api::POOL_NAMES;
use super::pod::Life;
use super::scenario::{Company, MOST_LEAD_IN_HALF_WINDOWS};
use super::{Event, World, describe};
use crate::report::{Broken, trace};

/// Covers the longest backoff, a holder's recheck and a clock that was believed a little too long.
const PATIENCE_MS: i64 = 90_000;

#[derive(Clone, Copy)]
pub enum Stage {
    Storm,
    Recovering {
        /// The last time at which some pod did not serve.
        last_gap: i64,
        /// The last time at which a pod had a good reason for that.
        last_excuse: i64,
        /// How long all must serve with no gap.
        steady_ms: i64,
    },
    /// The pods have been deleted.
    Returning {
        since: i64,
    },
    Over,
}

impl World<'_> {
    pub(super) fn probe(&mut self) {
        let pace_ms = match self.stage {
            Stage::Storm => self.calm(),
            Stage::Recovering { last_gap, last_excuse, steady_ms } => {
                self.await_service(last_gap, last_excuse, steady_ms)
            }
            Stage::Returning { since } => self.await_return(since),
            Stage::Over => return,
        };
        self.queue.after(pace_ms, Event::Probe);
    }

    pub(super) fn stall(&mut self, detail: String) {
        self.report.violate(Broken::Stall, detail);
        self.stage = Stage::Over;
    }

    fn calm(&mut self) -> i64 {
        trace!(self, "THE FAULTS STOP");
        let now = self.now();
        let steady_ms = self.pool.terms.window_ms * self.dice.of([1, 1, 1, 5]) / 4;
        self.stage = Stage::Recovering { last_gap: now, last_excuse: now, steady_ms };
        // Pods that believed the faster API server have used timestamps that the clock must first reach.
        self.disturb_for(self.scenario.skew_ms.max(self.scenario.network.timeout_ms));
        let scenario = &mut self.scenario;
        (scenario.hazard_odds, scenario.disk_odds, scenario.network.trouble_odds) = (0, 0, 0);
        // A wall clock may stay wrong for good, unless the pool has asked for errors in that case.
        let sets_walls = self.pool.terms.on_clock_rollback == OnClockRollback::Refuse || self.dice.one_in(2);
        self.pods.iter_mut().for_each(|pod| pod.machine.steady_clocks(now, sets_walls));
        self.operators.iter_mut().for_each(|operator| operator.machine.steady_clocks(now, sets_walls));
        self.tidy_pools();
        self.check_whois();

        let mut kept: Vec<usize> = Vec::new();
        for pod in self.pods_in(Life::Running) {
            let neighbours =
                kept.iter().filter(|&&it| self.pods[it].holder.namespace == self.pods[pod].holder.namespace);
            if kept.len() < self.pool.capacity()
                && self.pool.max_per_namespace.is_none_or(|cap| neighbours.count() < cap)
            {
                kept.push(pod);
            } else {
                self.remove_pod(pod);
            }
        }
        1
    }

    /// By this time every mark that the storm can have caused has passed.
    fn cooled_by(&self, since: i64) -> i64 {
        // A worker ID that changes hands may cool once more, and must wait out the difference in leads.
        let (coolings, lead_ms) = match self.scenario.company {
            Company::None if !self.admin.has_deleted_pool => (2, 0),
            _ => (3, MOST_LEAD_IN_HALF_WINDOWS * self.scenario.scale_ms / 2),
        };
        since.max(self.admin.fence.0) + coolings * (self.admin.max_window_ms + SKEW_MARGIN_MS) + lead_ms + PATIENCE_MS
    }

    fn await_service(&mut self, mut last_gap: i64, mut last_excuse: i64, steady_ms: i64) -> i64 {
        self.delete_wild_leases();
        self.delete_pods_of_old_layouts();
        let (now, tick_ms) = (self.now(), self.pool.terms.layout.tick_ms());
        let idle: Vec<usize> = self.pods_in(Life::Running).into_iter().filter(|&pod| !self.serves(pod)).collect();
        if let Some(&pod) = idle.first() {
            last_gap = now;
            if now < self.cooled_by(self.quiet_at) && idle.iter().all(|&pod| self.must_wait(pod)) {
                last_excuse = now;
            }
            // A machine that was paused with its clocks learns of it only at its next renewal.
            let renewal_ms = self.pool.terms.max_window_ms.min(2 * self.scenario.scale_ms) / 4;
            if now > last_excuse.max(self.quiet_at) + PATIENCE_MS + renewal_ms + 2 * tick_ms {
                if self.may_be_barred_for_good() {
                    self.stage = Stage::Over;
                } else {
                    self.stall(format!("pod {pod} does not serve"));
                }
                return 1;
            }
        }
        self.stage = Stage::Recovering { last_gap, last_excuse, steady_ms };
        if now >= last_gap + steady_ms {
            trace!(self, "EVERY POD SERVES");
            self.stage = Stage::Returning { since: now };
            self.check_whois();
            self.pods_in(Life::Zombie).into_iter().for_each(|pod| self.remove_pod(pod));
            for pod in self.pods_in(Life::Running) {
                if self.dice.one_in(2) { self.delete_pod(pod) } else { self.remove_pod(pod) }
            }
        }
        (self.pool.terms.window_ms / 4).min(PATIENCE_MS / 3).max(tick_ms)
    }

    /// Whether the pod holds exactly one lease, has a live window of it, and answers.
    fn serves(&mut self, pod: usize) -> bool {
        let answer = self.take(pod, Request::plain(1));
        let held = || self.api.leases_of(0).filter(|lease| lease.is_held_by(&self.pods[pod].holder.uid));
        let window = self.pods[pod].sidecar.as_ref().and_then(|sidecar| sidecar.issuer.window());
        let is_live = window.is_some_and(|window| {
            let is_its = |lease: &Lease| lease.worker == window.worker && lease.spec.fence <= window.start;
            window.end.0 > self.now() && window.terms == self.pool.terms && held().any(|lease| is_its(lease))
        });
        let serves = match answer {
            Some(Ok(_) | Err(Refusal::Wait { .. })) => is_live && held().count() == 1,
            Some(Err(Refusal::LayoutRunOut { .. })) => true,
            _ => false,
        };
        // A pool whose layout has run out takes no new holders.
        serves || self.pool.terms.layout.end().0 <= self.now()
    }

    fn must_wait(&self, pod: usize) -> bool {
        let (objects, holder) = (&self.api.objects, &self.pods[pod].holder);
        let passed = self.now().max(self.api.ledger(0).map_or(0, |ledger| ledger.fence.0));
        let is_ahead = |lease: &Lease| lease.status.as_ref().is_some_and(|status| status.mark.0 > passed);
        let is_taken = |lease: &Lease| match &lease.spec.holder {
            Some(other) => other.uid != holder.uid && self.api.has_pod(&other.uid),
            None => is_ahead(lease),
        };
        let mut workers = (self.pool.first_worker.0..=self.pool.last_worker.0).map(WorkerId);
        // The record is asked only whether some pool has had the worker ID and has let go of it or lost it.
        let has_changed_hands = |worker| {
            objects.record.iter().flat_map(|record| &record.entries).any(|entry| {
                let is_ours = entry.key.name == POOL_NAMES[0] && entry.key.layout == self.pool.terms.layout;
                entry.closed_until(worker).is_some()
                    || entry.leaving.contains(worker)
                    || (!is_ours && entry.opened.contains(worker))
            })
        };
        let is_full = workers.all(|worker| {
            has_changed_hands(worker) || objects.leases.get(&(0, worker)).is_some_and(|lease| is_taken(lease))
        });
        let has_old_leases = self
            .api
            .leases_of(0)
            .any(|lease| lease.spec.terms.is_some_and(|terms| terms.layout != self.pool.terms.layout));
        let is_cooling = |lease: &Lease| lease.spec.holder.is_none() && is_ahead(lease);
        // No mark may pass this, so a pod that has used every tick up to it must wait for the clock.
        let highest = passed + self.pool.terms.max_window_ms - self.pool.terms.layout.tick_ms() - 2_000;
        let issuer = self.pods[pod].sidecar.as_ref().map(|sidecar| &sidecar.issuer);
        let has_used_all = issuer.is_some_and(|issuer| issuer.point().0 > highest);
        // A mark from before the pool was made again with a shorter `maxWindow` must first come within that.
        let has_longer_window = self.admin.max_window_ms > self.pool.terms.max_window_ms
            && self.api.leases_of(0).any(|lease| {
                lease.is_held_by(&holder.uid) && lease.status.as_ref().is_some_and(|status| status.mark.0 > highest)
            });
        let is_catching_up = self.pool.terms.on_clock_rollback == OnClockRollback::Refuse
            && issuer.is_some_and(|issuer| issuer.clock().latest_wall().0 > self.now());
        let has_left = |lease: &Lease| {
            is_cooling(lease) && lease.spec.history.last().is_some_and(|it| it.holder.uid == holder.uid)
        };
        is_full
            || has_old_leases
            || self.api.leases_of(0).filter(|lease| has_left(lease)).count() >= MOST_LEFT_COOLING
            || has_used_all
            || has_longer_window
            || is_catching_up
            || self.pool.max_per_namespace.is_some() && objects.leases.values().any(|lease| is_cooling(lease))
    }

    fn await_return(&mut self, since: i64) -> i64 {
        self.delete_wild_leases();
        let (now, leases) = (self.now(), &self.api.objects.leases);
        let is_free = |lease: &Lease| {
            let status = lease.status.as_ref().filter(|_| lease.spec.holder.is_none());
            status.is_some_and(|status| status.phase == Some(Phase::Free) && status.given_up_by.is_none())
        };
        let opened = self.api.ledger(0).into_iter().flat_map(|ledger| ledger.opened.iter());
        let is_ours = |&worker: &WorkerId| {
            self.pool.has_worker(worker) && self.pool.terms.layout.end().0 > now && !self.may_be_barred_for_good()
        };
        let missing = opened.filter(is_ours).find(|&worker| !leases.contains_key(&(0, worker)));
        // A deleted pool may leave a lease that never got a mark.
        let unreturned = leases
            .iter()
            .find(|((pool, _), lease)| !is_free(lease) && (*pool == 0 || lease.status.is_some()))
            .map(|(_, lease)| lease);
        let last_mark = leases.values().filter_map(|lease| Some(lease.status.as_ref()?.mark.0)).max().unwrap_or(0);
        let since = since.max(self.quiet_at);
        let awaits_handover = missing.is_some()
            && (self.scenario.company != Company::None || self.admin.has_deleted_pool || self.admin.has_meddled);
        let cooled = if awaits_handover { i64::MAX } else { since.max(last_mark) };
        let deadline = cooled.min(self.cooled_by(since)) + PATIENCE_MS;
        match (missing, unreturned) {
            (None, None) => {
                self.check_whois();
                self.stage = Stage::Over;
            }
            _ if now <= deadline => {}
            (Some(worker), _) => self.stall(format!("lease {worker} is never made again")),
            (_, Some(lease)) => self.stall(format!("a worker ID does not return: {}", describe(lease))),
        }
        ((deadline - now) / 2).max(PATIENCE_MS / 2)
    }

    /// A sidecar that has just heard the API server knows the time, and must not plan to sleep through its window's end.
    pub(super) fn check_rest_after_grant(&mut self, pod: usize, until: Mono) {
        let reading = self.pods[pod].machine.read(self.now());
        let Some(issuer) = self.pods[pod].sidecar.as_ref().map(|sidecar| &sidecar.issuer) else { return };
        let left_ms = issuer.window().map_or(0, |window| window.end - { *issuer.clock() }.observe(reading).time);
        let rest_ms = until - reading.mono;
        // A mark from the faster API server is too high for the slower one, and that must be waited out.
        if self.scenario.skew_ms == 0 && issuer.standing() == Standing::Leased && rest_ms > left_ms.max(1_000) {
            self.report
                .violate(Broken::Stall, format!("pod {pod} rests {rest_ms} ms with {left_ms} ms of window left"));
        }
    }
}
