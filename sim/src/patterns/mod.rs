//! One pattern and its keys, while counters and records are deleted and restored, and sequences come and go.
//!
//! Pods run the shipped client, and two operators with stale caches the shipped plan. Counts are kept in the cluster, as a
//! key's dealings with a store are those of any sequence.

mod admin;
mod api;
mod operators;
mod pods;

use std::collections::BTreeMap;

use snowlease_core::sequence::client::{CounterCall, CounterReply};
use snowlease_core::time::UnixMs;

use self::api::Api;
use self::operators::Write;
use self::pods::Pod;
use crate::START_MS;
use crate::checker::Checker;
use crate::dice::Dice;
use crate::network::Network;
use crate::queue::Queue;
use crate::report::{Broken, Report};

const STORM_MS: i64 = 200_000;
const REQUESTS: usize = 40;
const FAULTS: usize = 8;

enum Event {
    Request,
    Fault,
    Rescue,
    /// Makes a plan, from the objects as they are or as they were a while ago.
    Operate(Option<Box<Api>>),
    Write(Box<Write>),
    Wake(usize),
    Arrive {
        pod: usize,
        life: u32,
        key: String,
        call: CounterCall,
        back_ms: Option<i64>,
    },
    Reply {
        pod: usize,
        life: u32,
        key: String,
        reply: Box<CounterReply>,
    },
    Calm,
    LastCalls,
}

struct World<'a> {
    dice: &'a mut Dice,
    report: &'a mut Report,
    queue: Queue<Event>,
    api: Api,
    backup: Option<Api>,
    /// The last version or UID given out. A restore does not take it back.
    named: u64,
    key_limit: usize,
    network: Network,
    operators_down_until: i64,
    is_operating_soon: bool,
    pods: Vec<Pod>,
    checkers: BTreeMap<String, Checker>,
    highest: i64,
}

pub fn run(dice: &mut Dice, report: &mut Report) {
    let mut world = World {
        queue: Queue::starting_at(START_MS),
        api: Api::default(),
        backup: None,
        named: 0,
        key_limit: dice.of([6, 100, 100]),
        network: Network { trouble_odds: dice.of([0, 8]), timeout_ms: 3_000, longest_delay_ms: 2_000 },
        operators_down_until: 0,
        is_operating_soon: false,
        pods: (0..2).map(|number| Pod::new(number, dice)).collect(),
        checkers: BTreeMap::new(),
        highest: 0,
        dice,
        report,
    };
    world.create_pattern();
    // Faults and requests come in bursts, or they would seldom meet.
    let bursts = [(); 4].map(|()| world.dice.between(1_000, STORM_MS));
    for number in 0..REQUESTS + FAULTS {
        let time = START_MS + world.dice.of(bursts) + world.dice.span(8_000);
        world.queue.at(time, if number < FAULTS { Event::Fault } else { Event::Request });
    }
    let end = START_MS + STORM_MS + 10_000;
    world.queue.at(end, Event::Calm);
    (1..4).for_each(|round| world.queue.at(end + 10_000 * round, Event::Rescue));
    world.queue.at(end + 40_000, Event::LastCalls);
    while let Some(event) = world.queue.pop().filter(|_| world.queue.now() < end + 80_000) {
        world.handle(event);
    }

    world.report.events += u64::from(world.queue.added());
    if world.pods.iter().any(Pod::has_waiters) {
        world.report.violate(Broken::Stall, "a caller of a pattern's key is never answered".into());
    }
    for checker in world.checkers.into_values() {
        world.report.values += checker.finish(world.report);
    }
}

impl World<'_> {
    fn now(&self) -> UnixMs {
        UnixMs(self.queue.now())
    }

    fn name(&mut self) -> String {
        self.named += 1;
        self.named.to_string()
    }

    /// A key of one of two tenants, for this minute or one of the last.
    fn any_key(&mut self, most_minutes_back: i64) -> String {
        let time = self.now() - 60_000 * self.dice.between(0, most_minutes_back) * self.dice.between(0, 1);
        format!("t{}:{}", self.dice.between(1, 2), time.to_string()[..16].replace(['-', 'T', ':'], ""))
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Request => self.request(false),
            Event::Fault => self.strike(),
            Event::Rescue => self.rescue(),
            Event::Operate(view) => self.operate(view),
            Event::Write(write) => self.apply(*write),
            Event::Wake(pod) => self.wake(pod),
            Event::Arrive { pod, life, key, call, back_ms } => self.arrive(pod, life, key, &call, back_ms),
            Event::Reply { pod, life, key, reply } => self.deliver(pod, life, &key, *reply),
            Event::Calm => {
                (self.network.trouble_odds, self.key_limit, self.operators_down_until) = (0, 100, 0);
                self.operate_soon();
            }
            Event::LastCalls => (0..4).for_each(|_| self.request(true)),
        }
    }
}
