//! A sidecar's driver: it carries the client's calls over a bad network, and wakes it at its timeouts.

use std::cell::Cell;
use std::rc::Rc;

use snowlease_core::clock::Reading;
use snowlease_core::sequence::client::{Action, Caller, Client, CounterCall, CounterError, Home, Notice, Question};
use snowlease_core::sequence::store::{StoreCall, StoreError, StoreFault, StoreReply};
use snowlease_core::sequence::stored::StoreKind;
use snowlease_core::sequence::{Shape, Want};
use snowlease_core::time::UnixMs;

use super::{Call, Event, KEY, Process, Reply, World};
use crate::START_MS;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::network::Fate;
use crate::report::{Branch, trace};

const LONGEST_STOP_MS: i64 = 1500;

#[derive(Clone)]
pub struct Waiter {
    /// The judge's number for the request.
    request: usize,
    has_left: Rc<Cell<bool>>,
}

impl Caller for Waiter {
    fn has_left(&self) -> bool {
        self.has_left.get()
    }
}

pub struct Pod {
    pub process: Process,
    pub machine: Machine,
    pub client: Client<Waiter>,
    waiters: Vec<Waiter>,
    is_stopping: bool,
    /// The earliest wake that is in the queue.
    wake_at: Option<i64>,
}

fn new_client(pod: usize, dice: &mut Dice) -> Client<Waiter> {
    Client::new(Home::Cluster { pod: pod.to_string() }, dice.seed())
}

impl Pod {
    pub fn new(pod: usize, dice: &mut Dice) -> Self {
        let (process, machine) = (Process { pod, life: 0 }, Machine::new(START_MS, dice));
        Self { process, machine, client: new_client(pod, dice), waiters: Vec::new(), is_stopping: false, wake_at: None }
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    pub fn is_serving(&self, process: Process) -> bool {
        self.process == process && !self.is_stopping
    }
}

impl World<'_> {
    fn read_clocks(&self, pod: usize) -> Reading {
        self.pods[pod].machine.read(self.now())
    }

    pub(super) fn request_anything(&mut self) {
        let pod = self.any_pod();
        if self.perhaps_ask(pod) {
            return;
        }
        let count = self.dice.of([1, 1, 1, 1, 2, 5, 14, 70]);
        let shape = self.dice.of([Shape::Text, Shape::Text, Shape::Text, Shape::Integers, Shape::Consecutive]);
        self.request(pod, Want { count, shape }, false);
    }

    pub(super) fn request_last(&mut self, pod: usize) {
        self.request(pod, Want { count: 1, shape: Shape::Text }, true);
    }

    pub(super) fn pass_question(&mut self, pod: usize, request: usize, question: Question) {
        let (waiter, now) = (Waiter { request, has_left: Rc::default() }, self.read_clocks(pod));
        self.pods[pod].waiters.push(waiter.clone());
        self.pods[pod].client.handle_question(KEY, question, waiter, now);
        self.drive(pod);
    }

    fn request(&mut self, pod: usize, want: Want, is_last: bool) {
        self.seeds.may_exist = true;
        trace!(self, "pod {pod} is asked for {want:?}");
        let (request, now) = (self.judge.note_request(want, is_last, self.queue.now()), self.read_clocks(pod));
        let Pod { client, waiters, .. } = &mut self.pods[pod];
        match client.take(KEY, want, now) {
            Some(answer) => self.judge_answer(pod, request, answer),
            None => {
                let waiter = Waiter { request, has_left: Rc::default() };
                waiters.push(waiter.clone());
                client.handle_request(KEY, want, waiter, now);
            }
        }
        if self.pods[pod].client.has_work() {
            self.drive(pod);
        }
    }

    pub(super) fn let_callers_leave(&mut self, pod: usize) {
        trace!(self, "FAULT some callers of pod {pod} give up");
        self.pods[pod].waiters.retain(|waiter| {
            waiter.has_left.set(self.dice.one_in(2));
            !waiter.has_left()
        });
    }

    pub(super) fn terminate(&mut self, pod: usize) {
        trace!(self, "FAULT pod {pod} gets SIGTERM");
        self.pods[pod].is_stopping = true;
        self.pods[pod].client.stop();
        self.queue.after(LONGEST_STOP_MS, Event::Kill(self.pods[pod].process));
        self.drive(pod);
    }

    pub(super) fn kill(&mut self, process: Process) {
        if self.pods[process.pod].process == process {
            trace!(self, "FAULT pod {} is killed", process.pod);
            self.judge.note_kill(process, self.queue.now());
            self.restart(process.pod);
        }
    }

    fn restart(&mut self, pod: usize) {
        let now = self.read_clocks(pod).mono;
        let restarted = &mut self.pods[pod];
        restarted.process.life += 1;
        restarted.client = new_client(pod, self.dice);
        restarted.waiters.clear();
        restarted.is_stopping = false;
        restarted.wake_at = None;
        if self.dice.one_in(4) && restarted.client.warm(KEY, now).is_ok() {
            self.seeds.may_exist = true;
            self.drive(pod);
        }
    }

    pub(super) fn wake(&mut self, process: Process) {
        let (now, pod) = (self.now(), &mut self.pods[process.pod]);
        if pod.process == process {
            pod.wake_at.take_if(|time| *time <= now);
            self.drive(process.pod);
        }
    }

    fn drive(&mut self, pod: usize) {
        let now = self.read_clocks(pod);
        while let Some(action) = self.pods[pod].client.poll_action(now) {
            match action {
                Action::Answer(waiter, answer) => {
                    self.pods[pod].waiters.retain(|other| other.request != waiter.request);
                    self.judge_answer(pod, waiter.request, answer);
                }
                Action::Inform(waiter, finding) => {
                    self.pods[pod].waiters.retain(|other| other.request != waiter.request);
                    self.judge_finding(pod, waiter.request, finding);
                }
                Action::CallCounter { call, .. } => self.send(pod, Call::Counter(call)),
                Action::CallStore { store, counter, call, .. } => self.send(pod, Call::Store { store, counter, call }),
                Action::Tell { notice, .. } => {
                    trace!(self, "pod {pod} logs {notice:?}");
                    self.report.reach_if(Branch::StoreJumpedToCeiling, matches!(notice, Notice::Jumps { .. }));
                }
            }
        }
        let Pod { process, machine, client, wake_at, .. } = &mut self.pods[pod];
        if client.has_stopped() {
            self.judge_stop(pod);
            return self.restart(pod);
        }
        let due = client.poll_timeout().map(|time| self.queue.now() + machine.ms_until(time, self.queue.now()));
        if let Some(due) = due.filter(|due| wake_at.is_none_or(|earlier| *due < earlier)) {
            *wake_at = Some(due);
            self.queue.at(due, Event::Wake(*process));
        }
    }

    fn send(&mut self, pod: usize, call: Call) {
        let from = self.pods[pod].process;
        let callers = self.pods[pod].waiters.iter().map(|waiter| waiter.request).collect();
        let (fate, failure) = match call {
            Call::Counter(_) => (
                self.scenario.to_cluster.fate(self.now() < self.cluster.down_until, self.dice),
                Reply::Counter(Err(CounterError::Unreachable(String::new())).into()),
            ),
            Call::Store { .. } => (
                self.scenario.to_store.fate(false, self.dice),
                Reply::Store(Err(StoreError { fault: StoreFault::Unreachable, cause: String::new() })),
            ),
        };
        match fate {
            Fate::Answered { there_ms, back_ms } => {
                self.queue.after(there_ms, Event::Arrive { from, call, callers, back_ms: Some(back_ms) });
            }
            Fate::Unanswered { arrives_ms, fails_ms } => {
                self.queue.after(fails_ms, Event::Reply { to: from, reply: failure, take: None });
                if let Some(ms) = arrives_ms {
                    self.queue.after(ms, Event::Arrive { from, call, callers, back_ms: None });
                }
            }
        }
    }

    pub(super) fn arrive(&mut self, from: Process, call: Call, callers: Vec<usize>, back_ms: Option<i64>) {
        let (reply, taken) = match call {
            Call::Counter(call) => self.arrive_at_cluster(from.pod, &call),
            Call::Store { store, counter, call } => {
                let reply = self.stores.answer(&store, &counter, &call, self.queue.now(), self.dice);
                trace!(self, "pod {}'s {call:?} gives {reply:?}", from.pod);
                let taken = match (&call, &reply) {
                    (StoreCall::Add(add, _), Ok(StoreReply::Added { stood })) => {
                        self.report.reach_if(Branch::SegmentMovedByRival, *stood != add.lowest);
                        self.report.reach_if(Branch::FetchedWithoutTheCluster, self.now() < self.cluster.down_until);
                        Some(*stood..stood + add.amount)
                    }
                    _ => None,
                };
                (Reply::Store(reply), taken)
            }
        };
        self.report.reach_if(Branch::SegmentLostWithItsReply, taken.is_some() && back_ms.is_none());
        self.report.reach_if(Branch::SegmentPrefetched, taken.is_some() && callers.is_empty());
        let take = taken.map(|range| self.judge_take(from, range, callers));
        if let Some(ms) = back_ms {
            self.queue.after(ms, Event::Reply { to: from, reply, take });
        }
    }

    /// Also returns the numbers that the call took, if the cluster is the store.
    fn arrive_at_cluster(&mut self, pod: usize, call: &CounterCall) -> (Reply, Option<std::ops::Range<i64>>) {
        let (now, before) = (self.now(), self.cluster.count().cloned().unwrap_or_default());
        let counter = self.cluster.answer(call);
        trace!(self, "pod {pod}'s {call:?} gives {:?}", counter.as_ref().map(|it| (&it.version, &it.status)));
        self.report.reach_if(Branch::CounterSwapLost, counter == Err(CounterError::Conflict));
        self.report.reach_if(Branch::WaitedForNewCounter, counter == Err(CounterError::NotFound));
        self.report.reach_if(Branch::TroubleCleared, *call == CounterCall::Report(None));
        let mut taken = None;
        if let (CounterCall::Swap { advance, .. }, Ok(counter)) = (call, &counter) {
            if counter.spec.terms.store_kind() == StoreKind::Cluster {
                let rules = counter.spec.terms.resolve().ok();
                let room = rules.and_then(|rules| rules.room(before.next, UnixMs(now)).ok());
                taken = room.map(|room| room.from.min(advance.next)..advance.next);
            }
            self.judge_swap(&before, advance);
        }
        (Reply::Counter(counter.map(|counter| (counter, UnixMs(now - now % 1_000))).into()), taken)
    }

    pub(super) fn deliver(&mut self, to: Process, reply: Reply, take: Option<usize>) {
        let now = self.read_clocks(to.pod);
        let Pod { process, client, .. } = &mut self.pods[to.pod];
        if *process != to {
            return;
        }
        match reply {
            Reply::Counter(reply) => client.handle_counter_reply(KEY, *reply, now),
            Reply::Store(reply) => client.handle_store_reply(KEY, reply, now),
        }
        take.into_iter().for_each(|take| self.judge.note_delivery(take));
        self.drive(to.pod);
    }
}
