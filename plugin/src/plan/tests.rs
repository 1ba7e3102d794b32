use clap::{Args, Command, FromArgMatches};
use proptest::prelude::*;
use serde_json::{Value, json};
use snowlease_core::id::layout::{Layout, PRESETS};
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::pool::Pool;

use super::*;
use crate::fixtures::{DAY, NOW, seeded};

fn planned(flags: &str) -> Result<Plan> {
    let command = Options::augment_args(Command::new("plan")).no_binary_name(true);
    plan(&Options::from_arg_matches(&command.try_get_matches_from(flags.split(' '))?)?, Some("shop"), NOW)
}

/// Each cluster's sequences, as the written files have them.
fn specs(flags: &str) -> Vec<Vec<Value>> {
    let files = planned(flags).unwrap().files().unwrap().into_iter().filter(|(name, _)| name.starts_with("sequence"));
    let manifests = files.map(|(_, text)| serde_saphyr::from_multiple::<Value>(&text).unwrap());
    manifests.map(|manifests| manifests.iter().map(|manifest| manifest["spec"].clone()).collect()).collect()
}

fn only_spec(flags: &str) -> Value {
    specs(&format!("{flags} --pods 1 --clusters 1"))[0][0].clone()
}

fn today(format: &str) -> String {
    jiff::Timestamp::from_millisecond(NOW.0).unwrap().strftime(format).to_string()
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
        preset in prop::sample::select(PRESETS.iter().map(|preset| preset.0).filter(|name| !["leaf", "seata", "uid-generator"].contains(name)).collect::<Vec<_>>()),
        ahead in -30 * DAY..400 * DAY,
        overlap in DAY..500 * DAY,
        installed_after in 0..100 * DAY,
        clusters in 1..9usize,
        to_wide: bool,
    ) {
        let old = Layout::preset(preset).unwrap();
        let largest = id(old, NOW + ahead, 1, 0);
        let layout = if to_wide && old.tick_ms() == 1 { " --layout wide" } else { "" };
        let flags = format!("--from {preset} --largest-id {largest} --pods 3 --clusters {clusters} --overlap {overlap}ms{layout}");
        let pools = pools_of(&planned(&flags).unwrap());
        prop_assert_eq!(pools.len(), clusters);
        let old_clock_when_stopped = NOW + ahead.max(0) + installed_after + overlap - old.tick_ms();
        let highest_old = id(old, old_clock_when_stopped, old.last_worker().0, -1);
        for (index, pool) in pools.iter().enumerate() {
            prop_assert!(id(pool.terms.layout, NOW + installed_after, 0, 0) > highest_old);
            prop_assert!(pool.capacity() >= 6);
            prop_assert_eq!(pool.terms.layout, pools[0].terms.layout);
            prop_assert!(pools[..index].iter().all(|other| other.last_worker < pool.first_worker));
        }
    }
}

#[test]
fn mybatis_plus_gets_a_lead_that_grows_by_what_its_largest_id_is_ahead() {
    let flags = |time| format!("--from MyBatis_Plus --largest-id {} --pods 200 --clusters 2", twitter_id(time, 9));
    assert_eq!(ranges_and_lead(&flags(NOW - 1)), (vec![(0, 399), (400, 799)], 365));
    assert_eq!(ranges_and_lead(&flags(NOW + 30 * DAY)).1, 395);
    let notes = planned(&flags(NOW + 30 * DAY)).unwrap().heading();
    assert!(notes.contains("from the future") && notes.contains(&(NOW + 365 * DAY).in_words()), "{notes}");
    assert!(planned(&flags(NOW - 30 * DAY)).unwrap().heading().contains("CHECK the largest ID"));
}

#[test]
fn leaf_gets_a_high_range_or_else_a_lead() {
    let leaf =
        |time, worker, more| ranges_and_lead(&format!("--from leaf --largest-id {} {more}", twitter_id(time, worker)));
    assert_eq!(leaf(NOW - 1, 3, "--pods 100 --clusters 2"), (vec![(512, 711), (712, 911)], 0));
    assert_eq!(leaf(NOW - 1, 3, "--pods 200 --clusters 2 --highest-worker 99"), (vec![(200, 599), (600, 999)], 0));
    assert_eq!(leaf(NOW - 1, 299, "--pods 9 --clusters 1 --highest-worker 5"), (vec![(600, 795)], 0));
    assert_eq!(leaf(NOW + DAY / 2, 3, "--pods 9 --clusters 1"), (vec![(512, 751)], 1));
    assert_eq!(leaf(NOW - 1, 3, "--pods 200 --clusters 2"), (vec![(0, 399), (400, 799)], 365));
    assert_eq!(leaf(NOW - 1, 700, "--pods 9 --clusters 1"), (vec![(0, 495)], 365));
    assert_eq!(leaf(NOW - 1, 3, "--pods 9 --clusters 1 --layout wide"), (vec![(0, 7935)], 365));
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
        ("--from seata --largest-id 1 --from hutool --largest-id 1".into(), "no time on top"),
        ("--from none --largest-id 1".into(), "name the generator"),
        ("--from redis --largest-id 1".into(), "give --key"),
        ("--from redis --largest-id 1 --key snowflake".into(), "reserved"),
        ("--largest-id 1 --from hutool --from leaf".into(), "must follow the --from"),
        ("--from hutool --largest-id 1 --largest-id 2".into(), "given twice"),
        ("--from hutool --largest-id 1 --from leaf".into(), "(generator 2): give --largest-id"),
        ("--from hutool --largest-id 1 --from none".into(), "others are given"),
        ("--from none --spare-clusters 200 --layout yitter".into(), "lower --spare-clusters"),
        ("--from redis --key a --largest-id 1 --zone UTC".into(), "--zone does not apply"),
        ("--from redis --key a --largest-id 9 --floor 9".into(), "must be above"),
        ("--from redis --key a --largest-id A17".into(), "not a number"),
        ("--from redis --key a\nb:c --largest-id 1".into(), "line break"),
        ("--from redis --key a:* --floor 9".into(), "would raise every key"),
        ("--from redis --key a:{MMdd}".into(), "no year"),
        ("--from redis --key a:{yyyy} --zone Mars".into(), "zone"),
        ("--from leaf-segment --key a --largest-id 1 --store cluster".into(), "moves no count"),
        ("--from auto-increment --key * --largest-id 1".into(), "no pattern"),
        ("--from tinyid --key a --largest-id 1 --delta 2".into(), "give --remainder"),
        ("--from redis --key a --largest-id 1 --from tinyid --key a --largest-id 1".into(), "the same key"),
        ("--from redis --key a:{yyyyMMdd} --from leaf-segment --key *".into(), "the same key"),
        ("--from tinyid --key * --from tinyid --key a --largest-id 1".into(), "already covers"),
        ("--from redis --key a* --namespaces x --from redis --key a* --namespaces y".into(), "can be one count"),
        ("--from redis --key a* --secret s --from redis --key b* --secret s --database 3".into(), "lead to both"),
        ("--from redis --key a* --name n --from redis --key b* --name n".into(), "its own --name"),
    ] {
        let refused = refusal(&format!("{flags} --pods 1 --clusters 1"));
        assert!(refused.contains(cause), "{flags}: {refused}");
    }
}

#[test]
fn an_auto_increment_column_and_each_cluster_get_numbers_of_their_own() {
    let plan = planned("--from AUTO_INCREMENT --largest-id 5000 --pods 5 --clusters 2").unwrap();
    let rules = plan.clusters.iter().map(|cluster| cluster.sequences[0].resolve().unwrap());
    assert_eq!(
        rules.map(|rules| (rules.start, rules.stride, rules.offset)).collect::<Vec<_>>(),
        [(5001, 4, 2), (5001, 4, 3)]
    );
    assert!(plan.heading().contains("auto_increment_increment=4 and auto_increment_offset=1"));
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
    let range = json!({"min": 0, "max": 495});
    let pool = json!({"cluster": "cluster-1-of-1-256db5ca", "layout": {"preset": "twitter"}, "workerIds": range});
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

const RUNNING: [&str; 9] =
    ["hutool", "leaf", "discord", "cosid", "sonyflake", "baidu", "shardingsphere", "katsubushi", "yitter"];

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn one_plan_clears_every_generator_whatever_their_order(
        names in prop::sample::subsequence(RUNNING.to_vec(), 2..5).prop_shuffle(),
        ahead in -30 * DAY..30 * DAY,
        installed_after in 0..100 * DAY,
    ) {
        let olds: Vec<_> = names.iter().map(|name| (name, Layout::preset(name).unwrap())).collect();
        let mut flags: Vec<_> =
            olds.iter().map(|(name, old)| format!("--from {name} --largest-id {}", id(*old, NOW + ahead, 1, 0))).collect();
        let pools = |flags: &[String]| pools_of(&planned(&format!("{} --pods 3 --clusters 2", flags.join(" "))).unwrap());
        let planned = pools(&flags);
        flags.reverse();
        prop_assert_eq!(&planned, &pools(&flags));
        let ours = planned[0].terms.layout;
        for (name, old) in olds {
            let stopped = NOW + ahead.max(0) + installed_after + 365 * DAY - old.tick_ms();
            let is_above = id(ours, NOW + installed_after, 0, 0) > id(old, stopped, old.last_worker().0, -1);
            let worker = old.decode(id(ours, NOW, planned[0].first_worker.0, 0)).map(|parts| parts.worker_id.0);
            prop_assert!(is_above || *name == "leaf" && worker >= Some(512), "{}", name);
        }
    }

    #[test]
    fn no_worker_id_is_given_twice_and_all_pods_fit(pods in 1..300u32, clusters in 1..6u32, spares in prop::option::of(0..3u32)) {
        let demand = spares.map(|spares| format!(" --spare-clusters {spares}")).unwrap_or_default();
        let plan = planned(&format!("--from none --pods {pods} --clusters {clusters}{demand}"));
        prop_assert_eq!(plan.is_ok(), 2 * pods * (clusters + spares.unwrap_or(0)) <= 1024);
        if let Ok(plan) = plan {
            let mut ranges: Vec<_> =
                pools_of(&plan).iter().map(|pool| (pool.first_worker.0.into(), pool.last_worker.0.into())).collect();
            let Spare { clusters: spare, way_back } = &plan.spare_worker_ids;
            ranges.extend(spare.iter().chain(way_back).map(|range| (range.min, range.max)));
            prop_assert!(ranges.windows(2).all(|pair| pair[0].1 < pair[1].0) && ranges.iter().all(|range| range.1 < 1024));
            let holds_pods = |range: &&(i64, i64)| range.1 + 1 - range.0 >= i64::from(2 * pods);
            let full = ranges[..ranges.len() - usize::from(way_back.is_some())].iter().filter(holds_pods).count() as u32;
            prop_assert!(full >= clusters + spares.unwrap_or(0));
            let has_room = full == clusters + spares.unwrap_or(1) && way_back.is_some();
            prop_assert_eq!(has_room, !plan.heading().contains("too few worker IDs"));
        }
    }

    #[test]
    fn a_key_is_served_by_what_it_becomes(key in "[a{}é:-]{0,4}(20[0-9]{2}[:-]?[01][0-9][:-]?[0-3][0-9])?[a{}0-9:]{0,3}") {
        dates::is_date_and_count(&key, NOW);
        if let Some(pattern) = dates::pattern_of(&key, NOW).filter(|pattern| !pattern.contains("HH")) {
            let pattern = snowlease_core::sequence::pattern::KeyPattern::parse(&pattern).unwrap();
            prop_assert!(pattern.matches(&key).is_some());
        }
    }
}

#[test]
fn a_generator_that_has_run_out_gets_ids_above_its_own_or_else_between_them() {
    let old = Layout::preset("uid-generator").unwrap();
    let pool = |from: &str, largest: i64| {
        pools_of(&planned(&format!("--from {from} --largest-id {largest} --pods 200 --clusters 2")).unwrap())[0]
    };
    let early = id(old, old.epoch() + 4 * YEAR_MS, 70, 0);
    let above = pool("uid-generator", early).terms.layout;
    assert!(above.tick_ms() == 1 && id(above, NOW, 0, 0) > early && above.years_left(NOW) > 30.0);

    let last = id(old, old.end() - 1, 70, 0);
    let hutool = format!("hutool --largest-id {} --from uid-generator", twitter_id(NOW, 0));
    for from in ["uid-generator", "t28,w22,s13 --tick 1s --epoch 1463673600000", &hutool] {
        let between = pool(from, last);
        let first = id(between.terms.layout, NOW, between.first_worker.0, 0);
        assert_eq!(old.decode(first).unwrap().worker_id, WorkerId(1 << 21));
        assert!(between.terms.layout.years_left(NOW) > 30.0);
        assert_eq!(first > twitter_id(NOW + YEAR_MS, 1023), from == hutool);
    }
    let full = refusal(&format!("--from uid-generator --largest-id {} --pods 1 --clusters 1", i64::MAX));
    assert!(full.contains("no room above its IDs, and too little above its worker IDs"), "{full}");
    let flags = format!("--from uid-generator --largest-id {last} --pods 1 --clusters 1 --layout twitter");
    assert!(refusal(&flags).contains("leave out --layout"));
}

#[test]
fn seata_keeps_its_layout_with_a_lead_and_shardingsphere_gets_a_day_for_its_zone() {
    for (name, lead) in [("seata", 365), ("shardingsphere", 366), ("shardingsphere-china", 365)] {
        let old = Layout::preset(name).unwrap();
        let plan = planned(&format!("--from {name} --largest-id {} --pods 1 --clusters 1", id(old, NOW - DAY, 999, 0)));
        assert_eq!(pools_of(&plan.unwrap())[0].terms.layout, old.with_epoch(old.epoch() - lead * DAY));
    }
}

#[test]
fn each_namespace_of_each_cluster_has_its_own_offset_and_one_cluster_is_spare() {
    let shares = |flags: &str| {
        let specs = specs(&format!("--key a --largest-id 9 --pods 1 {flags}")).concat();
        json!(specs.iter().map(|spec| json!([spec["offset"], spec["stride"]])).collect::<Vec<_>>())
    };
    assert_eq!(shares("--from redis --clusters 1"), json!([[null, null]]));
    assert_eq!(shares("--from redis --clusters 1 --spare-clusters 1"), json!([[1, 2]]));
    assert_eq!(shares("--from redis --clusters 2"), json!([[1, 3], [2, 3]]));
    assert_eq!(shares("--from leaf-segment --clusters 2 --namespaces a,b"), json!([[1, 6], [2, 6], [3, 6], [4, 6]]));
    assert_eq!(shares("--from tinyid --clusters 2 --delta 2 --remainder 1"), json!([[1, 6], [3, 6]]));
    assert_eq!(shares("--from tinyid --clusters 1 --delta 2 --remainder 0"), json!([[2, 2]]));
    let notes = planned("--from redis --key a --largest-id 9 --pods 1 --clusters 2").unwrap().heading();
    assert!(notes.contains("refuses INCRBY") && notes.contains("for another: 3."), "{notes}");
}

#[test]
fn a_sequence_joins_the_old_store_or_else_has_a_floor() {
    for from in counters::Kind::NAMES {
        let spec = only_spec(&format!("--from {from} --key a --largest-id 41"));
        assert_eq!((&spec["floor"], spec["store"]["joins"] == true), (&json!(42), from != "auto-increment"));
    }
    let printed = today("%Y%m%d001004");
    assert!(only_spec(&format!("--from auto-increment --largest-id {printed}"))["floor"].is_i64());
}

#[test]
fn a_key_with_a_date_or_a_tenant_becomes_a_pattern_without_a_floor() {
    for (key, pattern) in [
        ("order:%Y%m%d", "order:{yyyyMMdd}"),
        ("icr:order:%Y:%m:%d", "icr:order:{yyyy:MM:dd}"),
        ("{shop}:%Y:%y%m%d:n", "{{shop}}:%Y:{yyMMdd}:n"),
        ("bill_%Y-%m", "bill_{yyyy-MM}"),
        ("o%Y%m%d%H", "o{yyyyMMddHH}"),
        ("invoice:*:%Y", "invoice:*:{yyyy}"),
        ("order:{yyyyMMdd}", "order:{yyyyMMdd}"),
    ] {
        let spec = only_spec(&format!("--from redis --key {} --largest-id 1004 --zone Asia/Shanghai", today(key)));
        let store = json!({"type": "Redis", "secret": "id-store", "joins": true});
        assert_eq!(
            spec,
            json!({"keyPattern": today(pattern), "zone": "Asia/Shanghai", "mode": "Strict", "store": store})
        );
    }
    assert_eq!(only_spec("--from redis --key invoice:*")["keyPattern"], "invoice:*");
    for flag in [today("--exact-key shop:%Y"), "--key shop:1042".into(), "--key {my}:20991301".into()] {
        assert_eq!(only_spec(&format!("--from redis {flag} --largest-id 7"))["floor"], 8);
    }
}

#[test]
fn a_printed_date_and_count_is_never_a_floor() {
    for printed in
        ["%Y%m%d001004", "SO%Y-%m-%d-1004", "%y%m%d1004", "%Y%m00017", "77%Y%m%d0001", "%Y%m%d%H%M%S0000001004"]
    {
        let flags = format!("--from redis --key order --largest-id {}", today(printed));
        assert_eq!(only_spec(&flags)["floor"], Value::Null, "{printed}");
        assert_eq!(only_spec(&format!("{flags} --floor 1005"))["floor"], 1005);
    }
}

#[test]
fn a_file_gives_the_same_plan_as_flags_and_is_read_strictly() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.yaml");
    let from_file = |text: &str, flags: &str| {
        std::fs::write(&path, text).unwrap();
        planned(&format!("-f {}{flags}", path.display()))
    };
    let largest = twitter_id(NOW, 5) + 1;
    let text = format!(
        "clusters: 2\ngenerators:\n- {{from: hutool, largestId: {largest}}}\n\
         - {{from: redis, key: 007, largest-id: '9', database: 3, keyEncoding: Java}}\n"
    );
    let more = " --pods 5 --from leaf-segment --key * --table ids.t_seg --store postgres --namespaces billing";
    let flags = format!(
        "--clusters 2 --from hutool --largest-id {largest} --from redis --key 007 --largest-id 9 --database 3 \
         --key-encoding java{more}"
    );
    assert_eq!(from_file(&text, more).unwrap().files().unwrap(), planned(&flags).unwrap().files().unwrap());
    let stores: Vec<_> = specs(&flags)[1].iter().map(|spec| spec["store"].clone()).collect();
    let redis = json!({"type": "Redis", "secret": "id-store-redis-3", "joins": true, "keyEncoding": "Java"});
    let table = json!({
        "type": "PostgreSQL", "secret": "id-store-postgresql", "joins": true, "table": "ids.t_seg", "convention": "Leaf"
    });
    assert_eq!(stores, [redis, table]);

    for (text, cause) in [
        (text.replace("clusters", "cluster"), "unknown field"),
        (text.replace("database", "db"), "generator 2 of the file: it has the unknown field \"db\""),
        (text.replace("database", "largestId"), "given twice"),
        (text.replace("database", "key"), "duplicate"),
        (text.replace("from: hutool, ", ""), "needs one field from"),
        (format!("{text}pods: 5"), "also set in the file"),
        (format!("{text}---\n{text}"), "document"),
        (format!("{text}#{}", " ".repeat(300_000)), "bytes"),
    ] {
        let refused = format!("{:#}", from_file(&text, " --pods 5").unwrap_err());
        assert!(refused.contains(cause), "{refused}");
    }
}

#[test]
fn json_has_long_numbers_as_strings() {
    let plan = json!(planned("--from auto-increment --largest-id 9007199254740992 --pods 1 --clusters 1").unwrap());
    let cluster = &plan["clusters"][0];
    assert_eq!(["floor", "start"].map(|field| &cluster["sequence"]["spec"][field]), ["9007199254740993"; 2]);
    assert_eq!(cluster["sequences"], json!([cluster["sequence"]]));
}

#[test]
fn the_plan_says_which_numbers_of_shards_get_an_even_spread() {
    for (layout, words) in [("twitter", "multiple of 8192"), ("wide", "multiple of 512"), ("sonyflake", "N is odd")] {
        let notes = planned(&format!("--from none --layout {layout} --pods 1 --clusters 1")).unwrap().heading();
        assert!(notes.contains(words), "{notes}");
    }
}
