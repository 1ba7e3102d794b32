//! An administrator who creates, edits, deletes and recreates pools at random, with no webhook to say no.

use snowlease_core::id::layout::Layout;
use snowlease_core::lease::model::Lease;
use snowlease_core::lease::record::{Entry, Record};
use snowlease_core::time::UnixMs;

use super::api::POOL_NAMES;
use super::pod::Life;
use super::scenario::{Company, choose_range};
use super::{Event, World};
use crate::START_MS;
use crate::report::{Branch, trace};

impl World<'_> {
    pub(super) fn create_pool(&mut self, index: usize) {
        let is_first_time = self.admin.layouts.is_empty();
        if self.api.objects.pools[index].is_some() || (index > 0 && !self.is_storm()) {
            return;
        }
        let mut pool = self.pool;
        if !is_first_time && self.is_storm() && self.scenario.company != Company::None {
            let settings = self.scenario.other_settings(self.dice);
            let Ok(other) = settings.check(UnixMs(START_MS)) else {
                return self.queue.after(1, Event::CreatePool(index));
            };
            pool = other;
            if index == 0 {
                (self.scenario.settings, self.pool) = (settings, other);
            }
            for _ in 0..self.dice.between(1, 2) {
                self.queue.after(self.dice.span(1_000), Event::CreatePod(index));
            }
        }
        trace!(self, "the pool {} is created: {pool:?}", POOL_NAMES[index]);
        self.report.reach_if(Branch::PoolMadeAgain, index == 0 && !is_first_time);
        self.admin.layouts.push(pool.terms.layout);
        self.admin.max_window_ms = self.admin.max_window_ms.max(pool.terms.max_window_ms);
        self.api.create_pool(index, pool, UnixMs(self.now() - self.now() % 1_000));
    }

    pub(super) fn rearrange_pools(&mut self) {
        let index = self.dice.of([0, 0, 1, 1, 2]);
        let Some(object) = &self.api.objects.pools[index] else { return self.create_pool(index) };
        if self.dice.one_in(3) {
            return self.delete_pool(index);
        }
        if index == 0 {
            self.edit_pool();
        } else {
            let mut settings = self.scenario.settings.clone();
            choose_range(&mut settings, self.dice);
            let Ok(range) = settings.check(UnixMs(START_MS)) else { return };
            let mut pool = object.described.pool;
            (pool.first_worker, pool.last_worker) = (range.first_worker, range.last_worker);
            trace!(self, "the pool {} is edited: {}", POOL_NAMES[index], pool.workers());
            self.api.edit_pool(index, |object| object.described.pool = pool);
        }
        if self.dice.one_in(2) {
            self.create_pod(index);
        }
    }

    /// An edit that makes the pool impossible changes nothing.
    pub(super) fn edit_pool(&mut self) {
        self.scenario.edit_pool(self.dice);
        if let Ok(pool) = self.scenario.pool() {
            trace!(self, "{pool:?}");
            self.pool = pool;
            self.admin.has_meddled = true;
            self.api.edit_pool(0, |object| object.described.pool = pool);
        }
    }

    /// With or without its leases and its pods. It may come back at once, or under another name.
    pub(super) fn delete_pool(&mut self, index: usize) {
        // With the record, the pool and its leases all gone, nothing could remember.
        if self.api.objects.pools[index].is_none() || self.admin.has_lost_record {
            return;
        }
        trace!(self, "the pool {} is deleted", POOL_NAMES[index]);
        self.api.delete_pool(index);
        (self.admin.has_deleted_pool, self.admin.has_meddled) = (true, true);
        if self.dice.one_in(2) {
            let workers: Vec<_> = self.api.leases_of(index).map(|lease| lease.worker).collect();
            workers.into_iter().for_each(|worker| self.api.delete_lease((index, worker)));
        }
        if self.scenario.company != Company::None && self.dice.one_in(2) {
            self.delete_pods_of(index);
        }
        let successor = if self.scenario.company == Company::None { 0 } else { self.dice.of([index, 1, 2]) };
        let ms = self.dice.span(self.scenario.scale_ms / 2);
        let back = self.disturb_for(ms);
        self.queue.at(back, Event::CreatePool(successor));
    }

    fn delete_pods_of(&mut self, pool: usize) {
        for pod in self.pods_in(Life::Running) {
            if self.pods[pod].pool == pool {
                self.pods[pod].is_replaced = false;
                self.delete_pod(pod);
            }
        }
    }

    /// A pool that was made again with another layout says that it waits for these pods to go.
    pub(super) fn delete_pods_of_old_layouts(&mut self) {
        for pod in self.pods_in(Life::Running) {
            let is_old = |lease: &Lease| lease.spec.terms.is_some_and(|terms| terms.layout != self.pool.terms.layout);
            if self.api.leases_of(0).any(|lease| lease.is_held_by(&self.pods[pod].holder.uid) && is_old(lease)) {
                self.remove_pod(pod);
            }
        }
    }

    /// Leaves the first pool alone in the cluster.
    pub(super) fn tidy_pools(&mut self) {
        for index in 1..POOL_NAMES.len() {
            self.api.delete_pool(index);
            self.delete_pods_of(index);
        }
        self.create_pool(0);
        self.api.edit_pool(0, |pool| pool.is_broken = false);
    }

    /// Whether a pool has had other fields than the first now has. Its IDs may then never lie past those.
    pub(super) fn may_be_barred_for_good(&self) -> bool {
        self.admin.layouts.iter().any(|layout: &Layout| !layout.has_fields_of(&self.pool.terms.layout))
    }
}

/// The record on one line.
pub fn describe(record: &Record) -> String {
    let describe_entry = |entry: &Entry| {
        let closed: Vec<_> =
            entry.closed.iter().map(|it| format!("{} at {}", it.worker_ids, it.until.0 - START_MS)).collect();
        let name = format!("{} (lead {})", entry.key.name, entry.lead_ms);
        format!("{name}: opened [{}], leaving [{}], closed {closed:?}", entry.opened, entry.leaving)
    };
    record.entries.iter().map(describe_entry).collect::<Vec<_>>().join("; ")
}
