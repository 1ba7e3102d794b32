use std::num::NonZeroU32;

use snowlease_core::id::layout::{Layout, PRESETS};
use snowlease_core::id::spread::{largest_power_of_two, shards_reached};

use super::*;

#[test]
fn on_every_preset_a_pods_ids_reach_the_shards_that_are_promised_and_each_about_as_often() {
    const EACH: u32 = 200;
    for (preset, ..) in PRESETS {
        let terms = terms(Settings { preset: text(preset), epoch: text("2025-01-01"), ..Settings::default() });
        for shards in [2, 7, 10, 16, 100, 384, 1024] {
            let reached = shards_reached(&terms.layout, NonZeroU32::new(shards).unwrap());
            let window = Window { worker: WorkerId(5), start: START, end: START + 365 * 86_400_000, terms };
            let (mut bench, mut counts) = (Bench::in_window(window), vec![0; shards as usize]);
            for _ in 0..EACH * reached {
                bench.elapsed += bench.rng.i64(1..20) * terms.layout.tick_ms();
                counts[bench.one().unwrap() as usize % shards as usize] += 1;
            }
            counts.retain(|&count| count > 0);
            assert_eq!(counts.len(), reached as usize, "{preset}, {shards} shards");
            assert!(counts.iter().all(|count| EACH.abs_diff(*count) < 75), "{preset}, {shards} shards: {counts:?}");
        }
    }
}

#[test]
fn the_manual_gives_each_presets_largest_power_of_two() {
    let manual = include_str!("../../../docs/configuration.md");
    for (preset, ..) in PRESETS {
        let said = match largest_power_of_two(&Layout::preset(preset).unwrap()) {
            1 => "| odd N only |".to_owned(),
            power if power > u32::MAX.into() => "| any N |".to_owned(),
            power => format!("| {power} |"),
        };
        let is_its_row = |line: &str| line.contains(&format!("`{preset}`")) && line.ends_with(&said);
        assert!(manual.lines().any(is_its_row), "{preset} {said}");
    }
}
