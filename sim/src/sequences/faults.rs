//! The storm.

use snowlease_core::sequence::store::StoreFault;
use snowlease_core::sequence::stored::StoreKind;

use super::World;
use super::scenario::Hazard;
use crate::report::trace;

impl World<'_> {
    pub(super) fn strike(&mut self) {
        let (now, pod) = (self.now(), self.any_pod());
        match self.dice.between(0, 15) {
            0 => self.kill(self.pods[pod].process),
            1 | 2 => self.terminate(pod),
            3 => {
                let upset = self.pods[pod].machine.upset_clocks(now, self.dice);
                trace!(self, "FAULT pod {pod}'s clocks {upset}");
                self.wake(self.pods[pod].process);
            }
            4 => self.let_callers_leave(pod),
            5 => {
                let fault = self.dice.of([StoreFault::Unreachable, StoreFault::Busy, StoreFault::Unfit]);
                trace!(self, "FAULT the store is {fault:?}");
                self.stores.fault = Some((fault, now..now + self.dice.span(self.scenario.storm_ms / 2)));
            }
            6 if !self.scenario.has_sound_cluster => {
                trace!(self, "FAULT the API server is down");
                self.cluster.down_until = now + self.dice.span(self.scenario.storm_ms / 2);
            }
            6 | 7 => self.make_any_edit(),
            _ => self.strike_with_the_hazard(),
        }
    }

    fn strike_with_the_hazard(&mut self) {
        let server = self.stores.any_server(self.dice);
        let kind = self.cluster.sequence.spec.store_kind();
        match self.scenario.hazard {
            Hazard::OtherWriters if self.dice.one_in(4) => self.stores.restart(server),
            Hazard::OtherWriters => self.write_as_another(server),
            // Redis may forget even then, as it stops until it has a floor.
            Hazard::LostCounter if kind != StoreKind::Redis || self.dice.one_in(2) => self.lose_counter(),
            _ if self.dice.one_in(3) => self.stores.back_up(server),
            Hazard::Dumps => {
                trace!(self, "FAULT a dump is loaded into the running server");
                self.stores.load_backup(server);
                self.judge.note_dump(self.queue.now());
            }
            Hazard::Forking if self.dice.one_in(2) => {
                trace!(self, "FAULT a second server takes writes");
                self.stores.fork(server);
            }
            Hazard::Forking if self.dice.one_in(2) => self.stores.end_fork(self.dice),
            Hazard::Moving if !self.dice.one_in(3) => self.move_count(),
            _ if self.dice.one_in(4) => self.write_as_another(server),
            _ if kind == StoreKind::Redis && self.scenario.hazard != Hazard::Moving && self.dice.one_in(3) => {
                trace!(self, "FAULT the key is lost");
                self.stores.lose_key(server, self.dice.one_in(2));
            }
            _ => {
                trace!(self, "FAULT the store restarts from its backup");
                self.stores.load_backup(server);
                self.stores.restart(server);
            }
        }
    }

    fn write_as_another(&mut self, server: usize) {
        let spec = &self.cluster.sequence.spec;
        // An old generator that added to a serial's count would run into the next period.
        if spec.serial.is_some() || spec.store_kind() == StoreKind::Cluster {
            return;
        }
        let amount = self.dice.span(30);
        let stood = self.stores.add_for_another(server, amount);
        self.seeds.may_exist = true;
        trace!(self, "another generator takes {amount} from {stood}");
        if self.scenario.hazard == Hazard::OtherWriters {
            self.judge.note_others_values(stood..stood + amount);
        }
    }

    pub(super) fn calm(&mut self) {
        self.scenario.to_cluster.trouble_odds = 0;
        self.scenario.to_store.trouble_odds = 0;
        self.cluster.down_until = 0;
        self.stores.fault = None;
        self.stores.end_fork(self.dice);
        for pod in 0..self.pods.len() {
            self.pods[pod].machine.steady_clocks(self.queue.now(), self.dice.one_in(2));
            self.wake(self.pods[pod].process);
        }
        self.operate_soon();
    }
}
