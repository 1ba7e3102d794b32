//! An operator's rounds around its [`Allocator`], and the API server's answers to it.
//!
//! Its three watches lag independently, and what they bring is applied only between rounds. Where there are two,
//! both act, as if leader election had failed.

use std::collections::VecDeque;
use std::rc::Rc;

use snowlease_core::clock::{IdClock, ServerDate};
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::allocator::{self, Allocator, Call, Reply, Surroundings, Wait};
use snowlease_core::lease::model::{Failure, Holder, Lease, Version};
use snowlease_core::time::{Mono, UnixMs};

use super::api::{Change, PoolObject, Rejection, Writer};
use super::{Ticket, World};
use crate::START_MS;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::network::Fate;
use crate::report::{Branch, trace};

pub enum Event {
    Start,
    List { process: Ticket },
    Round { due: i64 },
    Reply(Box<(Request, Reply)>),
}

pub struct Operator {
    pub machine: Machine,
    /// Watch events arrive in bunches, this far apart.
    lag_ms: i64,
    process: Option<Process>,
}

#[derive(Default)]
struct Process {
    ticket: Ticket,
    allocator: Allocator,
    clock: IdClock,
    pool: Option<Rc<PoolObject>>,
    pool_uid: Version,
    pods: Vec<Rc<Holder>>,
    is_watching: bool,
    /// Of leases, the pool and pods, with the times at which they arrive.
    notices: [VecDeque<(i64, Notice)>; 3],
    next_round: Option<i64>,
    outstanding: usize,
    has_failed: bool,
}

#[derive(Clone)]
enum Notice {
    Lease(Rc<Lease>),
    LeaseDeleted(WorkerId, Version),
    LeasesListed(Vec<Rc<Lease>>),
    Pool(Option<Rc<PoolObject>>),
    Pods(Vec<Rc<Holder>>),
}

#[derive(Clone)]
pub struct Request {
    operator: usize,
    process: Ticket,
    call: Call,
    sent: Mono,
    /// `None` if no reply gets back.
    back_ms: Option<i64>,
}

impl Operator {
    pub fn new(dice: &mut Dice) -> Self {
        let mut machine = Machine::new(START_MS, dice);
        if dice.one_in(3) {
            machine.upset_clocks(START_MS, dice);
        }
        Self { machine, lag_ms: dice.of([10, 300, 1_000, 3_000]), process: None }
    }
}

impl Process {
    fn apply(&mut self, notice: Notice) {
        match notice {
            Notice::Lease(lease) => self.allocator.handle_lease(Rc::unwrap_or_clone(lease)),
            Notice::LeaseDeleted(worker, version) => self.allocator.handle_lease_deleted(worker, version),
            Notice::LeasesListed(leases) => {
                self.allocator.handle_leases_listed(leases.into_iter().map(Rc::unwrap_or_clone).collect());
            }
            Notice::Pods(pods) => self.pods = pods,
            Notice::Pool(pool) => {
                if let Some(pool) = &pool {
                    if std::mem::replace(&mut self.pool_uid, pool.uid) != pool.uid {
                        self.allocator.handle_pool_replaced();
                    }
                    self.allocator.handle_ledger(pool.ledger.clone());
                }
                self.pool = pool;
            }
        }
    }
}

impl World<'_> {
    pub(super) fn on_operator_event(&mut self, operator: usize, event: Event) {
        match (event, &mut self.operators[operator].process) {
            (Event::Start, None) => {
                self.operators[operator].process = Some(Process { ticket: self.ticket(), ..Process::default() });
                self.list(operator);
            }
            (Event::List { process: meant }, Some(process)) if process.ticket == meant => self.list(operator),
            (Event::Round { due }, Some(process)) if process.next_round == Some(due) => {
                process.next_round = None;
                self.round(operator);
            }
            (Event::Reply(outcome), Some(process)) if process.ticket == outcome.0.process => {
                self.on_operator_reply(outcome.0, outcome.1);
            }
            _ => {}
        }
    }

    pub(super) fn kill_operator(&mut self, operator: usize, down_ms: i64) {
        self.operators[operator].process = None;
        let back = self.disturb_for(down_ms);
        self.queue.at(back, super::Event::Operator(operator, Event::Start));
    }

    /// The operator works on from its caches, until it has listed everything again.
    pub(super) fn break_operator_watches(&mut self, operator: usize) {
        let Some(process @ Process { is_watching: true, .. }) = &mut self.operators[operator].process else { return };
        process.is_watching = false;
        process.notices.iter_mut().for_each(VecDeque::clear);
        let (event, ms) = (Event::List { process: process.ticket }, self.dice.span(self.scenario.scale_ms));
        let noticed = self.disturb_for(ms);
        self.queue.at(noticed, super::Event::Operator(operator, event));
    }

    fn list(&mut self, operator: usize) {
        let now = self.now();
        let Operator { machine, process: Some(process), .. } = &mut self.operators[operator] else { return };
        let reachable = machine.cut_off_until.max(self.api_down_until);
        if now < reachable {
            return self.queue.at(reachable, super::Event::Operator(operator, Event::List { process: process.ticket }));
        }
        trace!(self, "operator {operator} lists");
        let objects = &self.api.objects;
        process.is_watching = true;
        let lists = [
            Notice::LeasesListed(objects.leases.values().cloned().collect()),
            Notice::Pool(objects.pool.clone()),
            Notice::Pods(objects.pods.clone()),
        ];
        process.notices = lists.map(|list| VecDeque::from([(now, list)]));
        self.round_by(operator, now);
    }

    pub(super) fn tell_operators(&mut self, change: &Change) {
        let (watch, notice) = match change {
            Change::Lease { after, .. } => (0, Notice::Lease(after.clone())),
            Change::LeaseDeleted { before, version } => (0, Notice::LeaseDeleted(before.worker, *version)),
            Change::Pool => (1, Notice::Pool(self.api.objects.pool.clone())),
            Change::Pods => (2, Notice::Pods(self.api.objects.pods.clone())),
        };
        for operator in 0..self.operators.len() {
            let is_slow = self.dice.one_in(self.scenario.network.trouble_odds * 4);
            let slow_ms = if is_slow { self.dice.span(self.scenario.scale_ms / 2) } else { 0 };
            let sent = if is_slow { self.disturb_for(slow_ms) } else { self.now() };
            let Operator { lag_ms, process: Some(process @ Process { is_watching: true, .. }), .. } =
                &mut self.operators[operator]
            else {
                continue;
            };
            let notices = &mut process.notices[watch];
            let arrives = notices.back().map_or(0, |(arrives, _)| *arrives).max(sent + *lag_ms - sent % *lag_ms);
            notices.push_back((arrives, notice.clone()));
            self.round_by(operator, arrives);
        }
    }

    /// Makes sure of a round at `due` or earlier. One that is under way ends by calling this.
    fn round_by(&mut self, operator: usize, due: i64) {
        if let Some(process) = &mut self.operators[operator].process
            && process.outstanding == 0
            && process.next_round.is_none_or(|next| due < next)
        {
            process.next_round = Some(due);
            self.queue.at(due, super::Event::Operator(operator, Event::Round { due }));
        }
    }

    fn round(&mut self, operator: usize) {
        let now = self.now();
        let Operator { machine, process: Some(process), .. } = &mut self.operators[operator] else { return };
        for watch in 0..process.notices.len() {
            while let Some((_, notice)) = process.notices[watch].pop_front_if(|(arrives, _)| *arrives <= now) {
                process.apply(notice);
            }
        }
        let next_notice = process.notices.iter().filter_map(|notices| Some(notices.front()?.0)).min();
        let time = process.clock.observe(machine.read(now)).time;
        let pods: Vec<&Holder> = process.pods.iter().map(|pod| &**pod).collect();
        let plan = process.pool.as_deref().map_or_else(Default::default, |PoolObject { pool, ready, .. }| {
            let around = Surroundings { pool, ready: *ready, pods: &pods, admits_namespace: &|_| true, now: time };
            process.allocator.poll_plan(&around)
        });
        (process.outstanding, process.has_failed) = (plan.calls.len(), false);

        self.report.reach_if(Branch::OperatorSawWildMark, !plan.wild.is_empty());
        for (_, wait) in &plan.waiting {
            self.report.reach_if(Branch::WaitedForFullPool, matches!(wait, Wait::PoolFull { .. }));
            self.report.reach_if(Branch::WaitedForNamespaceCap, matches!(wait, Wait::NamespaceAtCap { .. }));
            self.report.reach_if(Branch::WaitedForReadyPool, matches!(wait, Wait::PoolNotReady));
        }
        let wake = plan.wake.map(|wake| now + (wake - time).max(1));
        if let Some(due) = next_notice.into_iter().chain(wake).min() {
            self.round_by(operator, due);
        }
        plan.calls.into_iter().for_each(|call| self.send(operator, call));
    }

    fn send(&mut self, operator: usize, call: Call) {
        let now = self.now();
        let Operator { machine, process: Some(process), .. } = &self.operators[operator] else { return };
        let fate = self.scenario.network.fate(now < machine.cut_off_until, self.dice);
        trace!(self, "operator {operator} sends {}: {fate:?}", describe(&call));
        let request = Request { operator, process: process.ticket, call, sent: machine.read(now).mono, back_ms: None };
        match fate {
            Fate::Answered { there_ms, back_ms } => {
                let request = Request { back_ms: Some(back_ms), ..request };
                self.queue.after(there_ms, super::Event::OperatorRequest(Box::new(request)));
            }
            Fate::Unanswered { arrives_ms, fails_ms } => {
                if let Some(ms) = arrives_ms {
                    self.queue.after(ms, super::Event::OperatorRequest(Box::new(request.clone())));
                }
                let failure = Event::Reply(Box::new((request, Reply::Failed(Failure::Unknown))));
                self.queue.after(fails_ms, super::Event::Operator(operator, failure));
            }
        }
    }

    pub(super) fn serve_operator(&mut self, request: Request) {
        let (date, operator) = (self.date(), request.operator);
        let reply = match self.answer(&request.call, date) {
            Ok(reply) => reply,
            Err(rejection) => Reply::Failed(self.failure_of(rejection)),
        };
        self.report
            .reach_if(Branch::OperatorWriteLandedLate, request.back_ms.is_none() && !self.api.changes.is_empty());
        self.count_call(&request.call, &reply, date);
        if let Some(ms) = request.back_ms {
            self.queue.after(ms, super::Event::Operator(operator, Event::Reply(Box::new((request, reply)))));
        }
        self.operator_hazard(operator);
    }

    fn answer(&mut self, call: &Call, date: UnixMs) -> Result<Reply, Rejection> {
        let found = |lease: Rc<Lease>| Reply::Lease(Box::new(Rc::unwrap_or_clone(lease)), date);
        let api = &mut self.api;
        Ok(match call {
            _ if self.queue.now() < self.api_down_until => Reply::Failed(Failure::Unknown),
            Call::CreateLease { worker, spec } => found(api.create_lease(*worker, spec)?),
            Call::ReadLease { worker } => api.objects.leases.get(worker).cloned().map_or(Reply::NoLease, found),
            Call::WriteSpec { worker, version, spec, .. } => found(api.write_spec(*worker, *version, spec)?),
            Call::WriteStatus { worker, version, status } => {
                found(api.write_status(*worker, *version, status, Writer::Operator)?)
            }
            Call::ReadPod { holder, .. } => Reply::Pod { alive: api.has_pod(&holder.uid) },
            Call::ReadLedger { .. } => Reply::Ledger(api.ledger().cloned().ok_or(Rejection::Conflict)?),
            Call::WriteLedger { ledger, .. } => Reply::Ledger(api.write_ledger(ledger)?),
        })
    }

    fn count_call(&mut self, call: &Call, reply: &Reply, date: UnixMs) {
        let was_blank =
            |change: &Change| matches!(change, Change::Lease { before: Some(old), .. } if old.status.is_none());
        let branch = match (call, reply) {
            (Call::WriteLedger { .. }, Reply::Failed(Failure::Conflict)) => Branch::LedgerSwapLost,
            (Call::WriteSpec { .. }, Reply::Failed(Failure::Conflict)) => Branch::StaleCacheRefused,
            (_, Reply::Failed(_)) => return,
            (Call::WriteLedger { never_opened, .. }, _) if never_opened.is_empty() => Branch::LedgerRelearned,
            (Call::CreateLease { spec, .. }, _) if spec.holder.is_none() => Branch::DeletedLeaseMadeAgain,
            (Call::WriteStatus { status, .. }, Reply::Lease(lease, _)) if self.api.changes.iter().any(was_blank) => {
                let is_far = status.mark > date.max(lease.spec.fence) + self.pool.terms.max_window_ms;
                if is_far { Branch::LostMarkReplaced } else { Branch::FirstMarkWritten }
            }
            (_, Reply::Pod { alive: true }) => Branch::UnwatchedHolderWasAlive,
            (Call::WriteSpec { change, .. }, _) => match change {
                allocator::Change::Assign => return,
                allocator::Change::Reclaim => Branch::Reclaimed,
                allocator::Change::GivenUp => Branch::GivenUpLeaseCleared,
                allocator::Change::OutOfRange => Branch::OutOfRangeLeaseCleared,
                allocator::Change::Terms => Branch::TermsUpdated,
            },
            _ => return,
        };
        self.report.reach(branch);
    }

    fn on_operator_reply(&mut self, request: Request, reply: Reply) {
        let (now, operator) = (self.now(), request.operator);
        let Operator { machine, process: Some(process), .. } = &mut self.operators[operator] else { return };
        let reading = machine.read(now);
        match &reply {
            Reply::Lease(_, date) => {
                process.clock.hear(ServerDate { date: *date, sent: request.sent, received: reading.mono });
            }
            Reply::Failed(_) => process.has_failed = true,
            _ => {}
        }
        match process.allocator.handle_reply(request.call, reply, process.clock.observe(reading).time) {
            Some(call) => self.send(operator, call),
            None => {
                process.outstanding -= 1;
                let pause_ms =
                    if process.has_failed { self.dice.span(self.scenario.scale_ms.min(20_000) / 2) } else { 0 };
                self.round_by(operator, now + pause_ms);
            }
        }
    }
}

fn describe(call: &Call) -> String {
    match call {
        Call::CreateLease { worker, .. } => format!("CreateLease {worker}"),
        Call::WriteSpec { worker, version, change, .. } => format!("{change:?} {worker} v{}", version.0),
        Call::WriteStatus { worker, version, .. } => format!("WriteStatus {worker} v{}", version.0),
        Call::ReadPod { holder, .. } => format!("ReadPod {}", holder.uid),
        Call::ReadLease { .. } | Call::ReadLedger { .. } | Call::WriteLedger { .. } => format!("{call:?}"),
    }
}
