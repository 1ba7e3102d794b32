//! A count in a database or Redis is moved, or given a floor, while pods run.

use anyhow::{Context, Result};
use serde_json::json;
use snowlease_tests::cluster::{alone, on_harness};
use snowlease_tests::draws::Drawer;
use snowlease_tests::eventually;
use snowlease_tests::stores::Kind;

use super::{
    add_row, ask, check_refused, create_ready, create_secret, edit, next, next_after, pod_with_secrets, start_store,
    wait_for_reason, wait_for_values_from,
};

const FLOOR: u64 = 5_000_000;

#[test]
fn a_secret_is_renamed_and_a_count_moves_to_the_cluster_while_pods_draw() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let mut database = start_store(t, Kind::PostgreSQL).await?;
        create_secret(t, "renamed", database.secret()).await?;
        add_row(&database, "orders").await?;
        create_ready(t, "orders", json!({"step": 10, "maxStep": 10, "store": database.spec()})).await?;
        let pods = t.start_deployment(pod_with_secrets(t, &[&database.name(), "renamed"]), 2).await?;
        let mut drawer = Drawer::of_route("/v1/sequences/orders/next");
        drawer.add_pods(&pods)?;
        drawer.progress().await?;

        let pinned = t.wait_for("IdSequence", "orders", |sequence| sequence["status"]["pinned"] == true).await?;
        let ceiling = pinned["status"]["count"].as_u64().context("no ceiling")?;
        edit(t, "orders", json!({"store": {"secret": "renamed"}})).await?;
        wait_for_values_from(&drawer, &pods, ceiling).await?;

        t.rejects_patch("IdSequence", "orders", json!({"spec": {"store": null}}), "raises spec.floor").await?;
        edit(t, "orders", json!({"store": null, "floor": FLOOR})).await?;
        wait_for_values_from(&drawer, &pods, FLOOR).await?;
        database.crash()?;
        wait_for_values_from(&drawer, &pods, drawer.last(&pods[0].name)? + 100).await?;
        assert_eq!(wait_for_reason(t, "orders", "Counting").await?["status"]["store"], "Cluster");
        let draws = drawer.stop().await;
        draws.check().and(draws.check_no_failure(&[]))
    })
}

#[test]
fn an_idle_pod_on_a_database_takes_no_further_segment_under_an_old_floor() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let database = start_store(t, Kind::PostgreSQL).await?;
        add_row(&database, "orders").await?;
        create_ready(t, "orders", json!({"step": 100, "maxStep": 100, "store": database.spec()})).await?;
        let pod = t.start_pod(pod_with_secrets(t, &[&database.name()])).await?;
        assert_eq!(next(&pod, "orders").await?, 1);

        // Recording its segment is the last that the pod does with the counter.
        let counter = format!("{}.orders", t.name);
        t.wait_for("IdCounter", &counter, |counter| counter["status"]["seen"].as_u64() > Some(100)).await?;
        edit(t, "orders", json!({"floor": FLOOR})).await?;
        t.wait_for("IdCounter", &counter, |counter| counter["status"]["floor"] == FLOOR).await?;
        // Being idle is the point: a pod may go by what it read of the counter for 5 s.
        tokio::time::sleep(std::time::Duration::from_secs(6)).await;
        let values = ask(&pod, "orders", 300).await?.numbers()?;
        assert!(values.iter().all(|value| *value <= 100 || *value >= FLOOR), "{values:?}");
        Ok(())
    })
}

#[test]
fn a_fence_stops_a_count_in_redis_until_it_has_a_floor_and_leaves_one_in_a_database() -> Result<()> {
    alone(async |t| {
        t.create_pool(json!({})).await?;
        let redis = start_store(t, Kind::Redis).await?;
        create_ready(t, "orders", json!({"mode": "Strict", "store": redis.spec()})).await?;
        create_ready(t, "bills", json!({"store": {"type": "MySQL", "secret": "db"}})).await?;
        let pod = t.start_pod(pod_with_secrets(t, &[&redis.name()])).await?;
        next(&pod, "orders").await?;

        let fence = format!("fence --pool {}", t.name);
        assert!(t.plugin(0, &format!("{fence} --dry-run")).await?.contains("If that database was restored as well"));
        let report = t.plugin_json(0, &fence).await?;
        for (list, key) in [("sequences", "orders"), ("sequencesInDatabases", "bills")] {
            let ours = report[list].as_array().into_iter().flatten().filter(|entry| entry["namespace"] == t.name);
            assert!(ours.map(|entry| &entry["key"]).eq([key]), "{report}");
        }
        wait_for_reason(t, "orders", "Fenced").await?;
        eventually("a refusal", async || check_refused(&pod, "orders", "sequence-stopped", "spec.floor").await).await?;
        assert!(t.get("IdCounter", &format!("{}.bills", t.name)).await?["status"]["stopped"].is_null());

        edit(t, "orders", json!({"floor": FLOOR})).await?;
        assert!(next_after("sequence-stopped", &pod, "orders").await? >= FLOOR);
        Ok(())
    })
}

#[test]
fn a_floor_can_be_corrected_before_the_first_value_and_another_row_needs_one_after_it() -> Result<()> {
    on_harness(async |t| {
        let store = json!({"type": "Redis", "secret": "cache"});
        create_ready(t, "orders", json!({"floor": 20261226001004_i64, "store": store})).await?;
        edit(t, "orders", json!({"floor": 1005})).await?;
        let counter = format!("{}.orders", t.name);
        t.wait_for("IdCounter", &counter, |counter| counter["status"]["next"] == 1005).await?;

        let count = format!("{counter}/status");
        t.patch("IdCounter", &count, json!({"status": {"used": true}})).await?;
        t.rejects_patch("IdCounter", &count, json!({"status": {"next": 5, "floor": 5}}), "can only rise").await?;
        t.wait_for("IdSequence", "orders", |sequence| sequence["status"]["pinned"] == true).await?;
        let other_key = json!({"spec": {"store": {"keyEncoding": "Java"}}});
        t.rejects_patch("IdSequence", "orders", other_key, "spec.store.keyEncoding cannot change").await
    })
}
