//! A pod's life as the kubelet runs it: its sidecar starts, stops, crashes and restarts around one checkpoint file.
//!
//! A pod's object and its process are separate things. A zombie is a pod that runs on after its object is gone.

use std::rc::Rc;

use snowlease_core::clock::Reading;
use snowlease_core::lease::issuer::{Checkpoint, Issuer};
use snowlease_core::lease::model::Holder;

use super::sidecar::{Reply, Sidecar};
use super::{Ticket, World};
use crate::machine::Machine;
use crate::report::{Branch, trace};

const GRACE_MS: i64 = 2_000;

pub enum Event {
    Start,
    Kill { process: Ticket },
    Vanish,
    Draw { process: Ticket },
    Wake { timer: Ticket },
    Reply { call: Ticket, reply: Reply },
    Hint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Running,
    /// Its object goes when its sidecar has exited.
    Terminating,
    Zombie,
    Gone,
}

pub struct Pod {
    pub holder: Rc<Holder>,
    pub pool: usize,
    /// Whether another takes its place when it goes.
    pub is_replaced: bool,
    pub machine: Machine,
    pub life: Life,
    pub checkpoint: Option<Checkpoint>,
    pub sidecar: Option<Sidecar>,
}

/// What becomes of a save, if the issuer asks for one.
#[derive(Clone, Copy)]
struct Save {
    writes: bool,
    returns: Option<bool>,
}

impl World<'_> {
    pub(super) fn on_pod_event(&mut self, pod: usize, event: Event) {
        let process = self.pods[pod].sidecar.as_ref().map(|sidecar| sidecar.process);
        match event {
            Event::Start => self.start_sidecar(pod),
            Event::Kill { process: meant } if process == Some(meant) => self.exit(pod),
            Event::Draw { process: meant } if process == Some(meant) => self.on_draw_due(pod),
            Event::Vanish if self.pods[pod].life == Life::Zombie => self.remove_pod(pod),
            Event::Wake { timer } => self.on_timer(pod, timer),
            Event::Reply { call, reply } => self.on_sidecar_reply(pod, call, reply),
            Event::Hint => self.wake(pod),
            Event::Kill { .. } | Event::Draw { .. } | Event::Vanish => {}
        }
    }

    pub(super) fn tell_pod(&mut self, pod: usize, ms: i64, event: Event) {
        self.queue.after(ms, super::Event::Pod(pod, event));
    }

    pub(super) fn pods_in(&self, life: Life) -> Vec<usize> {
        (0..self.pods.len()).filter(|&pod| self.pods[pod].life == life).collect()
    }

    /// A pod's UID is its place in the list.
    pub(super) fn create_pod(&mut self, pool: usize) {
        if !self.is_storm() {
            return;
        }
        let pod = self.pods.len();
        let namespace = if self.pool.max_per_namespace.is_some() { self.dice.of(["a", "b"]) } else { "" };
        let holder = Rc::new(Holder { uid: pod.to_string(), namespace: namespace.to_owned(), ..Holder::default() });
        trace!(self, "pod {pod} is created in {}", super::api::POOL_NAMES[pool]);
        self.api.add_pod(pool, holder.clone());
        let mut machine = Machine::new(self.now(), self.dice);
        if self.dice.one_in(10) {
            let upset = machine.upset_clocks(self.now(), self.dice);
            trace!(self, "pod {pod}'s clocks {upset}");
        }
        self.pods.push(Pod {
            holder,
            pool,
            is_replaced: true,
            machine,
            life: Life::Running,
            checkpoint: None,
            sidecar: None,
        });
        self.start_soon(pod);
    }

    pub(super) fn start_soon(&mut self, pod: usize) {
        let ms = self.dice.span(1_000);
        self.tell_pod(pod, ms, Event::Start);
    }

    fn start_sidecar(&mut self, pod: usize) {
        let (process, seed) = (self.ticket(), self.dice.seed());
        let Pod { holder, life: Life::Running | Life::Zombie, checkpoint, sidecar: sidecar @ None, .. } =
            &mut self.pods[pod]
        else {
            return;
        };
        trace!(self, "pod {pod} starts {} checkpoint", if checkpoint.is_some() { "from its" } else { "with no" });
        let issuer = Issuer::new(holder.uid.clone(), checkpoint.clone().unwrap_or_default(), seed);
        *sidecar = Some(Sidecar::new(issuer, process));
        self.check_unused_window(pod);
        self.on_draw_due(pod);
        self.drive(pod);
    }

    /// SIGTERM, and SIGKILL after the grace period.
    pub(super) fn terminate(&mut self, pod: usize) {
        match &self.pods[pod].sidecar {
            None => self.exit(pod),
            Some(sidecar) if sidecar.issuer.is_stopping() => {}
            Some(sidecar) => {
                self.tell_pod(pod, GRACE_MS, Event::Kill { process: sidecar.process });
                self.stop_sidecar(pod);
            }
        }
    }

    pub(super) fn delete_pod(&mut self, pod: usize) {
        self.pods[pod].life = Life::Terminating;
        self.terminate(pod);
    }

    /// The sidecar's process ends, for whatever reason.
    pub(super) fn exit(&mut self, pod: usize) {
        trace!(self, "pod {pod}'s sidecar exits");
        self.pods[pod].sidecar = None;
        match self.pods[pod].life {
            Life::Running | Life::Zombie => self.start_soon(pod),
            Life::Terminating => self.remove_pod(pod),
            Life::Gone => {}
        }
    }

    pub(super) fn lose_checkpoint(&mut self, pod: usize) {
        self.report.reach_if(Branch::RestartedWithoutCheckpoint, self.pods[pod].checkpoint.take().is_some());
        self.checker.forget_order(pod);
    }

    /// Ends the process and the object together, with no release.
    pub(super) fn remove_pod(&mut self, pod: usize) {
        trace!(self, "pod {pod} is gone");
        let gone = &mut self.pods[pod];
        (gone.life, gone.sidecar, gone.checkpoint) = (Life::Gone, None, None);
        self.checker.forget_order(pod);
        self.replace_object(pod);
    }

    pub(super) fn make_zombie(&mut self, pod: usize) {
        self.pods[pod].life = Life::Zombie;
        self.replace_object(pod);
        let ms = self.dice.between(self.scenario.scale_ms, 4 * self.scenario.scale_ms);
        self.tell_pod(pod, ms, Event::Vanish);
    }

    fn replace_object(&mut self, pod: usize) {
        if self.api.has_pod(&self.pods[pod].holder.uid) {
            self.api.remove_pod(&self.pods[pod].holder.uid);
            if self.pods[pod].is_replaced {
                self.queue.after(self.dice.span(1_000), super::Event::CreatePod(self.pods[pod].pool));
            }
        }
    }

    /// Calls a method of the issuer that may save. `None` if there is no process, or if it crashed in the save.
    pub(super) fn with_disk<T>(
        &mut self,
        pod: usize,
        method: impl FnOnce(&mut Issuer, Reading, &mut dyn FnMut(&Checkpoint) -> bool) -> T,
    ) -> Option<T> {
        let save = if self.dice.one_in(self.scenario.disk_odds) {
            Save { writes: self.dice.one_in(2), returns: self.dice.of([Some(false), None]) }
        } else {
            Save { writes: true, returns: Some(true) }
        };
        let Pod { machine, checkpoint, sidecar, .. } = &mut self.pods[pod];
        let mut crashed = false;
        let result = method(&mut sidecar.as_mut()?.issuer, machine.read(self.queue.now()), &mut |new| {
            if save.writes {
                *checkpoint = Some(new.clone());
            }
            crashed = save.returns.is_none();
            save.returns.unwrap_or(false)
        });
        if crashed {
            self.report.reach(if save.writes { Branch::CrashedAfterSave } else { Branch::CrashedBeforeSave });
            self.exit(pod);
            return None;
        }
        Some(result)
    }
}
