//! What goes wrong during the storm.
//!
//! Faults come at random times, and as *hazards*: right after a step of the process that they hit, where races are.

use super::pod::Life;
use super::scenario::Company;
use super::{Event, World, spoiler};
use crate::report::trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodFault {
    Crash,
    CrashAndLoseCheckpoint,
    /// SIGTERM to the sidecar alone, which then starts again.
    Terminate,
    Delete,
    /// The pod and its process end together, with no release.
    LoseNode,
    /// The object goes, and the process runs on.
    ForceDelete,
    CutOff,
    /// Cut off and force-deleted.
    Strand,
    /// Stranded with its mark lost, before the operators can have noticed much of it.
    Orphan,
    Pause,
    UpsetClocks,
    BreakWatch,
    Greed,
    TurnDishonest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterFault {
    Operator,
    Outage,
    DeleteLease,
    WipeStatus,
    ClearHolder,
    WildMark,
    EditPool,
    BreakOrMendPool,
    Restore,
    Fence,
    ReplacePool,
    DeleteRecord,
}

impl PodFault {
    pub const ALL: [Self; 14] = [
        Self::Crash,
        Self::CrashAndLoseCheckpoint,
        Self::Terminate,
        Self::Delete,
        Self::LoseNode,
        Self::ForceDelete,
        Self::CutOff,
        Self::Strand,
        Self::Orphan,
        Self::Pause,
        Self::UpsetClocks,
        Self::BreakWatch,
        Self::Greed,
        Self::TurnDishonest,
    ];
}

impl ClusterFault {
    /// Those that are listed twice come twice as often.
    pub const ALL: [Self; 14] = [
        Self::Operator,
        Self::Operator,
        Self::Outage,
        Self::DeleteLease,
        Self::DeleteLease,
        Self::WipeStatus,
        Self::ClearHolder,
        Self::WildMark,
        Self::EditPool,
        Self::BreakOrMendPool,
        Self::Restore,
        Self::Fence,
        Self::ReplacePool,
        Self::DeleteRecord,
    ];
}

impl World<'_> {
    pub(super) fn next_fault(&mut self) {
        if !self.is_storm() {
            return;
        }
        self.queue.after(self.dice.between(1, 2 * self.scenario.fault_every_ms), Event::Fault);
        if self.scenario.company != Company::None && self.dice.one_in(2) {
            self.rearrange_pools();
        } else if self.dice.one_in(3) {
            if let Some(fault) = self.dice.among(&self.scenario.cluster_faults) {
                self.strike_cluster(fault);
            }
        } else if let Some(pod) = self.dice.among(&[Life::Running, Life::Zombie].map(|it| self.pods_in(it)).concat()) {
            self.strike_somehow(pod);
        }
    }

    pub(super) fn hazard(&mut self, pod: usize) {
        if self.dice.one_in(self.scenario.hazard_odds) {
            self.strike_somehow(pod);
        }
    }

    /// A lowered mark is dangerous only if its pod lives on out of reach while another takes the lease.
    pub(super) fn strand_after_release(&mut self, pod: usize) {
        if self.scenario.hazard_odds > 0 && self.dice.one_in(2) {
            self.strike(pod, PodFault::Strand);
        }
    }

    pub(super) fn operator_hazard(&mut self, operator: usize) {
        if self.dice.one_in(self.scenario.hazard_odds * 3) {
            self.strike_operator(operator);
        }
    }

    fn strike_somehow(&mut self, pod: usize) {
        if let Some(fault) = self.dice.among(&self.scenario.pod_faults) {
            self.strike(pod, fault);
        }
    }

    pub(super) fn strike(&mut self, pod: usize, fault: PodFault) {
        let (now, life) = (self.now(), self.pods[pod].life);
        if !self.is_storm() || life == Life::Gone || now < self.pods[pod].machine.paused_until {
            return;
        }
        if self.dice.one_in(2) {
            self.draw(pod);
        }
        let ms = self.dice.span(2 * self.scenario.scale_ms);
        trace!(self, "FAULT {fault:?} of pod {pod}");
        match fault {
            // The draw may have been its end.
            _ if self.pods[pod].life == Life::Gone => {}
            PodFault::Crash => self.exit(pod),
            PodFault::CrashAndLoseCheckpoint => {
                self.exit(pod);
                self.lose_checkpoint(pod);
            }
            PodFault::Terminate => self.terminate(pod),
            PodFault::Delete => self.delete_pod(pod),
            PodFault::LoseNode => self.remove_pod(pod),
            PodFault::ForceDelete => self.make_zombie(pod),
            PodFault::CutOff => self.cut_off(pod, ms),
            PodFault::Strand | PodFault::Orphan => {
                self.cut_off(pod, ms + self.scenario.scale_ms);
                self.make_zombie(pod);
                self.make_greedy(pod);
                if fault == PodFault::Orphan {
                    self.lose_mark_of(pod);
                }
            }
            PodFault::Pause => {
                self.disturb_for(ms);
                self.pods[pod].machine.pause(now, ms, self.dice);
            }
            PodFault::UpsetClocks => {
                let upset = self.pods[pod].machine.upset_clocks(now, self.dice);
                trace!(self, "pod {pod}'s clocks {upset}");
            }
            PodFault::BreakWatch => self.break_sidecar_watch(pod),
            PodFault::Greed => self.make_greedy(pod),
            PodFault::TurnDishonest if self.dice.one_in(3) => self.spoil(pod, spoiler::TRIES),
            PodFault::TurnDishonest => {}
        }
    }

    fn cut_off(&mut self, pod: usize, ms: i64) {
        self.pods[pod].machine.cut_off_until = self.disturb_for(ms);
        self.break_sidecar_watch(pod);
    }

    fn lose_mark_of(&mut self, pod: usize) {
        let held = self.api.objects.leases.iter().find(|(_, lease)| lease.is_held_by(&self.pods[pod].holder.uid));
        if let Some(key) = held.map(|(key, _)| *key) {
            (0..self.operators.len()).for_each(|operator| self.strike_operator(operator));
            let keeps_spec = self.dice.one_in(2);
            self.lose_mark(key, keeps_spec);
        }
    }

    fn make_greedy(&mut self, pod: usize) {
        if let Some(sidecar) = &mut self.pods[pod].sidecar {
            sidecar.greed = self.dice.of([0, 5, 15]);
        }
    }

    fn strike_operator(&mut self, operator: usize) {
        if !self.is_storm() {
            return;
        }
        let (now, ms) = (self.now(), self.dice.span(self.scenario.scale_ms));
        let what = match self.dice.between(0, 4) {
            0 => {
                self.kill_operator(operator, ms);
                "is killed".to_owned()
            }
            1 => {
                self.disturb_for(ms);
                self.operators[operator].machine.pause(now, ms, self.dice);
                "is paused".to_owned()
            }
            2 => {
                self.operators[operator].machine.cut_off_until = self.disturb_for(ms);
                self.break_operator_watches(operator);
                "is cut off".to_owned()
            }
            3 => {
                self.break_operator_watches(operator);
                "loses its watches".to_owned()
            }
            _ => format!("sees its clocks {}", self.operators[operator].machine.upset_clocks(now, self.dice)),
        };
        trace!(self, "FAULT operator {operator} {what}");
    }

    /// Nobody reaches the API server for a while.
    pub(super) fn outage(&mut self) {
        let ms = self.dice.span(3 * self.scenario.scale_ms / 2);
        self.api_down_until = self.api_down_until.max(self.disturb_for(ms));
        (0..self.pods.len()).for_each(|pod| self.break_sidecar_watch(pod));
        (0..self.operators.len()).for_each(|operator| self.break_operator_watches(operator));
    }

    fn strike_cluster(&mut self, fault: ClusterFault) {
        trace!(self, "FAULT {fault:?}");
        let key = self.dice.among(&self.api.objects.leases.keys().copied().collect::<Vec<_>>());
        match (fault, key) {
            (ClusterFault::Operator, _) => {
                let spared = self.dice.of([0, 1, 2]);
                (0..self.operators.len()).filter(|&it| it != spared).for_each(|it| self.strike_operator(it));
            }
            (ClusterFault::Outage, _) => self.outage(),
            (ClusterFault::EditPool, _) => self.edit_pool(),
            (ClusterFault::BreakOrMendPool, _) => self.api.edit_pool(0, |pool| pool.is_broken = !pool.is_broken),
            (ClusterFault::Restore, _) => self.snapshot_or_restore(),
            (ClusterFault::Fence, _) => self.fence_while_serving(),
            (ClusterFault::ReplacePool, _) => self.delete_pool(0),
            (ClusterFault::DeleteRecord, _) => self.lose_record(),
            (ClusterFault::DeleteLease, Some(key)) => self.lose_mark(key, false),
            (ClusterFault::WipeStatus, Some(key)) => self.lose_mark(key, true),
            (ClusterFault::ClearHolder, Some(key)) => {
                self.admin.has_meddled = true;
                self.api.edit_lease(key, |lease| lease.spec.holder = None);
            }
            (ClusterFault::WildMark, Some(key)) => self.write_wild_mark(key),
            (_, None) => {}
        }
    }
}
