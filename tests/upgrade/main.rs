//! An upgrade from the last release to this checkout, under load. Run it with `tests/run upgrade`, which builds the release
//! from git history and starts a cluster on which nothing is installed.

mod load;
mod ranges;
mod stored;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{self, Pod, Test, alone, merged, short_windows};
use snowlease_tests::stores::{Kind, Store};

use load::Load;
use stored::Stored;

/// The node's address, as pods see it.
const NODE: &str = "10.244.0.1";

fn released(what: &str) -> Result<String> {
    std::env::var(format!("SNOWLEASE_TEST_RELEASED_{what}"))
        .context("no release to upgrade from: use `tests/run upgrade`")
}

async fn start_pods(t: &Test, name: &str, count: usize, stores: &[Store], image: &str) -> Result<Vec<Pod>> {
    let secrets: Vec<_> = stores.iter().map(Store::name).collect();
    let annotations = json!({"metadata": {"annotations": {"snowlease.dev/store-secrets": secrets.join(",")}}});
    let pods = t.start_deployment(merged(t.pod(name), annotations), count).await?;
    for pod in &pods {
        ensure!(pod.sidecar()?["image"] == image, "{} does not run {image}", pod.name);
    }
    Ok(pods)
}

async fn first_value(pod: &Pod, key: &str) -> Result<u64> {
    Ok(pod.socket()?.get(&format!("/v1/sequences/{key}/next")).await?.ok()?.parse()?)
}

#[test]
fn released_sidecars_serve_through_an_upgrade_and_beside_new_ones() -> Result<()> {
    alone(async |t| {
        let old_image = released("IMAGE")?;
        t.install(&released("CHART")?, &old_image, &ranges::AS_RELEASED).await?;
        ranges::check_other_values_are_refused(t).await?;
        t.create_pool(short_windows(json!({}))).await?;
        let mut stores =
            try_join_all([Kind::PostgreSQL, Kind::MariaDB, Kind::Redis].map(|kind| Store::start(kind, NODE))).await?;
        let mut load = Load::prepare(t, &stores).await?;
        load::create_sequence(t, "resting", json!({})).await?;

        let old_pods = start_pods(t, "old", 3, &stores, &old_image).await?;
        // One of them first meets the sequences as the new release stores them, as it would after a restart.
        let (latecomer, early) = old_pods.split_first().context("no pods")?;
        load.add(early)?;
        load.progress().await?;
        assert_eq!(first_value(&early[0], "resting").await?, 1);
        let before = Stored::read(t).await?;

        t.install_chart(&ranges::NAMED).await?;
        t.operators().await?;
        stored::check_definitions_are_this_checkouts(t).await?;
        load.progress().await?;
        let new_pods = start_pods(t, "new", 2, &stores, &cluster::image()?).await?;
        load.add(new_pods.iter().chain([latecomer]))?;
        let pods = [old_pods, new_pods].concat();
        load.reach_every_store(&pods).await?;
        // Nobody has drawn from it since the old pod took its one segment.
        assert_eq!(first_value(pods.last().context("no pods")?, "resting").await?, 1_001);

        // An old sidecar would misread newer settings, so it is turned away from them, and uses up nothing.
        load::create_sequence(t, "tenants", json!({"keyPattern": "tenant:*", "mode": "Strict"})).await?;
        let (oldest, newest) = (&pods[0], &pods[pods.len() - 1]);
        assert_eq!(first_value(newest, "tenant:a").await?, 1);
        let refusal = oldest.socket()?.get("/v1/sequences/tenant:a/next").await?;
        ensure!(refusal.status == 503 && refusal.body.contains("restart the pod"), "{refusal:?}");
        assert_eq!(first_value(newest, "tenant:a").await?, 2);

        let began_ms = now_ms();
        stores.iter_mut().try_for_each(Store::crash)?;
        try_join_all(stores.iter_mut().map(Store::launch)).await?;
        load.reach_every_store(&pods).await?;
        let outage = began_ms..now_ms();

        load.reach_every_store(&pods).await?;
        before.check_is_kept(t).await?;
        load.stop_and_check(&outage).await?;
        ranges::check_a_rollback_keeps_the_range(t).await
    })
}
