use clap::{Args, Command, FromArgMatches};
use proptest::prelude::*;
use serde_json::{Value, json};
use snowlease_core::id::layout::PRESETS;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::pool::Pool;

use super::*;
use crate::fixtures::{DAY, NOW, seeded};

fn planned(flags: &str) -> Result<Plan> {
    let command = Options::augment_args(Command::new("plan")).no_binary_name(true);
    plan(&Options::from_arg_matches(&command.try_get_matches_from(flags.split(' '))?)?, Some("shop"), NOW)
}

fn refusal(flags: &str) -> String {
    format!("{:#}", planned(flags).unwrap_err())
}

/// The pools that the written files make.
fn pools_of(plan: &Plan) -> Vec<Pool> {
    let files = plan.files().unwrap().into_iter().filter(|(name, _)| name.starts_with("values"));
    let pool = |(_, text): (_, String)| {
        let values: Value = serde_saphyr::from_str(&text).unwrap();
        let spec: WorkerIdPoolSpec = serde_json::from_value(values["pools"]["default"].clone()).unwrap();
        spec.settings().check(NOW).unwrap()
    };
    files.map(pool).collect()
}

fn ranges_and_lead(flags: &str) -> (Vec<(u32, u32)>, i64) {
    let pools = pools_of(&planned(flags).unwrap());
    (pools.iter().map(|pool| (pool.first_worker.0, pool.last_worker.0)).collect(), pools[0].lead_ms / DAY)
}

fn id(layout: Layout, time: UnixMs, worker: u32, sequence: i64) -> i64 {
    layout.compose(layout.tick_at(time), WorkerId(worker), sequence)
}

fn twitter_id(time: UnixMs, worker: u32) -> i64 {
    id(Layout::preset("twitter").unwrap(), time, worker, 0)
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn new_ids_are_above_all_that_the_old_generator_can_issue_and_clusters_never_meet(
        preset in prop::sample::select(PRESETS.iter().map(|preset| preset.0).filter(|name| !["leaf", "yitter", "seata", "uid-generator"].contains(name)).collect::<Vec<_>>()),
        ahead in -30 * DAY..400 * DAY,
        overlap in DAY..500 * DAY,
        installed_after in 0..100 * DAY,
        clusters in 1..9usize,
        to_wide: bool,
    ) {
        let old = Layout::preset(preset).unwrap();
        let largest = id(old, NOW + ahead, 1, 0);
        let layout = if to_wide && old.tick_ms() == 1 { " --layout wide" } else { "" };
        let flags = format!("--from {preset} --largest-id {largest} --pods 10 --clusters {clusters} --overlap {overlap}ms{layout}");
        let pools = pools_of(&planned(&flags).unwrap());
        prop_assert_eq!(pools.len(), clusters);
        let old_clock_when_stopped = NOW + ahead.max(0) + installed_after + overlap - old.tick_ms();
        let highest_old = id(old, old_clock_when_stopped, old.last_worker().0, -1);
        for (index, pool) in pools.iter().enumerate() {
            prop_assert!(id(pool.terms.layout, NOW + installed_after, 0, 0) > highest_old);
            prop_assert!(pool.capacity() >= 20);
            prop_assert_eq!(pool.terms.layout, pools[0].terms.layout);
            prop_assert!(pools[..index].iter().all(|other| other.last_worker < pool.first_worker));
        }
    }
}

#[test]
fn mybatis_plus_gets_a_lead_that_grows_by_what_its_largest_id_is_ahead() {
    let flags = |time| format!("--from MyBatis_Plus --largest-id {} --pods 200 --clusters 2", twitter_id(time, 9));
    assert_eq!(ranges_and_lead(&flags(NOW - 1)), (vec![(0, 511), (512, 1023)], 365));
    assert_eq!(ranges_and_lead(&flags(NOW + 30 * DAY)).1, 395);
    let notes = planned(&flags(NOW + 30 * DAY)).unwrap().heading();
    assert!(notes.contains("from the future") && notes.contains(&(NOW + 365 * DAY).in_words()), "{notes}");
    assert!(planned(&flags(NOW - 30 * DAY)).unwrap().heading().contains("CHECK the largest ID"));
}

#[test]
fn leaf_gets_a_high_range_or_else_a_lead() {
    let leaf =
        |time, worker, more| ranges_and_lead(&format!("--from leaf --largest-id {} {more}", twitter_id(time, worker)));
    assert_eq!(leaf(NOW - 1, 3, "--pods 100 --clusters 2"), (vec![(512, 767), (768, 1023)], 0));
    assert_eq!(leaf(NOW - 1, 3, "--pods 200 --clusters 2 --highest-worker 99"), (vec![(200, 611), (612, 1023)], 0));
    assert_eq!(leaf(NOW - 1, 299, "--pods 9 --clusters 1 --highest-worker 5"), (vec![(600, 1023)], 0));
    assert_eq!(leaf(NOW + DAY / 2, 3, "--pods 9 --clusters 1"), (vec![(512, 1023)], 1));
    assert_eq!(leaf(NOW - 1, 3, "--pods 200 --clusters 2"), (vec![(0, 511), (512, 1023)], 365));
    assert_eq!(leaf(NOW - 1, 700, "--pods 9 --clusters 1"), (vec![(0, 1023)], 365));
    assert_eq!(leaf(NOW - 1, 3, "--pods 9 --clusters 1 --layout wide"), (vec![(0, 16383)], 365));
}

#[test]
fn an_epoch_or_fields_of_ones_own_are_kept() {
    for (from, fields) in [("hutool", "t41 d5 w5 s12"), ("t42,w9,s12", "t42 w9 s12")] {
        let old = Layout::new(fields, 1, UnixMs(1_577_836_800_000)).unwrap();
        let flags =
            format!("--from {from} --epoch 2020-01-01 --largest-id {} --pods 1 --clusters 1", id(old, NOW, 0, 0));
        assert_eq!(pools_of(&planned(&flags).unwrap())[0].terms.layout, old.with_epoch(old.epoch() - 365 * DAY));
    }
}

#[test]
fn pods_that_the_layout_cannot_hold_are_refused_with_the_way_out() {
    assert!(planned("--from none --pods 256 --clusters 2").is_ok());
    let refused = refusal("--from none --pods 257 --clusters 2");
    assert!(refused.contains("512 worker IDs for each cluster, and 257 pods need 514"), "{refused}");
    assert!(refused.contains("--layout wide") && planned("--from none --pods 257 --clusters 2 --layout wide").is_ok());
    assert!(refusal("--from none --pods 9000 --clusters 1").contains("a pool each"));
}

#[test]
fn a_plan_that_would_not_be_safe_is_refused() {
    let recent = twitter_id(NOW, 0);
    for (flags, cause) in [
        ("--from hutool".into(), "give --largest-id"),
        ("--from hutol --largest-id 1".into(), "no layout preset"),
        ("--from hutool --largest-id 2.1e18".into(), "not an ID"),
        (format!("--from hutool --largest-id {}", i64::MAX), "would run out"),
        (format!("--from redis --key a --largest-id {}", i64::MAX), "would run out"),
        (format!("--from hutool --largest-id {recent} --layout javascript"), "grow more slowly"),
        (format!("--from hutool --largest-id {recent} --overlap 0"), "under a day"),
        (format!("--from hutool --largest-id {recent} --highest-worker 3"), "does not apply"),
        ("--from w10,t41,s12 --largest-id 1".into(), "no time on top"),
        ("--from none --largest-id 1".into(), "name the generator"),
        ("--from redis --largest-id 1".into(), "give --key"),
        ("--from redis --largest-id 1 --key snowflake".into(), "reserved"),
    ] {
        let refused = refusal(&format!("{flags} --pods 1 --clusters 1"));
        assert!(refused.contains(cause), "{flags}: {refused}");
    }
}

#[test]
fn an_auto_increment_column_and_each_cluster_get_numbers_of_their_own() {
    let plan = planned("--from AUTO_INCREMENT --largest-id 5000 --pods 5 --clusters 2").unwrap();
    let rules = plan.clusters.iter().map(|cluster| cluster.sequence.as_ref().unwrap().resolve().unwrap());
    assert_eq!(
        rules.map(|rules| (rules.start, rules.stride, rules.offset)).collect::<Vec<_>>(),
        [(5001, 3, 2), (5001, 3, 0)]
    );
    assert!(plan.heading().contains("auto_increment_increment=3 and auto_increment_offset=1"));
}

#[test]
fn a_shared_counter_keeps_its_key_and_the_pool_stays_above_it() {
    let largest = twitter_id(NOW + 10 * DAY, 0);
    let plan =
        planned(&format!("--from redis --key {{Order}}:id#1 --largest-id {largest} --pods 5 --clusters 1")).unwrap();
    let sequence: IdSequence = serde_saphyr::from_str(&plan.files().unwrap()[1].1).unwrap();
    assert_eq!((sequence.key().as_str(), sequence.spec.settings.floor), ("{Order}:id#1", Some(largest + 1)));
    assert_eq!(json!(sequence.metadata), json!({"name": "order--id-1", "namespace": "shop"}));
    assert!(id(pools_of(&plan)[0].terms.layout, NOW, 0, 0) > largest);
}

#[test]
fn the_text_for_one_cluster_is_a_values_file_without_the_charts_own_pool() {
    let text = planned("--from leaf-segment --key order --largest-id 9 --pods 5 --clusters 1 --pool orders").unwrap();
    let range = json!({"min": 0, "max": 1023});
    let pool = json!({"cluster": "cluster-1-of-1-d441539a", "layout": {"preset": "twitter"}, "workerIds": range});
    let values: Value = serde_saphyr::from_str(&text.to_string()).unwrap();
    assert_eq!(values, json!({"pools": {"default": null, "orders": pool}}));
}

#[test]
fn two_clusters_of_any_plans_have_one_name_only_if_they_have_one_range() {
    let leaf = format!("leaf --largest-id {}", twitter_id(NOW - 1, 3));
    let mut ranges = BTreeMap::new();
    for from in ["none".into(), leaf.clone(), format!("{leaf} --highest-worker 99")] {
        for clusters in 1..=4 {
            let plan = planned(&format!("--from {from} --pods 5 --clusters {clusters}")).unwrap();
            for spec in plan.clusters.iter().map(|cluster| cluster.values.pools["default"].clone().unwrap()) {
                assert_eq!(ranges.insert(spec.cluster.unwrap(), spec.worker_ids), None);
            }
        }
    }
    assert_eq!(ranges.len(), 30);
}
