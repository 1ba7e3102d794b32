//! examples/orders: one app, with snowlease and with a worker ID from its process ID, on two real PostgreSQL shards.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{Pod, Test, on_harness};
use snowlease_tests::command::output;
use snowlease_tests::stores::{Kind, Store, USER};
use snowlease_tests::{eventually, in_repository, scaled};

const APPS: [&str; 2] = ["snowlease", "pid"];

/// What the example's Dockerfile makes, from this machine's own Debian packages.
const PACK_IMAGE: &str = r#"
    packages=/usr/lib/python3/dist-packages
    tests/cluster rootfs "$0" /usr/bin/python3 $packages/psycopg2/*.so
    cp -r --parents "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')" $packages/psycopg2 "$0"
    install -D -t "$0/app" examples/orders/orders.py
    cp -r clients/python/src/snowlease "$0/app"
    tests/cluster image snowlease.local/orders:example "$0"
"#;

/// Gives each app a database on every shard, and returns their URLs by app.
async fn create_databases(shards: &[Store]) -> Result<Value> {
    let schema = std::fs::read_to_string(in_repository("examples/orders/schema.sql"))?;
    let mut urls = json!({});
    for app in APPS {
        let mut list = Vec::new();
        for shard in shards {
            shard
                .run(&format!("CREATE DATABASE {app};\n\\c {app}\n{schema} GRANT INSERT ON orders TO {USER};"))
                .await?;
            let secret = shard.secret();
            let url = secret["url"].as_str().unwrap_or_default().trim();
            list.push(format!("{}{app}", url.trim_end_matches("postgres")));
        }
        urls[app] = list.join(" ").into();
    }
    Ok(urls)
}

/// Waits until each pod has a hundred orders in the database, and returns how many each shard has in all.
async fn wait_for_orders(shards: &[Store], app: &str, pods: &[Pod]) -> Result<Vec<usize>> {
    eventually("orders from every pod", async || {
        let mut rows = Vec::new();
        for shard in shards {
            rows.push(shard.run(&format!("\\c {app}\nSELECT pod FROM orders;")).await?);
        }
        for pod in pods {
            ensure!(rows.concat().matches(&pod.name).count() >= 100, "{} has too few", pod.name);
        }
        Ok(rows.iter().map(|rows| rows.lines().count()).collect())
    })
    .await
}

async fn duplicate_keys(t: &Test, pods: &[Pod]) -> Result<HashSet<String>> {
    let mut keys = HashSet::new();
    for pod in pods {
        let log = t.log(&pod.name, "app").await?;
        keys.extend(log.lines().filter_map(|line| line.strip_prefix("duplicate key ")).map(String::from));
    }
    Ok(keys)
}

#[test]
fn a_scale_up_gives_duplicate_keys_with_process_ids_and_none_with_snowlease() -> Result<()> {
    on_harness(async |t| {
        let root = tempfile::tempdir()?;
        let start_shard = || Store::start(Kind::PostgreSQL, "10.244.0.1");
        let mut pack = t.command("bash");
        let (_, first, second) =
            tokio::try_join!(output(pack.args(["-ec", PACK_IMAGE]).arg(root.path())), start_shard(), start_shard())?;
        let shards = [first, second];
        let urls = create_databases(&shards).await?;
        t.create(json!({"kind": "Secret", "metadata": {"name": "shard-urls"}, "stringData": urls})).await?;
        t.create_pool(json!({})).await?;
        let manifests = std::fs::read_to_string(in_repository("examples/orders/deployments.yaml"))?;
        let manifests = manifests.replace("snowlease.dev/pool: default", &format!("snowlease.dev/pool: {}", t.name));
        for manifest in manifests.split("\n---\n") {
            t.create(serde_saphyr::from_str(manifest)?).await?;
        }

        for app in APPS {
            let pod = t.rolled_out(&format!("orders-{app}")).await?;
            wait_for_orders(&shards, app, &pod).await?;
            assert_eq!(duplicate_keys(t, &pod).await?.len(), 0, "one pod alone is correct either way");
        }
        let replicas = scaled(3, 4);
        let (leased, guessed) =
            tokio::try_join!(t.scale("orders-snowlease", replicas), t.scale("orders-pid", replicas))?;
        let counts = wait_for_orders(&shards, "snowlease", &leased).await?;
        let skewed = wait_for_orders(&shards, "pid", &guessed).await?;
        let duplicates = eventually("two pods to draw in the same millisecond", async || {
            let keys = duplicate_keys(t, &guessed).await?;
            ensure!(keys.len() >= 10, "only {keys:?}");
            Ok(keys)
        });
        println!(
            "duplicate keys with process IDs: {}; orders on snowlease's shards: {counts:?}",
            duplicates.await?.len()
        );

        assert_eq!(duplicate_keys(t, &leased).await?.len(), 0);
        for pod in &leased {
            let restarts = &t.get("Pod", &pod.name).await?["status"]["containerStatuses"][0]["restartCount"];
            assert_eq!(restarts, 0, "an earlier log of {} may hide a duplicate", pod.name);
        }
        assert!(counts[0] < counts[1] * 2 && counts[1] < counts[0] * 2, "the shards are uneven: {counts:?}");
        assert!(skewed[0] > skewed[1] * 2, "a sequence that starts at 0 should favour shard 0: {skewed:?}");
        Ok(())
    })
}
