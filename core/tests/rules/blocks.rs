use snowlease_core::block::{Segment, id_count};
use snowlease_core::id::shard::Gene;

use super::*;

#[test]
fn a_runs_segments_are_its_ids_and_no_others() {
    let mut crossed_ticks = 0;
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fields = ["t41 w3 s3", "t41 s3 w3", "s3 t41 w3", "w3 t41 s3", "t41 d2 s5 w3"][rng.usize(..5)];
        let terms = terms(Settings { fields: text(fields), ..Settings::default() });
        let Bench { generator, .. } = Bench::new(terms);
        let gene = Gene::new(&seed.to_string().parse().unwrap(), rng.i64(1..=8), &terms.layout).unwrap_or(Gene::ANY);
        let now = Now { mono: Mono(0), time: START + rng.i64(0..9), rolled_back_ms: 0, step_ms: 0 };
        let plan = generator.plan(Request { count: rng.u32(1..60), gene }, now, &mut rng).unwrap();
        let run = generator.clone().commit(plan);

        let spelt_out = |Segment { first, count, stride }| (0..count).map(move |index| first + index * stride);
        assert_eq!(run.segments().flat_map(spelt_out).collect::<Vec<_>>(), run.collect::<Vec<_>>(), "seed {seed}");
        assert!(run.segments().all(|segment| segment.count > 0), "seed {seed}");
        crossed_ticks += run.segments().count() - 1;
    }
    assert!(crossed_ticks > 1_000, "{crossed_ticks}");
}

#[test]
fn a_block_is_at_most_ten_milliseconds_of_the_layout() {
    let count = |wanted, settings| id_count(wanted, &Bench::new(terms(settings)).generator, START);
    assert_eq!([3, 10_000_000].map(|wanted| count(wanted, Settings::default())), [3, 40_960]);
    assert_eq!(count(9, Settings { fields: text("t31 w10 s4"), tick: text("1s"), ..Settings::default() }), 1);
}

#[test]
fn a_block_takes_a_ten_thousandth_of_the_reserve_and_one_at_its_end() {
    let after_the_window = START + 700_000;
    let count = |reserve| {
        let generator = Bench::new(terms(Settings { reserve: text(reserve), ..Settings::default() })).generator;
        id_count(40_000, &generator, after_the_window)
    };
    assert_eq!(["60s", "1s", "2ms"].map(count), [24_576, 409, 1]);
}
