//! One sequence, drawn from by several pods through a bad network, crashes, wrong clocks and a store that forgets.
//!
//! Values never repeat and increase per pod; strict ones increase across pods; a serial's date is never early; and once
//! the faults stop, no caller is left waiting.

mod fetch;
mod store;

use snowlease_core::sequence::{Clocks, Dispenser, Rules, Serial, Values, Want};
use snowlease_core::time::UnixMs;

use self::fetch::{Fetch, Next, Reading, Sequence};
use self::store::{Answer, Call, Stores};
use crate::START_MS;
use crate::checker::Checker;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::network::{Fate, Network};
use crate::queue::Queue;
use crate::report::{Branch, Broken, Report, trace};

const REQUESTS: usize = 24;
const PATIENCE_MS: i64 = 60_000;

enum Event {
    Request,
    Fault,
    Retry { pod: usize },
    Arrive { pod: usize, ticket: u32, call: Call, back_ms: Option<i64> },
    Answer { pod: usize, ticket: u32, answer: Answer, date: UnixMs },
}

struct Caller {
    want: Want,
    /// The highest value that any pod had answered with when this caller asked.
    highest_before: i64,
}

struct Pod {
    machine: Machine,
    dispenser: Dispenser<Caller>,
    /// With the ticket of its outstanding call.
    fetch: Option<(Fetch, u32)>,
    known: Option<Reading>,
}

struct World<'a> {
    dice: &'a mut Dice,
    report: &'a mut Report,
    queue: Queue<Event>,
    network: Network,
    sequence: Sequence,
    stores: Stores,
    pods: Vec<Pod>,
    checker: Checker,
    highest: i64,
}

fn choose_sequence(dice: &mut Dice) -> Sequence {
    let (stride, step) = (dice.of([1, 1, 3]), dice.of([1, 3, 10]));
    let serial = dice.one_in(4).then(|| Serial::new("SO", "yyyyMMddHHmm", "UTC", dice.of([2, 4])).ok()).flatten();
    let rules = Rules {
        start: dice.of([1, 7]),
        max: dice.of([60, Rules::MAX_VALUE, Rules::MAX_VALUE]),
        offset: dice.between(0, stride - 1),
        stride,
        step,
        max_step: step * dice.of([1, 8]),
        strict: dice.one_in(4),
        serial,
        ..Rules::default()
    };
    Sequence { rules, headroom: dice.of([None, Some(10)]) }
}

pub fn run(dice: &mut Dice, report: &mut Report) {
    let pod = |dice: &mut Dice| Pod {
        machine: Machine::new(START_MS, dice),
        dispenser: Dispenser::default(),
        fetch: None,
        known: None,
    };
    let mut world = World {
        queue: Queue::starting_at(START_MS),
        network: Network { trouble_odds: dice.of([0, 4, 12]), timeout_ms: 1_000, longest_delay_ms: 2_000 },
        sequence: choose_sequence(dice),
        stores: Stores::default(),
        pods: (0..dice.between(2, 4)).map(|_| pod(dice)).collect(),
        checker: Checker::default(),
        highest: 0,
        dice,
        report,
    };
    trace!(world, "A SEQUENCE with headroom {:?}: {:?}", world.sequence.headroom, world.sequence.rules);
    // The storm lies across the end of a minute, which is a serial's period.
    let storm_ms = world.dice.of([200, 3_000, 80_000]);
    let storm_end = START_MS + 60_000 + storm_ms / 2;
    for number in 0..REQUESTS + 8 {
        let event = if number < REQUESTS { Event::Request } else { Event::Fault };
        world.queue.at(storm_end - world.dice.between(0, storm_ms), event);
    }
    while let Some(event) = world.queue.pop().filter(|_| world.queue.now() < storm_end + PATIENCE_MS) {
        if world.queue.now() > storm_end {
            world.network.trouble_odds = 0;
        }
        world.handle(event);
    }
    if let Some(pod) = world.pods.iter().position(|pod| pod.dispenser.waiters() > 0) {
        world.report.violate(Broken::Stall, format!("a caller of pod {pod} never gets its values"));
    }
    world.report.events += u64::from(world.queue.added());
    world.report.values += world.checker.finish(world.report);
}

impl World<'_> {
    fn clocks(&self, pod: usize) -> Clocks {
        let reading = self.pods[pod].machine.read(self.queue.now());
        Clocks { wall: reading.wall, mono: reading.mono }
    }

    fn handle(&mut self, event: Event) {
        let (now, any_pod) = (self.queue.now(), self.dice.between(0, self.pods.len() as i64 - 1) as usize);
        match event {
            Event::Request => self.request(any_pod),
            Event::Fault => self.strike(any_pod),
            Event::Retry { pod } => self.poll_fetch(pod),
            Event::Arrive { pod, ticket, call, back_ms } => {
                let (answer, date) = (self.stores.answer(call), UnixMs(now - now % 1_000));
                trace!(self, "pod {pod}'s {call:?} gives {answer:?}");
                let has_taken =
                    matches!((call, answer), (_, Answer::Added(_)) | (Call::SwapCounter(_), Answer::Counter(_)));
                match back_ms {
                    Some(ms) => self.queue.after(ms, Event::Answer { pod, ticket, answer, date }),
                    None => self.report.reach_if(Branch::SegmentLostWithItsReply, has_taken),
                }
            }
            Event::Answer { pod, ticket, answer, date } => {
                let clocks = self.clocks(pod);
                if let Some((fetch, _)) = self.pods[pod].fetch.as_mut().filter(|(_, awaited)| *awaited == ticket) {
                    let next = fetch.on_answer(answer, (clocks.within(date), clocks), &self.sequence, self.report);
                    self.proceed(pod, next);
                }
            }
        }
    }

    fn strike(&mut self, pod: usize) {
        let Pod { machine, dispenser, fetch, known } = &mut self.pods[pod];
        match self.dice.between(0, 5) {
            0 => {
                trace!(self, "FAULT pod {pod} crashes");
                (*dispenser, *fetch, *known) = (Dispenser::default(), None, None);
            }
            1 => {
                let upset = machine.upset_clocks(self.queue.now(), self.dice);
                trace!(self, "FAULT pod {pod}'s clocks {upset}");
            }
            2 => {
                trace!(self, "FAULT some callers of pod {pod} give up");
                dispenser.retain_waiters(|_| self.dice.one_in(2));
            }
            roll => {
                trace!(self, "FAULT the outside store {}", if roll > 3 { "restarts" } else { "takes a snapshot" });
                self.stores.snapshot_or_restart(roll > 3);
            }
        }
    }

    fn request(&mut self, pod: usize) {
        let want = Want { count: self.dice.of([1, 1, 1, 2, 5, 14]), unbroken: self.dice.one_in(5) };
        let (caller, clocks) = (Caller { want, highest_before: self.highest }, self.clocks(pod));
        let dispenser = &mut self.pods[pod].dispenser;
        let held = dispenser.held();
        match dispenser.take(want, clocks) {
            Some(values) => self.receive(pod, &caller, values),
            None => {
                self.report.reach_if(Branch::SegmentEndedWithItsDate, dispenser.held() < held);
                dispenser.wait(want, caller);
            }
        }
        self.poll_fetch(pod);
    }

    fn poll_fetch(&mut self, pod: usize) {
        let clocks = self.clocks(pod);
        let Pod { dispenser, fetch, known, .. } = &mut self.pods[pod];
        let Some(demand) = dispenser.poll_fetch(clocks.mono) else { return };
        self.report.reach_if(Branch::SegmentPrefetched, demand.waiting == 0);
        self.report.reach_if(Branch::StepDoubled, demand.doublings > 0);
        let period_at = |time| self.sequence.rules.serial.as_ref().and_then(|serial| serial.period_at(time));
        let is_current = |it: &Reading| period_at(it.time + clocks.elapsed_ms_since(it.clocks)) == period_at(it.time);
        let next = fetch.insert((Fetch::new(demand, known.take().filter(is_current)), 0)).0.plan(&self.sequence);
        self.proceed(pod, next);
    }

    fn proceed(&mut self, pod: usize, next: Next) {
        if let Next::Call(call) = next {
            return self.send(pod, call);
        }
        let now = self.clocks(pod);
        let Pod { dispenser, fetch, known, .. } = &mut self.pods[pod];
        let reading = fetch.take().and_then(|(fetch, _)| fetch.reading);
        *known = reading.filter(|_| self.sequence.headroom.is_some() && !matches!(next, Next::Exhausted));
        match next {
            Next::Granted(claim) => {
                let claimed = reading.filter(|_| claim.grant.lasts_ms.is_some()).map_or(now, |it| it.clocks);
                for (caller, values) in dispenser.handle_grant(claim.grant, claimed) {
                    self.receive(pod, &caller, values);
                }
                self.poll_fetch(pod);
            }
            Next::Exhausted => {
                self.report.reach(Branch::SequenceExhausted);
                dispenser.handle_failure(now.mono);
                dispenser.dismiss_waiters(|_| true);
            }
            Next::Failed | Next::Call(_) => {
                dispenser.handle_failure(now.mono);
                self.queue.after(self.dice.between(1, 200), Event::Retry { pod });
            }
        }
    }

    fn send(&mut self, pod: usize, call: Call) {
        let ticket = self.queue.added();
        if let Some((_, awaited)) = &mut self.pods[pod].fetch {
            *awaited = ticket;
        }
        match self.network.fate(false, self.dice) {
            Fate::Answered { there_ms, back_ms } => {
                self.queue.after(there_ms, Event::Arrive { pod, ticket, call, back_ms: Some(back_ms) });
            }
            Fate::Unanswered { arrives_ms, fails_ms } => {
                self.queue.after(fails_ms, Event::Answer { pod, ticket, answer: Answer::Failed, date: UnixMs(0) });
                if let Some(ms) = arrives_ms {
                    self.queue.after(ms, Event::Arrive { pod, ticket, call, back_ms: None });
                }
            }
        }
    }

    fn receive(&mut self, pod: usize, caller: &Caller, values: Values) {
        let (rules, label) = (&self.sequence.rules, values.label().cloned());
        let values: Vec<i64> = values.collect();
        trace!(self, "pod {pod} issues {values:?}");
        let is_unbroken = values.array_windows().all(|[value, next]| next - value == rules.stride);
        self.report.reach_if(Branch::BatchSpannedSegments, !is_unbroken);
        let mut is_as_asked = values.len() as i64 == caller.want.count && (is_unbroken || !caller.want.unbroken);
        for &value in &values {
            self.checker.record(pod, value, true, self.report);
            self.highest = self.highest.max(value);
            let count = label.as_ref().map_or(value, |label| label.count_of(value));
            is_as_asked &= (rules.start..=rules.max).contains(&count) && count % rules.stride == rules.offset;
            if rules.strict && value <= caller.highest_before {
                self.report.violate(Broken::Order, format!("strict {value} came after {}", caller.highest_before));
            }
        }
        if let Some((serial, label)) = rules.serial.as_ref().zip(label) {
            let period = label.text.trim_start_matches("SO").parse().ok();
            is_as_asked &= values.iter().all(|value| Some(value / serial.capacity()) == period);
            is_as_asked &= period <= serial.period_at(UnixMs(self.queue.now()));
        }
        if !is_as_asked {
            self.report.violate(Broken::Shape, format!("pod {pod} answered {:?} with {values:?}", caller.want));
        }
    }
}
