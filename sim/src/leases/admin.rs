//! What administrators do to the stored objects: lose marks, replace the pool, restore a snapshot, fence.
//!
//! They go to the edge of the promise and no further. Each condition here is one that the runbooks state.

use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::model::beyond_every_window;
use snowlease_core::time::UnixMs;

use super::api::Objects;
use super::pod::Life;
use super::{Event, World};
use crate::START_MS;
use crate::report::{Branch, trace};

const YEAR_MS: i64 = 365 * 24 * 3_600_000;

#[derive(Default)]
pub struct Memory {
    snapshot: Option<Objects>,
    /// The highest fence ever set.
    pub fence: UnixMs,
    /// By this time, every window that no lease records has passed.
    lost_windows_end: i64,
    has_replaced_pool: bool,
    pub has_seen_wild_mark: bool,
}

impl World<'_> {
    /// No window that is out now reaches past this.
    fn horizon(&self) -> i64 {
        (self.now() + self.scenario.skew_ms).max(self.admin.fence.0) + self.pool.terms.max_window_ms + 1_000
    }

    pub(super) fn lose_mark(&mut self, worker: WorkerId, keeps_spec: bool) {
        let Some(lease) = self.api.objects.leases.get(&worker) else { return };
        // A pool that was made again has no record until the operator has seen its leases.
        let is_recorded =
            self.api.ledger().is_some_and(|it| it.opened.contains(worker) && it.fence >= lease.spec.fence);
        if self.admin.has_replaced_pool && lease.status.is_some() && !is_recorded {
            return;
        }
        self.admin.lost_windows_end = self.horizon();
        if keeps_spec {
            self.api.edit_lease(worker, |lease| lease.status = None);
        } else {
            self.api.delete_lease(worker);
        }
    }

    /// An app writes its own lease.
    pub(super) fn write_wild_mark(&mut self, worker: WorkerId) {
        if self.dice.one_in(3) {
            self.admin.has_seen_wild_mark = true;
            self.api.edit_lease(worker, |lease| {
                if let Some(status) = lease.status.as_mut().filter(|_| lease.spec.holder.is_some()) {
                    status.mark = UnixMs(START_MS + YEAR_MS);
                }
            });
        }
    }

    /// The remedy for a wild mark is to delete its lease.
    pub(super) fn delete_wild_leases(&mut self) {
        let leases = self.api.objects.leases.values();
        let wild = leases.filter(|lease| lease.status.as_ref().is_some_and(|it| it.mark.0 >= START_MS + YEAR_MS));
        for worker in wild.map(|lease| lease.worker).collect::<Vec<_>>() {
            self.lose_mark(worker, false);
        }
    }

    /// An edit that makes the pool impossible changes nothing.
    pub(super) fn edit_pool(&mut self) {
        self.scenario.edit_pool(self.dice);
        if let Ok(pool) = self.scenario.pool() {
            trace!(self, "{pool:?}");
            self.pool = pool;
            self.api.edit_pool(|object| object.pool = pool);
        }
    }

    /// With its leases kept the pool can come back at once. Without them it must wait until their windows have passed.
    pub(super) fn replace_pool(&mut self) {
        if self.api.objects.pool.is_none() || !self.dice.one_in(2) {
            return;
        }
        self.api.delete_pool();
        (self.admin.snapshot, self.admin.has_replaced_pool) = (None, true);
        if self.dice.one_in(2) {
            self.api.objects.leases.clone().into_keys().for_each(|worker| self.api.delete_lease(worker));
            self.admin.lost_windows_end = self.horizon();
        }
        let back = self.disturb_for((self.admin.lost_windows_end - self.now()).max(1));
        self.queue.at(back, Event::CreatePool);
    }

    pub(super) fn create_pool_again(&mut self) {
        self.report.reach(Branch::PoolMadeAgain);
        self.api.create_pool(self.pool);
    }

    pub(super) fn snapshot_or_restore(&mut self) {
        if self.api.objects.pool.is_none() {
            return;
        }
        let Some(snapshot) = self.admin.snapshot.take() else {
            trace!(self, "a snapshot is taken");
            self.admin.snapshot = Some(self.api.objects.clone());
            return;
        };
        trace!(self, "the snapshot is restored");
        self.check_whois();
        self.outage();
        self.api.restore(&snapshot, self.dice.one_in(2));
        self.api.edit_pool(|object| object.pool = self.pool);
        self.admin.snapshot = Some(snapshot);
        // Windows may be out above a fence that the snapshot does not know, so the fence must be told of it.
        let lost_fence = self.admin.fence;
        let is_lost = self.api.ledger().is_some_and(|ledger| ledger.fence < lost_fence);
        self.report.reach(if is_lost { Branch::RestoredPastFence } else { Branch::Restored });
        let fence = self.fence_pool(lost_fence);
        self.api.objects.leases.clone().into_keys().for_each(|worker| self.fence_lease(worker, fence));
        self.admin.lost_windows_end = self.admin.fence.0;
        self.check_whois();
        for pod in 0..self.pods.len() {
            match (self.pods[pod].life, self.api.has_pod(&self.pods[pod].holder.uid)) {
                (Life::Running | Life::Terminating, false) => self.make_zombie(pod),
                (Life::Zombie | Life::Gone, true) => {
                    self.pods[pod].life = Life::Running;
                    self.start_soon(pod);
                }
                _ => {}
            }
        }
    }

    /// As when taking over another cluster's range: nothing was lost, and the leases get the fence one by one.
    pub(super) fn fence_while_serving(&mut self) {
        if self.api.objects.pool.is_none() || !self.dice.one_in(2) {
            return;
        }
        let fence = self.fence_pool(UnixMs::default());
        for &worker in self.api.objects.leases.keys() {
            self.queue.after(self.dice.span(2_000), Event::FenceLease(worker, fence));
        }
        self.disturb_for(2_000);
    }

    fn fence_pool(&mut self, at_least: UnixMs) -> UnixMs {
        let old_fence = self.api.ledger().map(|ledger| ledger.fence).unwrap_or_default();
        let fence = beyond_every_window(self.date(), old_fence.max(at_least), self.pool.terms.max_window_ms);
        self.api.edit_pool(|pool| pool.ledger.fence = fence);
        self.admin.fence = self.admin.fence.max(fence);
        fence
    }

    pub(super) fn fence_lease(&mut self, worker: WorkerId, fence: UnixMs) {
        if self.api.ledger().is_some_and(|ledger| ledger.fence >= fence) {
            self.api.edit_lease(worker, |lease| lease.spec.fence = lease.spec.fence.max(fence));
        }
    }
}
