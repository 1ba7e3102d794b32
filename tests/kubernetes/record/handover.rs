//! An opened worker ID stays its pool's, until another's IDs lie past all that it can have issued.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{Pod, Test, anywhere, mark_of};
use snowlease_tests::{clock, eventually};

use super::{POOL, Pools};

const LEASE: &str = "WorkerIdLease";

/// For this test's pools it is then as if the webhook were down.
async fn without_the_webhook(t: &Test, body: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    let edit = async |edit| {
        let (kind, patch) = ("validatingwebhookconfiguration/snowlease", json!([edit]).to_string());
        t.kubectl(&["patch", kind, "--type=json", "--patch", &patch]).await
    };
    let condition = json!([{"name": "others", "expression": format!("!request.name.startsWith('{}')", t.name)}]);
    edit(json!({"op": "add", "path": "/webhooks/0/matchConditions", "value": condition})).await?;
    let impossible = json!({"kind": POOL, "metadata": {"name": t.name}, "spec": {"datacenter": 32}});
    eventually("the webhook to be skipped", async || t.accepts(impossible.clone()).await).await?;
    let outcome = body().await;
    edit(json!({"op": "remove", "path": "/webhooks/0/matchConditions"})).await?;
    outcome
}

#[test]
fn a_pool_that_is_widened_into_another_gets_a_worker_id_only_after_its_last_pod() -> Result<()> {
    anywhere(async |t| {
        let pools = Pools::of(t);
        t.create_idle_node().await?;
        pools.create("old", 0, 0, json!({})).await?;
        pools.create("young", 1, 1, json!({})).await?;
        t.lease_of(&t.create(pools.joining("old", t.idle_pod("first"))).await?.into()).await?;
        let incumbent = t.start_pod(pools.joining("young", t.pod("incumbent"))).await?;
        t.create(pools.joining("old", t.pod("newcomer"))).await?;
        t.wait_for_event("newcomer", "PoolFull").await?;

        without_the_webhook(t, async || pools.set_range("old", 0, 1).await).await?;
        let why = pools.wait_for("old", "Overlap").await?;
        assert!(why.contains(&pools.name("young")), "{why}");
        t.wait_for_event("newcomer", "PoolNotReady").await?;
        pools.wait_for("young", "Ready").await?;

        // Its pod goes on renewing the orphaned lease.
        t.delete(POOL, &pools.name("young")).await?;
        pools.wait_for("old", "Ready").await?;
        t.wait_for_event(&pools.name("old"), &format!("must wait for the IDs of the pool {}", pools.name("young")))
            .await?;
        let last_id: i64 = t.curl(&incumbent, "/v1/id").await?.parse()?;
        assert!(t.get(LEASE, &pools.lease("old", 1)).await.is_err(), "two pools have a lease of one worker ID");

        t.delete_pod(&incumbent).await?;
        let newcomer = t.ready_pod("newcomer").await?;
        assert_eq!(t.lease_of(&newcomer).await?["metadata"]["name"], pools.lease("old", 1));
        let first_id: i64 = t.curl(&newcomer, "/v1/id").await?.parse()?;
        assert!(first_id >> 4 > last_id >> 4, "{first_id} shares a tick with {last_id}, or lies below it");
        t.wait_until_gone(LEASE, &pools.lease("young", 1)).await
    })
}

#[test]
fn what_a_pool_with_a_lead_has_opened_stays_its_own_until_it_is_forgotten() -> Result<()> {
    anywhere(async |t| {
        let pools = Pools::of(t);
        t.create_idle_node().await?;
        pools.create("ahead", 0, 1, json!({"lead": "30d"})).await?;
        let pod = Pod::from(t.create(pools.joining("ahead", t.idle_pod("early"))).await?);
        t.wait_for(LEASE, &pools.lease("ahead", 0), |lease| mark_of(lease).is_ok()).await?;
        pools.set_range("ahead", 1, 1).await?;
        t.wait_for(LEASE, &pools.lease("ahead", 0), |lease| lease["status"]["phase"] == "Free").await?;
        t.wait_for(LEASE, &pools.lease("ahead", 1), |lease| mark_of(lease).is_ok()).await?;

        pools.create("behind", 0, 0, json!({})).await?;
        let (why, forget) = (pools.wait_for("behind", "Overlap").await?, format!("forget {}", pools.name("ahead")));
        assert!(why.contains(&forget), "{why}");
        assert!(t.plugin(2, &forget).await?.contains("still exists"));
        assert!(t.plugin(2, "forget no-such-pool").await?.contains("the deleted pools are"));
        t.delete(POOL, &pools.name("ahead")).await?;
        assert!(t.plugin(2, &forget).await?.contains("/early"));

        t.delete_pod(&pod).await?;
        t.wait_for(LEASE, &pools.lease("ahead", 1), |lease| lease["status"]["phase"] == "Free").await?;
        assert_eq!(t.plugin_json(0, &format!("{forget} --dry-run")).await?["leases"], 2);
        pools.wait_for("behind", "Overlap").await?;
        assert_eq!(t.plugin_json(0, &forget).await?["done"], true);
        pools.wait_for("behind", "Ready").await?;
        let late = t.create(pools.joining("behind", t.idle_pod("late"))).await?.into();
        assert_eq!(t.lease_of(&late).await?["metadata"]["name"], pools.lease("behind", 0));
        Ok(())
    })
}

#[test]
fn a_pool_that_is_deleted_with_its_leases_and_made_again_remembers_its_windows_and_the_end_of_its_lead() -> Result<()> {
    anywhere(async |t| {
        let (pools, lead) = (Pools::of(t), json!({"lead": "1d"}));
        let name = pools.name("again");
        let lead_end = async || {
            let pool = t.wait_for(POOL, &name, |pool| pool["status"]["leadEnds"].is_string()).await?;
            anyhow::Ok(pool["status"]["leadEnds"].clone())
        };
        t.create_idle_node().await?;
        let created = pools.create("again", 0, 1, lead.clone()).await?["metadata"]["creationTimestamp"].take();
        let pod = t.create(pools.joining("again", t.idle_pod("before"))).await?.into();
        t.wait_for(LEASE, &pools.lease("again", 0), |lease| mark_of(lease).is_ok()).await?;
        let first_lead_end = lead_end().await?;

        t.delete(POOL, &name).await?;
        t.delete_pod(&pod).await?;
        let deleted_at = clock::now_ms();
        t.delete(LEASE, &pools.lease("again", 0)).await?;
        let created: jiff::Timestamp = created.as_str().context("it has no creation time")?.parse()?;
        eventually("another second", async || {
            ensure!(clock::now_ms() > created.as_millisecond() + 1_000);
            Ok(())
        })
        .await?;
        pools.create("again", 0, 1, lead).await?;

        let pod = t.create(pools.joining("again", t.idle_pod("after"))).await?.into();
        t.wait_for(LEASE, &pools.lease("again", 1), |lease| mark_of(lease).is_ok()).await?;
        assert_eq!(t.lease_of(&pod).await?["metadata"]["name"], pools.lease("again", 1));
        // The old worker ID either waits without a lease, or cools in a new one.
        if let Ok(Ok(mark)) = t.get(LEASE, &pools.lease("again", 0)).await.as_ref().map(mark_of) {
            assert!(mark > deleted_at + 20_000, "{mark} lies inside a window that may be out");
        }
        t.wait_for(POOL, &name, |pool| pool["status"]["leadEnds"] == first_lead_end).await.map(drop)
    })
}
