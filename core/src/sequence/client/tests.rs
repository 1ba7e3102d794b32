//! What the simulator does not judge: exact values, sizes and times, and many keys at once.

use serde_json::{Value, json};

use super::*;
use crate::sequence::counter::Counter;
use crate::sequence::store::{Sighting, StoreCall, StoreFault};
use crate::sequence::stored::{Count, CounterSpec, Identity};
use crate::sequence::{ErrorKind, Shape};
use crate::time::UnixMs;

const MIDNIGHT_MS: i64 = 1_798_156_800_000; // 2026-12-25T00:00:00Z

impl Caller for u32 {
    fn has_left(&self) -> bool {
        false
    }
}

/// A client in a cluster whose calls each take `latency_ms`, with a clock that starts a minute before midnight.
struct Bench {
    client: Client<u32>,
    counters: HashMap<String, Counter>,
    /// The count of the one database, or how it fails.
    row: Result<i64, StoreFault>,
    /// How many values another generator takes from it in each millisecond.
    rivals_rate: i64,
    is_cluster_down: bool,
    latency_ms: i64,
    now: Reading,
    out: VecDeque<(Mono, Action<u32>)>,
    answers: HashMap<u32, Result<Vec<i64>, ErrorKind>>,
    callers: u32,
    counter_calls: usize,
}

impl Bench {
    fn new(spec: Value) -> Self {
        let mut bench = Self {
            client: Client::new(Home::Cluster { pod: "web-1".into() }, 1),
            counters: HashMap::new(),
            row: Ok(1),
            rivals_rate: 0,
            is_cluster_down: false,
            latency_ms: 5,
            now: Reading { mono: Mono(0), wall: UnixMs(MIDNIGHT_MS - 60_000) },
            out: VecDeque::new(),
            answers: HashMap::new(),
            callers: 0,
            counter_calls: 0,
        };
        bench.create("orders", spec);
        bench
    }

    fn on_a_database(mode: &str) -> Self {
        Self::new(json!({"mode": mode, "store": {"type": "MySQL", "secret": "db"}}))
    }

    fn create(&mut self, key: &str, spec: Value) {
        let terms = serde_json::from_value(spec).unwrap();
        let spec = CounterSpec { key: key.into(), sequence: Some(key.into()), terms, ..CounterSpec::default() };
        let status = Some(Count { next: 1, ..Count::default() });
        self.counters.insert(key.into(), Counter { spec, status, ..Counter::default() });
    }

    fn count(&mut self) -> &mut Count {
        self.counters.get_mut("orders").unwrap().status.as_mut().unwrap()
    }

    fn status(&self, key: &str) -> Option<KeyStatus> {
        self.client.status(self.now.mono).find(|status| *status.key == *key)
    }

    fn ask(&mut self, key: &str, count: i64, shape: Shape) -> u32 {
        self.callers += 1;
        self.client.handle_request(key, Want { count, shape }, self.callers, self.now);
        self.callers
    }

    fn answer_to(&mut self, caller: u32) -> Result<Vec<i64>, ErrorKind> {
        self.run_until(|bench| bench.answers.contains_key(&caller), Mono(i64::MAX));
        self.answers.remove(&caller).unwrap()
    }

    fn draw_as(&mut self, count: i64, shape: Shape) -> Result<Vec<i64>, ErrorKind> {
        let caller = self.ask("orders", count, shape);
        self.answer_to(caller)
    }

    fn draw(&mut self, count: i64) -> Result<Vec<i64>, ErrorKind> {
        self.draw_as(count, Shape::Text)
    }

    fn pass(&mut self, ms: i64) {
        self.run_until(|_| false, self.now.mono + ms);
    }

    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool, end: Mono) {
        loop {
            while let Some(action) = self.client.poll_action(self.now) {
                match action {
                    Action::Answer(caller, answer) => {
                        self.answers.insert(caller, answer.map(Iterator::collect).map_err(|error| error.kind()));
                    }
                    Action::Inform(..) | Action::Tell { .. } => {}
                    call => self.out.push_back((self.now.mono + self.latency_ms, call)),
                }
            }
            if is_done(self) || self.now.mono == end {
                return;
            }
            let times = [self.out.front().map(|(time, _)| *time), self.client.poll_timeout(), Some(end)];
            let next = times.into_iter().flatten().min().unwrap();
            self.row = self.row.map(|row| row + self.rivals_rate * (next - self.now.mono));
            self.now = Reading { mono: next, wall: self.now.wall + (next - self.now.mono) };
            if let Some((_, call)) = self.out.pop_front_if(|(time, _)| *time <= next) {
                self.reply_to(call);
            }
        }
    }

    fn reply_to(&mut self, action: Action<u32>) {
        match action {
            Action::CallCounter { key, call } => {
                let reply = self.call_counter(&key, call).map(|counter| (counter, self.now.wall));
                self.client.handle_counter_reply(&key, reply, self.now);
            }
            Action::CallStore { key, call, .. } => {
                let reply = self.call_store(call).map_err(|fault| StoreError { fault, cause: "it is broken".into() });
                self.client.handle_store_reply(&key, reply, self.now);
            }
            Action::Answer(..) | Action::Inform(..) | Action::Tell { .. } => {}
        }
    }

    fn call_counter(&mut self, key: &str, call: CounterCall) -> Result<Counter, CounterError> {
        self.counter_calls += 1;
        if self.is_cluster_down {
            return Err(CounterError::Unreachable("down".into()));
        }
        let counter = self.counters.get_mut(key).ok_or(CounterError::NotFound)?;
        let count = counter.status.as_mut().unwrap();
        match call {
            CounterCall::Read => {}
            CounterCall::Swap { advance, .. } => *count = advance.applied_to(count),
            CounterCall::Report(trouble) => count.trouble = trouble,
        }
        Ok(counter.clone())
    }

    fn call_store(&mut self, call: StoreCall) -> Result<StoreReply, StoreFault> {
        let stood = self.row?;
        let next = match call {
            StoreCall::Add(add, _) if (add.lowest..=add.highest).contains(&stood) => {
                self.row = Ok(stood + add.amount);
                return Ok(StoreReply::Added { stood });
            }
            StoreCall::Raise { to, .. } => stood.max(to),
            _ => stood,
        };
        self.row = Ok(next);
        Ok(StoreReply::Stands(Sighting { next, identity: Identity("db".into()), ..Sighting::default() }))
    }
}

#[test]
fn the_next_segment_is_fetched_once_a_tenth_is_used() {
    let mut bench = Bench::new(json!({"step": 100, "maxStep": 100}));
    for (count, held) in [(9, 91), (1, 190)] {
        bench.draw(count).unwrap();
        bench.pass(1000);
        assert_eq!(bench.status("orders").unwrap().held, held);
    }
    assert_eq!(bench.client.poll_timeout(), None);
}

#[test]
fn a_batch_spans_segments_unless_it_must_be_consecutive() {
    for (shape, values) in [(Shape::Text, 2..=100), (Shape::Consecutive, 501..=599)] {
        let mut bench = Bench::new(json!({"step": 100, "maxStep": 100}));
        bench.draw(1).unwrap();
        bench.count().next = 501;
        let rest = if shape == Shape::Text { 501 } else { 600 };
        assert!(bench.draw_as(100, shape).unwrap().into_iter().eq(values.chain([rest])));
    }
}

#[test]
fn the_step_doubles_under_demand_up_to_its_limit_and_halves_at_rest() {
    let mut bench = Bench::new(json!({"step": 10, "maxStep": 40}));
    let sizes = [0, 0, 0, 0, 11, 11, 11].map(|minutes| {
        bench.pass(minutes * 60_000);
        let (before, held) = (bench.count().next, bench.status("orders").map_or(0, |status| status.held));
        if held == 0 {
            bench.client.warm("orders", bench.now.mono).unwrap();
        } else {
            bench.draw(held).unwrap();
        }
        bench.pass(100);
        bench.count().next - before
    });
    assert_eq!(sizes, [10, 20, 40, 40, 20, 10, 10]);
}

#[test]
fn a_request_that_cannot_be_met_uses_up_nothing() {
    let mut bench = Bench::new(json!({"max": 50_000}));
    assert_eq!(bench.draw(1), Ok(vec![1]));
    let next = bench.count().next;
    assert_eq!(bench.draw(100_000), Err(ErrorKind::Exhausted));
    assert_eq!(bench.count().next, next);
    assert!(bench.draw(49_999).unwrap().into_iter().eq(2..=50_000));

    let mut bench = Bench::new(json!({"mode": "Strict", "serial": {"prefix": "SO"}}));
    assert_eq!(bench.draw_as(1, Shape::Integers), Err(ErrorKind::WrongShape));
    assert_eq!(bench.draw(1), Ok(vec![20261224000001]));
}

#[test]
fn a_caller_after_midnight_is_not_served_by_a_fetch_from_before_it() {
    let mut bench = Bench::new(json!({"serial": {"digits": 4}}));
    bench.latency_ms = 400;
    bench.pass(59_400);
    let early = bench.ask("orders", 1, Shape::Text);
    bench.pass(700);
    let late = bench.ask("orders", 1, Shape::Text);
    assert_eq!([bench.answer_to(early), bench.answer_to(late)], [Ok(vec![202612240001]), Ok(vec![202612250001])]);
}

#[test]
fn a_segment_ends_with_its_date_by_either_clock() {
    for (wall_ms, mono_ms) in [(60_000, 0), (0, 60_000)] {
        let mut bench = Bench::new(json!({"serial": {}}));
        bench.draw(1).unwrap();
        let later = Reading { wall: bench.now.wall + wall_ms, mono: bench.now.mono + mono_ms };
        assert!(bench.client.take("orders", Want { count: 1, shape: Shape::Text }, later).is_none());
    }
}

#[test]
fn a_process_never_takes_again_what_it_was_granted() {
    let mut bench = Bench::new(json!({"mode": "Strict"}));
    bench.draw(5).unwrap();
    bench.count().next = 1;
    assert_eq!(bench.draw(1), Ok(vec![6]));
}

#[test]
fn a_sequence_that_was_just_created_is_waited_for_and_an_unknown_one_is_not_for_long() {
    let mut bench = Bench::new(json!({}));
    let (new, unknown) = (bench.ask("bills", 1, Shape::Text), bench.ask("blils", 1, Shape::Text));
    bench.pass(2500);
    bench.create("bills", json!({}));
    assert_eq!([bench.answer_to(new), bench.answer_to(unknown)], [Ok(vec![1]), Err(ErrorKind::Unknown)]);
    assert!(bench.now.mono < Mono(3500) && bench.status("blils").is_none());
}

#[test]
fn a_real_key_does_not_queue_behind_unknown_ones_and_they_do_not_flood_the_api_server() {
    let mut bench = Bench::new(json!({}));
    (0..400).for_each(|number| _ = bench.ask(&format!("guess-{number}"), 1, Shape::Text));
    bench.pass(100);
    assert_eq!(bench.draw(1), Ok(vec![1]));
    assert!(bench.now.mono < Mono(250));
    bench.pass(1000);
    assert!(bench.counter_calls < 110);
    bench.pass(10_000);
    assert_eq!((bench.answers.len(), bench.client.entries.len()), (400, 1));
}

#[test]
fn the_key_that_was_idle_longest_makes_room_for_another() {
    let mut bench = Bench::new(json!({}));
    bench.client.warm("orders", bench.now.mono).unwrap();
    for key in (0..1024).chain([0]).map(|number| format!("key-{number}")) {
        if !bench.counters.contains_key(&key) {
            bench.create(&key, json!({}));
        }
        let caller = bench.ask(&key, 1, Shape::Text);
        assert!(bench.answer_to(caller).is_ok(), "{key}");
    }
    assert_eq!(bench.client.entries.len(), 1024);
    assert_eq!(
        ["orders", "key-0", "key-1"].map(|key| bench.status(key).map(|it| it.held)),
        [Some(1000), Some(999), None]
    );
}

#[test]
fn seen_follows_each_segment_at_once_and_strict_values_within_seconds_or_at_the_stop() {
    let mut bench = Bench::on_a_database("Segments");
    bench.draw(1).unwrap();
    bench.pass(50);
    assert_eq!(bench.count().seen, 1001);

    let mut bench = Bench::on_a_database("Strict");
    (0..10).for_each(|_| _ = bench.draw(1));
    let calls = bench.counter_calls;
    bench.pass(3100);
    assert_eq!((bench.count().seen, bench.count().next, bench.counter_calls - calls), (11, 102, 2));
    bench.draw(1).unwrap();
    bench.client.stop();
    assert_eq!(bench.draw(1), Err(ErrorKind::Stopping));
    bench.pass(20);
    assert!(bench.client.has_stopped() && bench.count().seen == 12);
}

#[test]
fn a_stop_answers_a_waiting_caller_at_once() {
    let mut bench = Bench::new(json!({}));
    let waiting = bench.ask("orders", 1, Shape::Text);
    bench.pass(1);
    bench.client.stop();
    bench.pass(0);
    assert_eq!(bench.answers.remove(&waiting), Some(Err(ErrorKind::Stopping)));
}

#[test]
fn a_strict_ceiling_gets_ahead_of_a_generator_that_outruns_its_least_headroom() {
    let mut bench = Bench::on_a_database("Strict");
    bench.rivals_rate = 200;
    bench.draw(1).unwrap();
    assert_eq!(bench.status("orders").unwrap().tally.conflicts, 0);
}

#[test]
fn a_database_serves_up_to_the_ceiling_while_the_api_server_is_down() {
    let mut bench = Bench::on_a_database("Strict");
    bench.draw(1).unwrap();
    bench.is_cluster_down = true;
    for value in 2..102 {
        bench.pass(7000);
        assert_eq!(bench.draw(1), Ok(vec![value]));
    }
    assert_eq!(bench.draw(1), Err(ErrorKind::Unavailable));
}

#[test]
fn a_caller_waits_ten_seconds_for_a_store_that_is_down_and_thirty_for_one_that_is_busy() {
    for (fault, waits) in [(StoreFault::Unreachable, 10_000..12_000), (StoreFault::Busy, 30_000..30_001)] {
        let mut bench = Bench::on_a_database("Strict");
        bench.row = Err(fault);
        assert_eq!(bench.draw(1), Err(ErrorKind::Unavailable));
        assert!(waits.contains(&bench.now.mono.0), "{:?}", bench.now.mono);
    }
}

#[test]
fn trouble_is_reported_for_as_long_as_it_lasts_with_no_further_caller() {
    let mut bench = Bench::on_a_database("Segments");
    bench.row = Err(StoreFault::Unfit);
    assert_eq!(bench.draw(1), Err(ErrorKind::Misconfigured));
    for _ in 0..10 {
        bench.pass(60_000);
        let now = bench.now.wall;
        assert!(bench.count().trouble_at(now).unwrap().message.contains("it is broken"));
        assert!(bench.status("orders").unwrap().is_failing);
    }
    bench.row = Ok(1);
    bench.pass(30_000);
    assert_eq!((bench.count().trouble.clone(), bench.client.poll_timeout()), (None, None));
}

/// The size and life of the block that a client would get after one value, if it wanted a million.
fn block_after_one_value(spec: Value, ms_to_midnight: i64) -> (i64, i64) {
    let mut bench = Bench::new(spec);
    bench.draw(1).unwrap();
    bench.pass(MIDNIGHT_MS - ms_to_midnight - bench.now.wall.0);
    let count = bench.client.block_count("orders", 1_000_000, bench.now);
    let values = bench.client.take("orders", Want { count, shape: Shape::Text }, bench.now).unwrap().unwrap();
    (count, bench.client.block_life_ms("orders", &values, bench.now))
}

#[test]
fn a_block_is_what_is_in_hand_and_a_ten_thousandth_of_what_is_left() {
    assert_eq!(block_after_one_value(json!({}), 30_000), (999, 5_000));
    assert_eq!(block_after_one_value(json!({"max": 200_001, "step": 500}), 30_000), (20, 5_000));
    assert_eq!(block_after_one_value(json!({"serial": {"digits": 4}, "step": 500}), 30_000), (1, 5_000));
}

#[test]
fn a_block_of_serials_ends_with_its_period() {
    // The API server's time counts from when the read was sent, so the end comes early by that call's 5 ms.
    assert_eq!(block_after_one_value(json!({"serial": {}}), 2_000), (99, 1_995));
}

#[test]
fn values_that_were_taken_just_before_a_seed_are_not_lent() {
    let mut bench = Bench::new(json!({}));
    bench.draw(1).unwrap();
    let values = bench.client.take("orders", Want { count: 5, shape: Shape::Text }, bench.now).unwrap().unwrap();
    bench.client.handle_question("orders", Question::Seed { last: 50, only_if: None }, 0, bench.now);
    bench.pass(100);
    assert_eq!(bench.client.block_life_ms("orders", &values, bench.now), block::NO_LIFE_MS);
    assert_eq!(bench.draw(1), Ok(vec![51]));
}

#[test]
fn a_seed_is_refused_if_another_takes_values_between_its_look_and_its_addition() {
    let mut bench = Bench::on_a_database("Segments");
    bench.draw(1).unwrap();
    bench.client.handle_question("orders", Question::Seed { last: 5000, only_if: None }, 0, bench.now);
    let is_adding =
        |(_, call): &(Mono, Action<u32>)| matches!(call, Action::CallStore { call: StoreCall::Add(..), .. });
    bench.run_until(|bench| bench.out.iter().any(is_adding), bench.now.mono + 1000);
    bench.row = bench.row.map(|row| row + 10);
    bench.pass(1000);
    assert_eq!((bench.answers.remove(&0), bench.row), (Some(Err(ErrorKind::BadSeed)), Ok(1011)));
}
