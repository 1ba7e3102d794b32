//! What administrators do to the stored objects: lose marks or the record, restore a snapshot, fence.
//!
//! They go to the edge of the promise and no further. Each condition here is one that the runbooks state.

use snowlease_core::id::layout::Layout;
use snowlease_core::lease::fence::{Bounds, new_floor};
use snowlease_core::lease::model::Lease;
use snowlease_core::time::UnixMs;

use super::api::{LeaseKey, Objects, POOL_NAMES};
use super::pod::Life;
use super::scenario::Company;
use super::{Event, World};
use crate::START_MS;
use crate::report::{Branch, trace};

const YEAR_MS: i64 = 365 * 24 * 3_600_000;

#[derive(Default)]
pub struct Memory {
    snapshot: Option<Objects>,
    /// The highest fence ever set.
    pub fence: UnixMs,
    /// Of every pool so far, and the longest `maxWindow` among them.
    pub layouts: Vec<Layout>,
    pub max_window_ms: i64,
    pub has_deleted_pool: bool,
    pub has_lost_record: bool,
    pub has_seen_wild_mark: bool,
    /// Whether something was done after which leases may not tell who left them cooling.
    pub has_meddled: bool,
}

impl World<'_> {
    pub(super) fn lose_mark(&mut self, key: LeaseKey, keeps_spec: bool) {
        self.admin.has_meddled = true;
        if keeps_spec {
            self.api.edit_lease(key, |lease| lease.status = None);
        } else {
            self.api.delete_lease(key);
        }
    }

    /// Pools and leases that exist tell the operator again what it needs. Those that were deleted cannot.
    pub(super) fn lose_record(&mut self) {
        if self.scenario.company == Company::None && !self.admin.has_deleted_pool {
            self.report.reach(Branch::RecordLost);
            self.admin.has_lost_record = true;
            self.api.delete_record();
        }
    }

    /// An app writes its own lease.
    pub(super) fn write_wild_mark(&mut self, key: LeaseKey) {
        if self.dice.one_in(3) {
            self.admin.has_seen_wild_mark = true;
            self.api.edit_lease(key, |lease| {
                if let Some(status) = lease.status.as_mut().filter(|_| lease.spec.holder.is_some()) {
                    status.mark = UnixMs(START_MS + YEAR_MS);
                }
            });
        }
    }

    /// The remedy for a wild mark is to delete its lease.
    pub(super) fn delete_wild_leases(&mut self) {
        let leases = self.api.objects.leases.iter();
        let wild = leases.filter(|(_, lease)| lease.status.as_ref().is_some_and(|it| it.mark.0 >= START_MS + YEAR_MS));
        for key in wild.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.lose_mark(key, false);
        }
    }

    pub(super) fn snapshot_or_restore(&mut self) {
        // A fence goes by time, so it cannot cover a pool with a longer lead that the snapshot does not know.
        if self.api.objects.pools[0].is_none() || self.scenario.company > Company::SameLayout {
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
        let restored = self.api.objects.pools[0].as_ref().map(|object| object.described.pool.terms.max_window_ms);
        if restored == Some(self.pool.terms.max_window_ms) {
            self.api.edit_pool(0, |object| object.described.pool = self.pool);
        } else {
            self.api.create_pool(0, self.pool, UnixMs(self.now()));
        }
        self.admin.has_meddled = true;
        self.admin.snapshot = Some(snapshot);
        // Windows may be out above a fence that the snapshot does not know, so the fence must be told of it.
        let lost_fence = self.admin.fence;
        let is_lost = self.api.ledger(0).is_some_and(|ledger| ledger.fence < lost_fence);
        self.report.reach(if is_lost { Branch::RestoredPastFence } else { Branch::Restored });
        let fence = self.fence_pools(lost_fence);
        self.api.objects.leases.clone().into_keys().for_each(|key| self.fence_lease(key, fence));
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
        if !self.dice.one_in(2) {
            return;
        }
        let fence = self.fence_pools(UnixMs::default());
        for &key in self.api.objects.leases.keys() {
            self.queue.after(self.dice.span(2_000), Event::FenceLease(key, fence));
        }
        self.disturb_for(2_000);
    }

    /// The record first, and then every pool.
    fn fence_pools(&mut self, at_least: UnixMs) -> UnixMs {
        let (date, mut record) = (self.date(), self.api.record());
        let pools = self.api.objects.pools.iter().flatten().map(|pool| &pool.described);
        let bounds = pools.map(|it| Bounds { floor: it.ledger.fence, max_window_ms: it.pool.terms.max_window_ms });
        let leases: Vec<Lease> = self.api.objects.leases.values().map(|lease| Lease::clone(lease)).collect();
        // The administrator knows what a snapshot may not: the earlier fence, and the longest window of any pool.
        let allowance = Bounds { floor: at_least, max_window_ms: self.admin.max_window_ms };
        let Ok(fence) = new_floor(date, bounds.fold(Bounds::of_record(&record), Bounds::with), &leases, allowance)
        else {
            self.stall("a fence is refused".into());
            return at_least;
        };
        record.raise_fence(None, fence);
        _ = self.api.write_record(&record);
        (0..POOL_NAMES.len()).for_each(|pool| self.api.edit_pool(pool, |pool| pool.described.ledger.fence = fence));
        self.admin.fence = self.admin.fence.max(fence);
        fence
    }

    pub(super) fn fence_lease(&mut self, key: LeaseKey, fence: UnixMs) {
        if self.api.ledger(key.0).is_some_and(|ledger| ledger.fence >= fence) {
            self.api.edit_lease(key, |lease| lease.spec.fence = lease.spec.fence.max(fence));
        }
    }
}
