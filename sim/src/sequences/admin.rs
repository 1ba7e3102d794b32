//! What people do to a sequence: edits, deletions, restores, and the runbook afterwards.

use snowlease_core::sequence::ceiling::MOST_IDENTITY_CHANGES;
use snowlease_core::sequence::stored::{SequenceSpec, StopReason, StoreKind};
use snowlease_core::time::UnixMs;

use super::scenario::{Hazard, store_spec};
use super::{Event, World};
use crate::report::{Branch, trace};

impl World<'_> {
    fn edit(&mut self, change: impl FnOnce(&mut SequenceSpec)) {
        change(&mut self.cluster.sequence.spec);
        self.cluster.sequence_version += 1;
        trace!(self, "EDIT {:?}", self.cluster.sequence.spec);
        self.operate_soon();
    }

    /// A floor of at least `least` that is above every earlier one, and of the present period if that is later.
    fn new_floor(&mut self, least: i64) -> Option<i64> {
        let spec = &self.cluster.sequence.spec;
        let least = least.max(self.cluster.count().map_or(0, |count| count.floor).max(spec.floor.unwrap_or(0)) + 1);
        let rules = SequenceSpec { floor: None, ..spec.clone() }.resolve().ok()?;
        let room = rules.room(least, UnixMs(self.now())).ok()?;
        // A serial whose period is full gets its floor in the next.
        let period = |serial: &snowlease_core::sequence::Serial| serial.period_at(UnixMs(self.queue.now()));
        let floor = room.from.max(least);
        rules.serial.as_ref().is_none_or(|serial| Some(floor / serial.capacity()) <= period(serial)).then_some(floor)
    }

    pub(super) fn make_any_edit(&mut self) {
        match self.dice.between(0, 3) {
            0 => {
                let step = self.dice.of([1, 3, 10]);
                self.scenario.largest_step = self.scenario.largest_step.max(step);
                self.edit(|spec| *spec = SequenceSpec { step: Some(step), max_step: Some(step), ..spec.clone() });
            }
            // Given to a stopped count, a floor needs the whole runbook.
            1 if self.scenario.hazard != Hazard::LostCounter => {
                let margin = self.dice.span(20);
                let floor = self.new_floor(self.judge.highest + margin);
                self.edit(|spec| spec.floor = floor.or(spec.floor));
            }
            // The floor has the old width, and may be removed only once it has done its work.
            2 if self.cluster.sequence.spec.serial.is_some() && self.cluster.is_in_step() => {
                self.report.reach(Branch::SerialWidened);
                self.edit(|spec| {
                    spec.floor = None;
                    spec.serial.iter_mut().for_each(|serial| serial.digits = serial.digits.map(|old| (old + 1).min(6)));
                });
            }
            _ => {
                let start = self.dice.of([1, 7]);
                self.edit(|spec| spec.start = Some(start));
            }
        }
    }

    /// To another Secret, which may lead to another server, or with a low floor to another kind of store.
    pub(super) fn move_count(&mut self) {
        let kind = self.dice.of([StoreKind::Cluster, StoreKind::PostgreSQL, StoreKind::Redis]);
        let changes_kind = kind != self.cluster.sequence.spec.store_kind();
        let Some(floor) = self.new_floor(1) else { return };
        let server = self.stores.any_server(self.dice);
        let secret = self.stores.add_secret(server, changes_kind || self.dice.one_in(2));
        let store = store_spec(kind, secret, self.dice);
        self.edit(|spec| {
            spec.store = Some(store);
            spec.floor = if changes_kind { Some(floor) } else { spec.floor };
        });
    }

    pub(super) fn lose_counter(&mut self) {
        // Nothing would remember the count. The manual gives this as the way to start again on purpose.
        if self.cluster.sequence.noted_counter.is_none() {
            return;
        }
        let name = self.cluster.name();
        let cluster = &mut self.cluster;
        match self.dice.between(0, 3) {
            0 => {
                trace!(self, "FAULT the counter is deleted");
                cluster.counter = None;
            }
            1 => {
                trace!(self, "FAULT both objects come back from a backup, with new UIDs");
                cluster.counter.clone_from(&cluster.backup);
                if let Some(counter) = &mut cluster.counter {
                    (counter.uid, counter.version) = (name.clone(), name.clone());
                    counter.status.take_if(|_| self.dice.one_in(2));
                }
                cluster.sequence.uid = name;
                cluster.sequence.shown_counter = None;
                cluster.sequence.shown_count = 0;
                cluster.sequence_version += 1;
            }
            2 if cluster.sequence.spec.store_kind() != StoreKind::PostgreSQL => {
                let Some(mut counter) = cluster.backup.clone() else { return };
                trace!(self, "FAULT etcd is restored, and fenced");
                counter.status = Some(counter.stopped(StopReason::Fenced, cluster.sequence.spec.floor));
                counter.version = name;
                cluster.counter = Some(counter);
            }
            _ => return cluster.backup.clone_from(&cluster.counter),
        }
        self.judge.forget_floor();
        self.operate_soon();
        self.queue.after(self.dice.span(5_000), Event::Rescue);
    }

    /// Restarts the pods of a stopped sequence, and gives it a floor above every value that they issued.
    pub(super) fn rescue(&mut self) {
        let Some(count) = self.cluster.count() else { return self.queue.after(500, Event::Rescue) };
        let is_unsteady = count.identity_changes.is_some_and(|changes| changes.count >= MOST_IDENTITY_CHANGES);
        let least = match count.stopped {
            Some(stop) => count.least_floor(stop),
            None if is_unsteady => 1,
            None => return,
        };
        let Some(floor) = self.new_floor(least.max(self.judge.highest + 1)) else {
            return self.queue.after(5_000, Event::Rescue);
        };
        (0..self.pods.len()).for_each(|pod| self.kill(self.pods[pod].process));
        self.edit(|spec| spec.floor = Some(floor));
    }
}
