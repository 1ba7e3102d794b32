use std::collections::HashSet;

use snowlease_core::id::shard::Gene;

use super::*;

fn default_bench() -> Bench {
    Bench::new(terms(Settings::default()))
}

/// Draws until refused.
fn drain(bench: &mut Bench, count: u32) -> (Vec<i64>, Refusal) {
    let mut ids = Vec::new();
    loop {
        match bench.take(Request::plain(count)) {
            Ok(more) => ids.extend(more),
            Err(refusal) => return (ids, refusal),
        }
    }
}

#[test]
fn a_clock_that_shows_t_then_t_minus_one_then_t_repeats_nothing() {
    for policy in ["Continue", "Refuse"] {
        let mut bench = Bench::new(terms(Settings { on_clock_rollback: text(policy), ..Settings::default() }));
        bench.elapsed = 10;
        let first = bench.one().unwrap();
        bench.offset = -1;
        let during = bench.one();
        bench.offset = 0;
        let (expected_during, skipped) =
            if policy == "Refuse" { (Err(Refusal::Wait { ms: 1 }), 0) } else { (Ok(first + 1), 1) };
        assert_eq!((during, bench.one()), (expected_during, Ok(first + 1 + skipped)));
    }
}

#[test]
fn refuse_answers_a_long_rollback_with_an_error() {
    let mut bench = Bench::new(terms(Settings { on_clock_rollback: text("Refuse"), ..Settings::default() }));
    bench.offset = -51;
    assert_eq!(bench.one(), Err(Refusal::ClockRolledBack { ms: 51 }));
}

#[test]
fn a_full_sequence_borrows_one_second_and_then_waits_for_elapsed_time_alone() {
    let mut bench = Bench::new(terms(Settings { fields: text("t41 w10 s2"), ..Settings::default() }));
    let (ids, refusal) = drain(&mut bench, 1);
    assert_eq!((ids.len(), refusal), (1_001 * 4, Refusal::Wait { ms: 1 }));
    assert_eq!(bench.time_of(ids[ids.len() - 1]), START + 1_000);
    (bench.elapsed, bench.offset) = (10, -8 * 3_600_000);
    assert_eq!(drain(&mut bench, 1).0.len(), 10 * 4);
}

#[test]
fn batches_leave_room_for_a_caller_who_wants_one() {
    let mut bench = default_bench();
    assert!(matches!(drain(&mut bench, 100_000).1, Refusal::Wait { .. }));
    assert!(drain(&mut bench, 1).0.len() >= 100 * 4096);
}

#[test]
fn a_busy_generator_uses_every_sequence_number() {
    let mut bench = default_bench();
    let mut issued = 0;
    for elapsed in 0..500 {
        bench.elapsed = elapsed;
        issued += bench.take(Request::plain(4096)).unwrap().len();
    }
    assert_eq!((issued, bench.generator.point()), (500 * 4096, START + 500));
}

#[test]
fn at_low_traffic_ids_spread_evenly_over_shards_also_in_pairs() {
    for shards in [2, 10, 16, 1024] {
        let mut bench = default_bench();
        let mut counts = [vec![0; shards], vec![0; shards]];
        for round in 1..=400 * shards {
            bench.elapsed = round as i64;
            for position in &mut counts {
                position[bench.one().unwrap() as usize % shards] += 1;
            }
        }
        assert!(counts.iter().flatten().all(|count| (300..500).contains(count)), "{shards} shards: {counts:?}");
    }
}

#[test]
fn the_default_reserve_holds_245_million_ids_whose_timestamps_stand_still() {
    let mut bench = default_bench();
    bench.elapsed = 68 * 3_600_000;
    assert_eq!(bench.generator.reserve_ids_left(), 245_760_000);
    let ids = bench.take(Request::plain(4097)).unwrap();
    assert_eq!([0, 4095, 4096].map(|index| bench.time_of(ids[index]) - START), [540_000, 540_000, 540_001]);
    assert_eq!(bench.generator.reserve_ids_left(), 245_760_000 - 4097);
}

#[test]
fn a_spent_reserve_refuses_until_a_renewal_and_a_refusal_uses_nothing() {
    let mut bench = Bench::new(terms(Settings { reserve: text("1ms"), ..Settings::default() }));
    bench.elapsed = 700_000;
    assert_eq!(bench.take(Request::plain(4097)), Err(Refusal::WindowSpent));
    assert_eq!(drain(&mut bench, 1).0.len(), 4096);
    bench.generator.move_to(Window { end: START + 1_300_000, ..*bench.generator.window() });
    let id = bench.one().unwrap();
    assert_eq!(bench.time_of(id), START + 700_000);
}

#[test]
fn on_expiry_refuse_never_gives_a_stale_timestamp() {
    let mut bench = Bench::new(terms(Settings { on_expiry: text("Refuse"), ..Settings::default() }));
    bench.elapsed = 599_999;
    let id = bench.one().unwrap();
    assert_eq!(bench.time_of(id), START + 599_999);
    bench.elapsed = 600_000;
    assert_eq!(bench.one(), Err(Refusal::WindowSpent));
}

#[test]
fn the_layouts_last_tick_is_followed_by_an_error_and_never_a_wrap() {
    let settings = Settings { fields: text("t10 w2 s2"), epoch: text("2026-01-01"), ..Settings::default() };
    let mut bench = Bench::new(terms(settings));
    bench.elapsed = 1_023;
    let (ids, refusal) = drain(&mut bench, 1);
    assert_eq!((ids.len(), refusal), (4, Refusal::LayoutRunOut { at: START + 1_024 }));
    bench.elapsed = 5_000;
    assert_eq!(bench.one(), Err(refusal));
}

#[test]
fn a_lower_worker_id_starts_at_a_later_tick() {
    let mut bench = default_bench();
    let before = bench.one().unwrap();
    bench.generator.move_to(Window { worker: WorkerId(0), ..*bench.generator.window() });
    assert!(bench.one().unwrap() > before);
}

#[test]
fn a_batch_that_would_take_too_long_is_refused_at_once() {
    let mut bench = Bench::new(terms(Settings { fields: text("t41 w10 s1"), ..Settings::default() }));
    assert_eq!(bench.take(Request::plain(60_001)), Err(Refusal::BatchTooSlow { most: 60_000 }));
}

#[test]
fn whatever_the_clock_does_every_id_is_new_and_its_whole_tick_lies_in_the_window() {
    let mut issued = 0;
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (fields, tick) = (["t41 w3 s3", "t41 s3 w3", "s3 t41 w3"][rng.usize(..3)], [1, 7, 1_000][rng.usize(..3)]);
        let settings = Settings { fields: text(fields), tick: Some(format!("{tick}ms")), ..Settings::default() };
        let terms = terms(Settings { reserve: Some(format!("{}ms", rng.i64(0..10) * tick)), ..settings });
        let start = START + rng.i64(0..3 * tick);
        let window = Window { worker: WorkerId(5), start, end: start + rng.i64(0..60 * tick), terms };
        let (mut bench, mut seen, mut last) = (Bench::in_window(window), HashSet::new(), -1);
        for _ in 0..200 {
            bench.elapsed += rng.i64(0..=tick / 2 + 1);
            bench.offset = if rng.u8(..20) == 0 { rng.i64(-50..20) * tick } else { bench.offset };
            let (key, shards) = (rng.u64(..), rng.i64(1..=8));
            let gene = Gene::new(&key.to_string().parse().unwrap(), shards, &terms.layout).ok().filter(|_| rng.bool());
            let request = Request { count: rng.u32(1..12), gene: gene.unwrap_or(Gene::ANY) };
            for id in bench.take(request).unwrap_or_default() {
                let time = bench.time_of(id);
                assert!(window.start <= time && time + tick <= window.end, "seed {seed}");
                assert!(time + tick <= bench.generator.point(), "seed {seed}");
                assert!(seen.insert(id) && (id > last || !terms.layout.has_time_on_top()), "seed {seed}");
                assert!(gene.is_none() || id as u64 % shards as u64 == key % shards as u64, "seed {seed}");
                (last, issued) = (id, issued + 1);
            }
        }
    }
    assert!(issued > 20_000, "only {issued} IDs were issued");
}
