//! The sidecar's loop around its [`Issuer`], and the API server's answers to it.
//!
//! One call is outstanding at a time. The watch starts from a read and ends at any failure, and its hints are looked at
//! only while resting.

use std::collections::VecDeque;
use std::rc::Rc;

use snowlease_core::clock::ServerDate;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::issuer::Issuer;
use snowlease_core::lease::keeper::{Purpose, Standing, Step, Write};
use snowlease_core::lease::model::{Failure, Lease, Version};
use snowlease_core::time::{Mono, UnixMs};

use super::api::{Change, Writer};
use super::pod::Event;
use super::{Ticket, World};
use crate::network::Fate;
use crate::report::{Branch, Broken, trace};

pub struct Sidecar {
    pub issuer: Issuer,
    pub process: Ticket,
    pub has_heard: bool,
    /// How many more times its callers ask for all that they can get.
    pub greed: u32,
    doing: Doing,
    watch: Watch,
    /// With the times at which they arrive.
    hints: VecDeque<(i64, Hint)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Doing {
    Resting { timer: Ticket, until: Mono },
    Calling { call: Ticket, sent: Mono },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    Closed,
    Open,
    /// It delivers nothing more, and the sidecar has yet to notice.
    Dead,
}

#[derive(Clone, Copy)]
enum Hint {
    Changed(WorkerId, Option<Version>),
    WatchBroke,
}

pub struct Request {
    pod: usize,
    call: Ticket,
    /// `None` reads.
    write: Option<Write>,
    /// `None` if no reply gets back.
    back_ms: Option<i64>,
}

pub enum Reply {
    Read(Vec<Lease>, UnixMs),
    Written(Rc<Lease>, UnixMs),
    Failed(Failure),
}

impl Sidecar {
    pub fn new(issuer: Issuer, process: Ticket) -> Self {
        let doing = Doing::Resting { timer: process, until: Mono(i64::MIN) };
        Self { issuer, process, has_heard: false, greed: 0, doing, watch: Watch::Closed, hints: VecDeque::new() }
    }

    fn awaits(&self, ticket: Ticket) -> Option<Mono> {
        match self.doing {
            Doing::Calling { call, sent } if call == ticket => Some(sent),
            _ => None,
        }
    }
}

impl World<'_> {
    /// Steps until the sidecar has something to wait for.
    pub(super) fn drive(&mut self, pod: usize) {
        match self.with_disk(pod, |issuer, reading, save| issuer.poll_step(reading, save)) {
            Some(Step::Read) => self.call(pod, None),
            Some(Step::Write(write)) => self.call(pod, Some(write)),
            Some(Step::Rest(until)) => self.rest(pod, until),
            Some(Step::Done) => {
                self.exit(pod);
                self.hazard(pod);
            }
            None => {}
        }
    }

    fn rest(&mut self, pod: usize, until: Mono) {
        let (now, timer) = (self.now(), self.ticket());
        let super::pod::Pod { machine, sidecar: Some(sidecar), .. } = &mut self.pods[pod] else { return };
        self.report
            .reach_if(Branch::SidecarSawWildMark, matches!(sidecar.issuer.standing(), Standing::WildMark { .. }));
        if self.api.restores == 0 && sidecar.issuer.suspected_restore(machine.read(now).mono).is_some() {
            self.report.violate(Broken::Alarm, format!("pod {pod} suspects a restore"));
        }
        let hint = sidecar.hints.pop_front_if(|(arrives, _)| *arrives <= now);
        if !matches!(sidecar.doing, Doing::Resting { until: set, .. } if set == until) {
            sidecar.doing = Doing::Resting { timer, until };
            self.queue.after(machine.ms_until(until, now), super::Event::Pod(pod, Event::Wake { timer }));
        }
        match hint {
            Some((_, Hint::Changed(worker, version))) => sidecar.issuer.handle_change(worker, version),
            Some((_, Hint::WatchBroke)) => {
                sidecar.watch = Watch::Closed;
                sidecar.issuer.handle_failure(Failure::Unknown, machine.read(now));
            }
            None => return,
        }
        self.drive(pod);
    }

    pub(super) fn on_timer(&mut self, pod: usize, fired: Ticket) {
        if let Some(Sidecar { doing: Doing::Resting { timer, until }, .. }) = &mut self.pods[pod].sidecar
            && *timer == fired
        {
            *until = Mono(i64::MIN);
            self.drive(pod);
        }
    }

    pub(super) fn wake(&mut self, pod: usize) {
        if let Some(Sidecar { doing: Doing::Resting { .. }, .. }) = self.pods[pod].sidecar {
            self.drive(pod);
        }
    }

    pub(super) fn stop_sidecar(&mut self, pod: usize) {
        if let Some(sidecar) = &mut self.pods[pod].sidecar {
            self.report.reach_if(Branch::ReplyDroppedOnStop, matches!(sidecar.doing, Doing::Calling { .. }));
            sidecar.issuer.stop();
            self.drive(pod);
        }
    }

    fn call(&mut self, pod: usize, write: Option<Write>) {
        let (now, call) = (self.now(), self.ticket());
        let super::pod::Pod { machine, sidecar: Some(sidecar), .. } = &mut self.pods[pod] else { return };
        sidecar.doing = Doing::Calling { call, sent: machine.read(now).mono };
        let (purpose, network) = (write.as_ref().map(|write| write.purpose), self.scenario.network);
        if let Some(write) = &write {
            let is_new = sidecar.issuer.window().is_none_or(|window| window.worker != write.worker);
            self.report.reach_if(Branch::AdoptedUnansweredOpen, write.purpose == Purpose::Renew && is_new);
            if write.purpose == Purpose::GiveUp {
                let has_another = sidecar.issuer.standing() == Standing::Leased;
                self.report.reach(if has_another { Branch::GaveUpSecondLease } else { Branch::GaveUpOnlyLease });
            }
        }
        let is_cut_off = now < machine.cut_off_until;
        // A release is the one write that lowers a mark, so it gets more than its share of trouble.
        let fate =
            if purpose == Some(Purpose::Release) && network.trouble_odds > 0 && !is_cut_off && self.dice.one_in(2) {
                network.trouble(self.dice)
            } else {
                network.fate(is_cut_off, self.dice)
            };
        trace!(self, "pod {pod} sends {}: {fate:?}", purpose.map_or("Read".to_owned(), |it| format!("{it:?}")));
        let (arrives_ms, back_ms) = match fate {
            Fate::Answered { there_ms, back_ms } => (Some(there_ms), Some(back_ms)),
            Fate::Unanswered { arrives_ms, fails_ms } => {
                self.tell_pod(pod, fails_ms, Event::Reply { call, reply: Reply::Failed(Failure::Unknown) });
                (arrives_ms.filter(|_| write.is_some()), None)
            }
        };
        if let Some(ms) = arrives_ms {
            self.queue.after(ms, super::Event::PodRequest(Box::new(Request { pod, call, write, back_ms })));
        }
    }

    pub(super) fn serve_pod(&mut self, request: Request) {
        let Request { pod, call, write, back_ms } = request;
        let (date, holder, pool) = (self.date(), self.pods[pod].holder.clone(), self.pods[pod].pool);
        let is_awaited = self.pods[pod].sidecar.as_ref().is_some_and(|sidecar| sidecar.awaits(call).is_some());
        let reply = match &write {
            _ if self.now() < self.api_down_until => Reply::Failed(Failure::Unknown),
            None => {
                if let Some(Sidecar { watch: watch @ Watch::Closed, .. }) = &mut self.pods[pod].sidecar
                    && is_awaited
                {
                    *watch = Watch::Open;
                }
                let held = self.api.leases_of(pool).filter(|lease| lease.is_held_by(&holder.uid));
                Reply::Read(held.map(|lease| Lease::clone(lease)).collect(), date)
            }
            Some(write) => {
                let before = self.api.objects.leases.get(&(pool, write.worker)).cloned();
                match self.api.write_status(
                    (pool, write.worker),
                    write.version,
                    &write.status,
                    Writer::Pod(&holder.uid),
                ) {
                    Ok(lease) => {
                        trace!(self, "pod {pod}'s {:?} lands", write.purpose);
                        self.count_landing(write, before.as_deref(), is_awaited);
                        Reply::Written(lease, date)
                    }
                    Err(rejection) => {
                        self.report.reach_if(Branch::LateWriteRefused, !is_awaited);
                        Reply::Failed(self.failure_of(rejection))
                    }
                }
            }
        };
        let has_landed = matches!(reply, Reply::Written(..));
        if let Some(ms) = back_ms {
            self.tell_pod(pod, ms, Event::Reply { call, reply });
        }
        if has_landed && write.is_some_and(|write| write.purpose == Purpose::Release) {
            self.strand_after_release(pod);
        } else {
            self.hazard(pod);
        }
    }

    fn count_landing(&mut self, write: &Write, before: Option<&Lease>, is_awaited: bool) {
        self.report.reach_if(Branch::WriteLandedLate, !is_awaited);
        match (write.purpose, before.and_then(|lease| lease.status.as_ref())) {
            (Purpose::Open, Some(old)) => {
                self.report.reach_if(Branch::OpenedOverForeignToken, !old.token.is_empty());
                self.report.reach_if(Branch::OpenedBeforeMarkPassed, old.mark.0 > self.queue.now());
            }
            (Purpose::Release, _) => {
                self.report.reach(if is_awaited { Branch::Released } else { Branch::ReleaseLandedLate });
            }
            _ => {}
        }
    }

    pub(super) fn on_sidecar_reply(&mut self, pod: usize, call: Ticket, reply: Reply) {
        let reading = self.pods[pod].machine.read(self.now());
        let Some(sidecar) = &mut self.pods[pod].sidecar else { return };
        let Some(sent) = sidecar.awaits(call) else { return };
        let heard = |date| ServerDate { date, sent, received: reading.mono };
        sidecar.has_heard |= !matches!(reply, Reply::Failed(_));
        match reply {
            Reply::Failed(failure) => {
                sidecar.issuer.handle_failure(failure, reading);
                (sidecar.watch, sidecar.hints) = (Watch::Closed, VecDeque::new());
            }
            Reply::Read(leases, date) => sidecar.issuer.handle_read(leases, heard(date)),
            Reply::Written(lease, date) => return self.on_written(pod, Rc::unwrap_or_clone(lease), heard(date)),
        }
        self.drive(pod);
    }

    fn on_written(&mut self, pod: usize, lease: Lease, heard: ServerDate) {
        let granted = self.with_disk(pod, |issuer, reading, save| {
            let has_moved = issuer.window().is_some_and(|window| window.worker != lease.worker);
            issuer.handle_written(lease, heard, reading, save).then_some(has_moved)
        });
        self.drive(pod);
        if let Some(has_moved) = granted.flatten() {
            self.report.reach_if(Branch::SwitchedWorker, has_moved);
            self.check_unused_window(pod);
            if let Some(Sidecar { doing: Doing::Resting { until, .. }, .. }) = self.pods[pod].sidecar {
                self.check_rest_after_grant(pod, until);
            }
            if self.is_storm() && self.dice.one_in(2) {
                self.draw(pod);
            }
            self.hazard(pod);
        }
    }

    pub(super) fn tell_sidecars(&mut self, change: &Change) {
        let holder_of = |lease: &Lease| lease.spec.holder.as_ref().and_then(|holder| holder.uid.parse::<usize>().ok());
        let (before, after) = match change {
            Change::Lease { before, after, .. } => (before.as_deref(), Some(&**after)),
            Change::LeaseDeleted { before, .. } => (Some(&**before), None),
            Change::Pools | Change::Record | Change::Pods => return,
        };
        let holder = after.and_then(holder_of);
        if let Some((lease, former)) = before.zip(before.and_then(holder_of)).filter(|(_, pod)| Some(*pod) != holder) {
            self.hint(former, Hint::Changed(lease.worker, None));
        }
        if let Some((lease, pod)) = after.zip(holder) {
            self.hint(pod, Hint::Changed(lease.worker, Some(lease.version)));
        }
    }

    fn hint(&mut self, pod: usize, hint: Hint) {
        let Some(Sidecar { watch: Watch::Open, hints, .. }) = &mut self.pods[pod].sidecar else { return };
        let is_slow = self.dice.one_in(self.scenario.network.trouble_odds);
        let lag_ms = if is_slow { self.dice.span(self.scenario.scale_ms / 2) } else { 1 };
        let arrives = hints.back().map_or(0, |(arrives, _)| *arrives).max(self.queue.now() + lag_ms);
        hints.push_back((arrives, hint));
        self.queue.at(arrives, super::Event::Pod(pod, Event::Hint));
        if is_slow {
            self.disturb_for(lag_ms);
        }
    }

    /// What was on its way is lost, and the sidecar may not notice for some time.
    pub(super) fn break_sidecar_watch(&mut self, pod: usize) {
        let unnoticed_ms = self.dice.span(self.scenario.scale_ms);
        let noticed = self.now() + unnoticed_ms;
        let Some(Sidecar { watch: watch @ Watch::Open, hints, .. }) = &mut self.pods[pod].sidecar else { return };
        (*watch, *hints) = (Watch::Dead, VecDeque::from([(noticed, Hint::WatchBroke)]));
        self.tell_pod(pod, unnoticed_ms, Event::Hint);
        self.disturb_for(unnoticed_ms);
    }
}
