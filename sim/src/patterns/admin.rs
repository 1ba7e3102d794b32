//! What people do to a pattern, and the runbook afterwards.

use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::Sequence;
use snowlease_core::sequence::pattern::Role;
use snowlease_core::sequence::stored::{Mode, SequenceSpec, StopReason};

use super::{Event, World};
use crate::report::{Branch, trace};

/// Each matches every key in use.
const PATTERNS: [&str; 3] = ["*:{yyyyMMddHHmm}", "t*:{yyyyMMddHHmm}", "t*"];

impl World<'_> {
    fn create(&mut self, spec: SequenceSpec) {
        let mode = Some(self.dice.of([Mode::Strict, Mode::Segments]));
        let spec = SequenceSpec { mode, step: Some(2), max_step: Some(2), ..spec };
        trace!(self, "CREATE {spec:?}");
        let uid = self.name();
        self.store_sequence(Sequence { name: uid.clone(), uid, spec, ..Sequence::default() });
        self.operate_soon();
    }

    pub(super) fn create_pattern(&mut self) {
        let pattern = self.dice.of(PATTERNS);
        let retention = pattern.contains('{').then(|| self.dice.of(["1m", "1m", "1h"]).into());
        self.create(SequenceSpec { key_pattern: Some(pattern.into()), retention, ..SequenceSpec::default() });
    }

    fn edit_all(&mut self, change: impl Fn(&mut Sequence)) {
        for (sequence, _) in self.api.sequences.clone().into_values() {
            let mut sequence = (*sequence).clone();
            change(&mut sequence);
            self.store_sequence(sequence);
        }
    }

    fn delete_counters(&mut self, is_meant: impl Fn(Role<'_>) -> bool, all: bool) {
        // A root that no sequence has noted is all that remembers its pattern. To delete it is to forget on purpose.
        let is_noted = |key: &str| self.api.sequences.get(key).is_some_and(|(it, _)| it.noted_counter.is_some());
        let is_forgetting = |key: &str| matches!(Role::of(key), Role::Root(_)) && !is_noted(key);
        let keys = self.api.counters.keys().filter(|key| is_meant(Role::of(key)) && !is_forgetting(key));
        for key in keys.cloned().collect::<Vec<_>>() {
            if all || self.dice.one_in(2) {
                trace!(self, "FAULT the counter {key} is deleted");
                self.api.counters.remove(&key);
            }
        }
    }

    pub(super) fn strike(&mut self) {
        // A sequence that is deleted before the operator has seen its counter's loss takes the last memory with it.
        let is_settled = self.plan(&self.api).is_empty();
        match self.dice.between(0, 13) {
            0 | 1 => self.delete_counters(|role| role == Role::Count, false),
            2 => self.delete_counters(|role| matches!(role, Role::Count | Role::Page(_)), false),
            3 => self.delete_counters(|_| true, self.named.is_multiple_of(2)),
            4 | 5 if is_settled => self.backup = Some(self.api.clone()),
            6 => self.restore_etcd(),
            7 => self.restore_objects(),
            8 if is_settled => {
                self.report.reach(Branch::PatternReplaced);
                self.api.sequences.retain(|key, _| Role::of(key) == Role::Count);
                if self.dice.one_in(2) {
                    self.delete_counters(|role| matches!(role, Role::Count | Role::Page(_)), false);
                }
                self.create_pattern();
            }
            9 | 10 => self.add_or_delete_plain_sequence(is_settled),
            11 => self.edit_all(|sequence| sequence.spec.retention.iter_mut().for_each(|it| *it = "1h".into())),
            12 => self.operators_down_until = self.queue.now() + self.dice.span(10_000),
            _ => self.restart_pods(),
        }
        self.operate_soon();
        self.queue.after(self.dice.span(6_000), Event::Rescue);
    }

    fn add_or_delete_plain_sequence(&mut self, is_settled: bool) {
        let key = self.any_key(3);
        if !self.api.sequences.contains_key(&key) {
            self.report.reach_if(Branch::PlainKeyTookOver, self.api.counters.contains_key(&key));
            self.create(SequenceSpec { key: Some(key), ..SequenceSpec::default() });
        } else if is_settled {
            trace!(self, "DELETE the sequence of {key}");
            self.api.sequences.remove(&key);
        }
    }

    fn restore_etcd(&mut self) {
        let Some(backup) = self.backup.clone() else { return };
        trace!(self, "FAULT etcd is restored, and fenced");
        self.api = backup;
        self.edit_all(|_| {});
        for (key, counter) in self.api.counters.clone() {
            let floor = self.api.sequences.get(&key).and_then(|(sequence, _)| sequence.spec.floor);
            let is_fenced = matches!(Role::of(&key), Role::Count | Role::Root(_));
            let status =
                if is_fenced { Some(counter.stopped(StopReason::Fenced, floor)) } else { counter.status.clone() };
            self.store_counter(Counter { status, ..(*counter).clone() });
        }
    }

    fn restore_objects(&mut self) {
        let Some(backup) = self.backup.clone() else { return };
        trace!(self, "FAULT all objects come back from a backup, with new UIDs");
        self.api = backup;
        let (suffix, keeps_status) = (self.name(), self.dice.one_in(2));
        self.edit_all(|sequence| sequence.uid = format!("{}.{suffix}", sequence.name));
        for counter in self.api.counters.clone().into_values() {
            let (uid, status) = (self.name(), counter.status.clone().filter(|_| keeps_status));
            self.store_counter(Counter { uid, status, ..(*counter).clone() });
        }
    }

    /// Restarts the pods, and gives each sequence a floor above every value of every key.
    pub(super) fn rescue(&mut self) {
        let offers = self.api.patterns(self.key_limit).offers();
        let served = self.api.counters.values().filter(|counter| counter.spec.sequence.is_some());
        let of_counts = served.filter_map(|counter| Some(counter.count()?.least_floor(counter.count()?.stopped?)));
        let of_patterns = offers.iter().filter(|offer| !offer.retired).filter_map(|offer| offer.least_floor);
        let Some(least) = of_counts.chain(of_patterns).max() else { return };
        let floor = least.max(self.highest + 1);
        trace!(self, "RESCUE with the floor {floor}");
        self.restart_pods();
        self.edit_all(|sequence| sequence.spec.floor = sequence.spec.floor.max(Some(floor)));
        self.operate_soon();
    }
}
