use snowlease_core::id::layout::{Layout, LayoutError, PRESETS, Tick};
use snowlease_core::lease::pool::PoolError;

use super::*;

#[test]
fn the_presets_decode_real_ids() {
    for (presets, id, time, datacenter, worker, sequence) in [
        (&["twitter", "MyBatis Plus", " hutool\n"][..], 1050118621198921728, 1539202764211, Some(10), 27, 0),
        (&["leaf"], 1169786042799259000, 1567733700834, None, 39, 3448),
        (&["discord"], 175928847299117063, 1462015105796, Some(1), 0, 7),
        (&["cosid"], 295913926632165376, 1647754577924, None, 5, 0),
        (&["baidu"], 180363646902239241, 1484799346000, None, 4, 9),
        (&["ShardingSphere"], 725026630224842752, 1650818218989, None, 1, 0),
        (&["shardingsphere-china"], 725026630224842752, 1650789418989, None, 1, 0),
        (&["katsubushi"], 354103658909954052, 1504495291211, None, 999, 4),
        (&["yitter"], 129053495681099, 1613643603094, None, 1, 11),
        (&["Seata"], 1117045852021698561, 1625823977787, None, 124, 1),
    ] {
        for preset in presets {
            let layout = Layout::preset(preset).unwrap();
            let parts = layout.decode(id).unwrap();
            assert_eq!(
                (parts.time.0, parts.datacenter, parts.worker, parts.sequence),
                (time, datacenter, worker, sequence)
            );
            assert_eq!(layout.compose(layout.tick_at(parts.time), parts.worker_id, sequence), id, "{preset}");
        }
    }
}

#[test]
fn sonyflake_keeps_its_machine_in_the_low_bits_and_counts_in_centiseconds() {
    for (preset, epoch) in [("sonyflake", 1409529600000), ("sonyflake-v2", 1735689600000)] {
        let parts = Layout::preset(preset).unwrap().decode(100 << 24 | 3 << 16 | 513).unwrap();
        assert_eq!((parts.time.0, parts.sequence, parts.worker), (epoch + 1_000, 3, 513));
    }
}

#[test]
fn uid_generators_default_decodes_but_no_pool_issues_from_it() {
    let settings = Settings { preset: text("UidGenerator"), ..Settings::default() };
    let parts = settings.layout().unwrap().decode(100 << 35 | 70_000 << 13 | 9).unwrap();
    assert_eq!((parts.time.0, parts.worker, parts.sequence), (1463673700000, 70_000, 9));
    // Its source says 2024-11-20 21:24:16, in UTC+8.
    assert_eq!(settings.check(START), Err(PoolError::RunOut(UnixMs(1732109056000))));
}

#[test]
fn the_presets_for_javascript_stay_within_53_bits_and_every_other_preset_is_usable() {
    assert_eq!(["JavaScript", "yitter"].map(|name| Layout::preset(name).unwrap().max_id()), [(1 << 53) - 1; 2]);
    assert_eq!(Layout::preset("wide").unwrap().last_worker(), WorkerId(16_383));
    for (preset, fields, ..) in PRESETS.into_iter().filter(|preset| preset.0 != "uid-generator") {
        assert_eq!(terms(Settings { preset: text(preset), ..Settings::default() }).layout.fields(), fields);
    }
}

#[test]
fn fields_may_be_typed_loosely() {
    let layout = |fields| Layout::new(fields, 1, UnixMs(0));
    assert_eq!(layout(" T41,  d05, W5\ts12\r\n"), layout("t41 d5 w5 s12"));
}

#[test]
fn impossible_fields_are_refused_with_the_cause() {
    for (fields, error) in [
        ("t42 d5 w5 s12", LayoutError::TooManyBits(64)),
        ("t255 w255 s255", LayoutError::TooManyBits(765)),
        ("t41 s12", LayoutError::Missing('w')),
        ("t41 w5 w5 s12", LayoutError::Repeated('w')),
        ("t41 w0 s12", LayoutError::BadField("w0".into())),
        ("t41 é1", LayoutError::BadField("é1".into())),
        ("t20 d16 w16 s1", LayoutError::TooManyWorkerBits(32)),
    ] {
        assert_eq!(Layout::new(fields, 1, UnixMs(0)), Err(error));
    }
}

#[test]
fn any_order_and_widths_decode_to_what_was_composed() {
    for seed in 0..2_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut fields = ['t', 'd', 'w', 's'].map(|letter| format!("{letter}{}", rng.u8(1..16)));
        rng.shuffle(&mut fields);
        let layout = Layout::new(&fields.join(" "), rng.i64(1..2_000), START).unwrap();
        assert_eq!(layout.fields(), fields.join(" "));
        assert_eq!(layout.has_time_on_top(), fields[0].starts_with('t'));
        let (tick, worker) = (Tick(rng.i64(0..layout.end_tick().0)), WorkerId(rng.u32(..=layout.last_worker().0)));
        let sequence = rng.i64(0..layout.sequence_size());
        let parts = layout.decode(layout.compose(tick, worker, sequence)).unwrap();
        assert_eq!((parts.time, parts.worker_id, parts.sequence), (layout.start_of(tick), worker, sequence));
        assert_eq!(layout.decode(layout.max_id() + 1), None);
    }
}

#[test]
fn no_text_makes_a_parser_panic() {
    let pieces =
        ["t", "w", "s", "D", "41", "0", "9223372036854775807", "-", ",", " ", "é", "\0", "y", "ms", ".", ":", "Z"];
    let mut accepted = 0;
    for seed in 0..100_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let noise: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let layout = Layout::preset("twitter").unwrap();
        accepted += usize::from(snowlease_core::id::shard::decode(&noise, rng.bool(), &layout).is_ok());
        accepted += usize::from(noise.parse::<snowlease_core::id::workers::WorkerSet>().is_ok());
        let mut settings = Settings::default();
        let Settings { fields, tick, epoch, lead, window, reserve, .. } = &mut settings;
        *[fields, tick, epoch, lead, window, reserve][rng.usize(..6)] = Some(noise);
        accepted += usize::from(settings.check(START).map_err(|error| error.to_string()).is_ok());
    }
    assert!(accepted > 1_000, "the noise rarely gets past the first check");
}
