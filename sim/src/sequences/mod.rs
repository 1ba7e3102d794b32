//! One sequence, drawn from by several pods through a bad network, crashes, wrong clocks, edits and stores that forget.
//!
//! The pods run the shipped client, and the operator the shipped life of a counter. This module only carries their calls.

mod admin;
mod cluster;
mod faults;
mod judge;
mod pods;
mod scenario;
mod seeds;
mod store;

use snowlease_core::sequence::client::{CounterCall, CounterReply};
use snowlease_core::sequence::store::{Store, StoreCall, StoreError, StoreReply};

use self::cluster::{Cluster, OperatorWrite};
use self::judge::Judge;
use self::pods::Pod;
use self::scenario::Scenario;
use self::seeds::Seeds;
use self::store::Stores;
use crate::START_MS;
use crate::dice::Dice;
use crate::queue::Queue;
use crate::report::{Report, trace};

const KEY: &str = "orders";
const FAULTS: usize = 10;
/// After the storm: every caller's deadline, and then the time that the last callers and probes may take.
const CALM_MS: i64 = 50_000;
const LAST_CALLS_MS: i64 = 60_000;

/// A process, which a pod has one of at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Process {
    pod: usize,
    life: u32,
}

enum Call {
    Counter(CounterCall),
    Store { store: Store, counter: String, call: StoreCall },
}

enum Reply {
    Counter(Box<CounterReply>),
    Store(Result<StoreReply, StoreError>),
}

enum Event {
    Request,
    Fault,
    Wake(Process),
    /// A process that was told to stop has run out of time.
    Kill(Process),
    /// With the callers who waited when it was sent, and how long the reply takes if there is one.
    Arrive {
        from: Process,
        call: Call,
        callers: Vec<usize>,
        back_ms: Option<i64>,
    },
    /// With the judge's number for the values that the call took.
    Reply {
        to: Process,
        reply: Reply,
        take: Option<usize>,
    },
    Operate,
    OperatorWrite(Box<OperatorWrite>),
    /// Someone follows the runbook for a sequence that has stopped.
    Rescue,
    ExpectTrouble(Process),
    Calm,
    LastCalls,
}

struct World<'a> {
    dice: &'a mut Dice,
    report: &'a mut Report,
    queue: Queue<Event>,
    scenario: Scenario,
    cluster: Cluster,
    stores: Stores,
    pods: Vec<Pod>,
    judge: Judge,
    seeds: Seeds,
}

pub fn run(dice: &mut Dice, report: &mut Report) {
    let (scenario, spec) = Scenario::choose(dice);
    let mut world = World {
        queue: Queue::starting_at(START_MS),
        cluster: Cluster::new(spec),
        stores: Stores::default(),
        pods: (0..dice.between(2, 4) as usize).map(|pod| Pod::new(pod, dice)).collect(),
        judge: Judge::default(),
        seeds: Seeds::choose(dice),
        scenario,
        dice,
        report,
    };

    trace!(world, "A SEQUENCE: {:?} in {:?}", world.cluster.sequence.spec, world.scenario);
    // The storm lies across the end of a minute, which is a serial's period.
    let storm_ms = world.scenario.storm_ms;
    let storm_end = START_MS + 60_000 + storm_ms / 2;
    world.queue.at(storm_end - storm_ms - world.dice.of([0, 2_000]), Event::Operate);
    for number in 0..world.scenario.requests + FAULTS {
        let event = if number < FAULTS { Event::Fault } else { Event::Request };
        world.queue.at(storm_end - world.dice.between(0, storm_ms), event);
    }
    world.queue.at(storm_end + 1, Event::Calm);
    world.queue.at(storm_end + CALM_MS - 15_000, Event::Rescue);
    world.queue.at(storm_end + CALM_MS, Event::LastCalls);
    while let Some(event) = world.queue.pop().filter(|_| world.queue.now() < storm_end + CALM_MS + LAST_CALLS_MS) {
        world.handle(event);
    }
    world.report.events += u64::from(world.queue.added());
    world.give_verdict();
}

impl World<'_> {
    fn now(&self) -> i64 {
        self.queue.now()
    }

    fn any_pod(&mut self) -> usize {
        self.dice.between(0, self.pods.len() as i64 - 1) as usize
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Request => self.request_anything(),
            Event::Fault => self.strike(),
            Event::Wake(process) => self.wake(process),
            Event::Kill(process) => self.kill(process),
            Event::Arrive { from, call, callers, back_ms } => self.arrive(from, call, callers, back_ms),
            Event::Reply { to, reply, take } => self.deliver(to, reply, take),
            Event::Operate => self.operate(),
            Event::OperatorWrite(write) => self.apply(*write),
            Event::Rescue => self.rescue(),
            Event::ExpectTrouble(process) => self.expect_trouble(process),
            Event::Calm => {
                trace!(self, "THE FAULTS END");
                self.calm();
            }
            Event::LastCalls => (0..self.pods.len()).for_each(|pod| self.request_last(pod)),
        }
    }
}
