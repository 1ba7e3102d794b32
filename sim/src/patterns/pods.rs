//! Sidecars that draw from many keys, and ask for those that have no counter.

use snowlease_core::sequence::client::{Action, Caller, Client, CounterCall, CounterError, CounterReply, Home};
use snowlease_core::sequence::pattern::{DESK_KEY, verdict_on};
use snowlease_core::sequence::{SequenceError, Shape, Values, Want};

use super::{Event, World};
use crate::START_MS;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::network::Fate;
use crate::report::{Branch, Broken, trace};

pub struct Waiter {
    key: String,
    is_last: bool,
}

impl Caller for Waiter {
    fn has_left(&self) -> bool {
        false
    }
}

pub struct Pod {
    life: u32,
    machine: Machine,
    client: Client<Waiter>,
    waiters: usize,
    wake_at: Option<i64>,
}

impl Pod {
    pub fn new(number: usize, dice: &mut Dice) -> Self {
        let client = Client::new(Home::Cluster { pod: number.to_string() }, dice.seed());
        Self { life: 0, machine: Machine::new(START_MS, dice), client, waiters: 0, wake_at: None }
    }

    pub fn has_waiters(&self) -> bool {
        self.waiters > 0
    }
}

impl World<'_> {
    pub(super) fn restart_pods(&mut self) {
        for (number, pod) in self.pods.iter_mut().enumerate() {
            *pod = Pod { life: pod.life + 1, ..Pod::new(number, self.dice) };
        }
    }

    pub(super) fn request(&mut self, is_last: bool) {
        let (number, key) = (self.dice.between(0, 1) as usize, self.any_key(if is_last { 0 } else { 3 }));
        let (pod, want) = (&mut self.pods[number], Want { count: self.dice.of([1, 1, 3]), shape: Shape::Text });
        pod.waiters += 1;
        pod.client.handle_request(&key.clone(), want, Waiter { key, is_last }, pod.machine.read(self.queue.now()));
        self.drive(number);
    }

    pub(super) fn wake(&mut self, number: usize) {
        self.pods[number].wake_at.take_if(|time| *time <= self.queue.now());
        self.drive(number);
    }

    fn drive(&mut self, number: usize) {
        let now = self.queue.now();
        let reading = self.pods[number].machine.read(now);
        while let Some(action) = self.pods[number].client.poll_action(reading) {
            match action {
                Action::Answer(waiter, answer) => self.judge(number, waiter, answer),
                Action::CallCounter { key, call } => self.send(number, key.to_string(), call),
                _ => {}
            }
        }
        let Pod { machine, client, wake_at, .. } = &mut self.pods[number];
        let due = client.poll_timeout().map(|time| now + machine.ms_until(time, now));
        if let Some(due) = due.filter(|due| wake_at.is_none_or(|earlier| *due < earlier)) {
            *wake_at = Some(due);
            self.queue.at(due, Event::Wake(number));
        }
    }

    fn judge(&mut self, pod: usize, Waiter { key, is_last }: Waiter, answer: Result<Values, SequenceError>) {
        self.pods[pod].waiters -= 1;
        trace!(self, "pod {pod} answers for {key}: {:?}", answer.clone().map(Vec::from_iter));
        match answer {
            Ok(values) => values.for_each(|value| {
                self.highest = self.highest.max(value);
                self.checkers.entry(key.clone()).or_default().record(pod, value, false, self.report);
            }),
            Err(error) if is_last => {
                self.report.violate(Broken::Stall, format!("pod {pod} still refuses {key} after the storm: {error}"));
            }
            Err(error) => {
                self.report.reach_if(Branch::KeyRefusedAsClosed, error == SequenceError::Closed);
                self.report.reach_if(Branch::KeyRefusedAtTheLimit, matches!(error, SequenceError::TooManyKeys(_)));
            }
        }
    }

    fn send(&mut self, pod: usize, key: String, call: CounterCall) {
        let life = self.pods[pod].life;
        let (arrives_ms, back_ms) = match self.network.fate(false, self.dice) {
            Fate::Answered { there_ms, back_ms } => (Some(there_ms), Some(back_ms)),
            Fate::Unanswered { arrives_ms, fails_ms } => {
                let reply = Err(CounterError::Unreachable(String::new())).into();
                self.queue.after(fails_ms, Event::Reply { pod, life, key: key.clone(), reply });
                (arrives_ms, None)
            }
        };
        if let Some(ms) = arrives_ms {
            self.queue.after(ms, Event::Arrive { pod, life, key, call, back_ms });
        }
    }

    pub(super) fn arrive(&mut self, pod: usize, life: u32, key: String, call: &CounterCall, back_ms: Option<i64>) {
        let reply = self.answer(&key, call).into();
        if let Some(ms) = back_ms {
            self.queue.after(ms, Event::Reply { pod, life, key, reply });
        }
    }

    fn answer(&mut self, key: &str, call: &CounterCall) -> CounterReply {
        let counter = self.api.counters.get(key).cloned();
        match call {
            CounterCall::Swap { version, .. } if counter.as_ref().is_some_and(|it| it.version != *version) => {
                return Err(CounterError::Conflict);
            }
            CounterCall::Swap { advance, .. } => {
                self.store_count(key, |counter| Some(advance.clone().applied_to(counter.status.as_ref()?)));
                self.operate_soon();
            }
            CounterCall::Read if counter.is_none_or(|counter| counter.spec.sequence.is_none()) => {
                let verdict = self.api.counters.get(DESK_KEY).and_then(|desk| verdict_on(key, &desk.spec.offers));
                if let Some(verdict) = verdict {
                    if verdict.error == SequenceError::Unopened {
                        self.set_wanted(key, true);
                        self.operate_soon();
                    }
                    return Err(CounterError::Withheld(verdict.into()));
                }
            }
            _ => {}
        }
        let counter = self.api.counters.get(key).ok_or(CounterError::NotFound)?;
        Ok(((**counter).clone(), self.now() - self.now().0 % 1_000))
    }

    pub(super) fn deliver(&mut self, number: usize, life: u32, key: &str, reply: CounterReply) {
        let pod = &mut self.pods[number];
        if pod.life == life {
            pod.client.handle_counter_reply(key, reply, pod.machine.read(self.queue.now()));
            self.drive(number);
        }
    }
}
