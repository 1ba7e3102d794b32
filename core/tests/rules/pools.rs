use snowlease_core::id::layout::Tick;
use snowlease_core::id::terms::OnExpiry;
use snowlease_core::lease::pool::Pool;

use super::*;

fn range(fields: &str, min: i64, max: i64) -> Pool {
    let epoch = text("2026-01-01");
    Settings { fields: text(fields), epoch, min_worker: Some(min), max_worker: Some(max), ..Settings::default() }
        .check(START)
        .unwrap()
}

#[test]
fn the_defaults_are_twitters_layout_and_a_ten_minute_window() {
    let pool = Settings::default().check(START).unwrap();
    let Terms { window_ms, reserve_ms, max_window_ms, max_clock_wait_ms, .. } = pool.terms;
    assert_eq!((window_ms, reserve_ms, max_window_ms, max_clock_wait_ms), (600_000, 60_000, 3_600_000, 50));
    assert_eq!((pool.capacity(), pool.terms.layout.epoch()), (1024, UnixMs(1288834974657)));
    assert_eq!(terms(Settings { on_expiry: text(" refuse"), ..Settings::default() }).on_expiry, OnExpiry::Refuse);
}

#[test]
fn an_impossible_pool_names_the_reason() {
    let default = Settings::default;
    for (settings, reason) in [
        (Settings { fields: text("t42 w10 s12"), ..default() }, "64 bits"),
        (Settings { epoch: text("2030-01-01"), ..default() }, "in the future"),
        (Settings { epoch: text("2026-06-01"), lead: text("1y"), ..default() }, "in the future"),
        (Settings { fields: text("t30 w10 s12"), ..default() }, "ran out"),
        (Settings { lead: text("60y"), ..default() }, "ran out"),
        (Settings { window: text("1m"), reserve: text("61s"), ..default() }, "shorter than the window"),
        (Settings { window: text("2h"), ..default() }, "within maxWindow"),
        (Settings { window: text("600"), ..default() }, "a number and a unit"),
        (Settings { tick: text("10s"), window: text("30s"), ..default() }, "five ticks"),
        (Settings { max_worker: Some(1024), ..default() }, "which has 0 to 1023"),
        (Settings { datacenter: Some(32), ..default() }, "no datacenter 32"),
        (Settings { preset: text("leaf"), datacenter: Some(0), ..default() }, "no datacenter 0"),
        (Settings { preset: text("flake"), ..default() }, "choose one of twitter"),
        (Settings { on_expiry: text("never"), ..default() }, "neither Reserve nor Refuse"),
    ] {
        let message = settings.check(START).unwrap_err().to_string();
        assert!(message.contains(reason), "{message:?} lacks {reason:?}");
    }
}

#[test]
fn a_datacenter_is_a_block_of_worker_ids() {
    let pool = Settings { datacenter: Some(3), ..Settings::default() }.check(START).unwrap();
    assert_eq!((pool.first_worker, pool.last_worker), (WorkerId(96), WorkerId(127)));
}

#[test]
fn a_lead_keeps_new_ids_above_all_that_an_old_generator_makes_until_it_ends() {
    const YEAR_MS: i64 = 365 * 86_400_000;
    let old = terms(Settings::default()).layout;
    let first = Bench::new(terms(Settings { lead: text("1y"), ..Settings::default() })).one().unwrap();
    assert!(first > old.compose(old.tick_at(START + YEAR_MS - 1), old.last_worker(), 4095));
    assert!(first < old.compose(old.tick_at(START + YEAR_MS + 1), WorkerId(0), 0));
}

#[test]
fn pools_collide_unless_their_worker_bits_or_their_sizes_keep_them_apart() {
    let collide = |a: Pool, b: Pool| a.could_collide(&b, START);
    assert!(collide(range("t41 d5 w5 s12", 0, 100), range("t41 w10 s12", 100, 200)));
    assert!(!collide(range("t41 d5 w5 s12", 0, 99), range("t41 w10 s12", 100, 200)));
    assert!(collide(range("t41 w10 s12", 0, 99), range("t41 w14 s8", 100, 200)));
    assert!(!collide(range("t41 w10 s12", 0, 511), range("t41 w14 s8", 8192, 16383)));
    let preset = |name| Settings { preset: text(name), ..Settings::default() }.check(START).unwrap();
    assert!(collide(preset("twitter"), preset("discord")));
    assert!(!collide(preset("twitter"), preset("javascript")));
}

#[test]
fn pools_that_are_said_not_to_collide_share_no_id() {
    let all_ids = |pool: &Pool| {
        let (layout, mut ids) = (pool.terms.layout, std::collections::HashSet::new());
        for worker in pool.first_worker.0..=pool.last_worker.0 {
            for (tick, sequence) in
                (0..layout.end_tick().0).flat_map(|t| (0..layout.sequence_size()).map(move |s| (t, s)))
            {
                ids.insert(layout.compose(Tick(tick), WorkerId(worker), sequence));
            }
        }
        ids
    };
    let mut apart = 0;
    for seed in 0..3_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [a, b] = [(); 2].map(|()| {
            let mut fields = ["t3", "d1", "w2", "s2"];
            rng.shuffle(&mut fields);
            let min = rng.i64(0..8);
            range(&fields.join(" "), min, rng.i64(min..8))
        });
        if !a.could_collide(&b, START) {
            apart += 1;
            assert!(all_ids(&a).is_disjoint(&all_ids(&b)), "{a:?} {b:?}");
        }
    }
    assert!(apart > 100, "only {apart} pairs were kept apart");
}
