//! examples/orders-spring: a Spring Boot app on MyBatis-Plus's own generator, and the same app with the starter, on the
//! same worker ID and one table of a real PostgreSQL.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use snowlease_core::time::parse_time;
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{Pod, Test, elements, on_harness, text};
use snowlease_tests::command::output;
use snowlease_tests::draws::{parse_numbers, time_of, worker_of};
use snowlease_tests::stores::{Kind, PASSWORD, Store, USER};
use snowlease_tests::{eventually, in_repository};
use tokio::sync::OnceCell;

const BEFORE: &str = "orders-before";
const AFTER: &str = "orders-after";
/// The worker ID in the app's application.properties.
const OLD_WORKER: i64 = 0;
const LEAD_MS: i64 = 365 * 86_400_000;

/// What the example's Dockerfile makes, from this machine's Java and the jars that `tests/run` has built.
const PACK_IMAGE: &str = r#"
    jvm=$SNOWLEASE_LANGUAGES/java17/lib/jvm
    install -D -t "$0/app" dist/orders-spring/orders-{before,after}.jar
    tests/cluster rootfs "$0" "$jvm"/lib/{server/libjvm,libjli,libzip,libnio}.so
    rm "$0"/usr/local/bin/*
    tar -c --exclude={src.zip,ct.sym,classes_nocoops.jsa} -C / "${jvm#/}"/{bin/java,conf,lib} | tar -x -C "$0"
    ln -s "$jvm/bin/java" "$0/usr/local/bin/java"
    install -d -m 1777 "$0/tmp"
    tests/cluster image snowlease.local/orders-spring:example "$0"
"#;

async fn pack_image(t: &Test) -> Result<()> {
    static PACKED: OnceCell<String> = OnceCell::const_new();
    let pack = async || {
        let root = tempfile::tempdir()?;
        output(t.command("bash").args(["-eo", "pipefail", "-c", PACK_IMAGE]).arg(root.path())).await
    };
    PACKED.get_or_try_init(pack).await.map(drop)
}

/// The example's two Deployments and their table.
struct Shop<'a> {
    t: &'a Test,
    database: Store,
}

impl<'a> Shop<'a> {
    /// Starts one pod of each build, in a pool with these settings.
    async fn open(t: &'a Test, pool: Value) -> Result<Self> {
        let (database, ..) =
            tokio::try_join!(Store::start(Kind::PostgreSQL, "10.244.0.1"), pack_image(t), t.create_pool(pool))?;
        let example = |file| std::fs::read_to_string(in_repository("examples/orders-spring").join(file));
        database.run(&format!("{} GRANT INSERT ON orders TO {USER};", example("schema.sql")?)).await?;
        let variables = json!({
            "SPRING_DATASOURCE_URL": format!("jdbc:postgresql://{}/postgres", database.address()),
            "SPRING_DATASOURCE_USERNAME": USER,
            "SPRING_DATASOURCE_PASSWORD": PASSWORD,
        });
        t.create(json!({"kind": "Secret", "metadata": {"name": "orders-database"}, "stringData": variables})).await?;
        let manifests = example("deployments.yaml")?.replace("pool: default", &format!("pool: {}", t.name));
        for manifest in manifests.split("\n---\n") {
            t.create(serde_saphyr::from_str(manifest)?).await?;
        }
        Ok(Self { t, database })
    }

    /// The IDs in the table from the pods whose names begin so.
    async fn ids_of(&self, pods: &str) -> Result<BTreeSet<u64>> {
        let rows = self.database.run(&format!("SELECT id FROM orders WHERE pod LIKE '{pods}%';")).await?;
        Ok(parse_numbers(&rows)?.into_iter().collect())
    }

    /// Waits until each of these pods has put another 50 orders into the table.
    async fn wait_for_orders(&self, pods: &[&Pod]) -> Result<()> {
        let mut had = Vec::new();
        for pod in pods {
            had.push(self.ids_of(&pod.name).await?.len());
        }
        for (pod, had) in pods.iter().zip(had) {
            eventually(&format!("orders from {}", pod.name), async || {
                let enough = self.ids_of(&pod.name).await?.len() >= had + 50;
                ensure!(enough, "it logged:\n{}", self.t.log(&pod.name, "app").await?);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn duplicate_keys(&self, pods: &[&Pod]) -> Result<BTreeSet<u64>> {
        let mut keys = BTreeSet::new();
        for pod in pods {
            let log = self.t.log(&pod.name, "app").await?;
            for (_, key) in log.lines().filter_map(|line| line.split_once("duplicate key ")) {
                keys.insert(key.parse()?);
            }
            let restarts = &self.t.get("Pod", &pod.name).await?["status"]["containerStatuses"][0]["restartCount"];
            assert_eq!(restarts, 0, "an earlier log of {} may hide a duplicate", pod.name);
        }
        Ok(keys)
    }

    /// Draws from the pod's sidecar as its app would in a rush, and stores the IDs that could meet MyBatis-Plus's.
    ///
    /// At the app's own pace they would meet only by rare chance: a sidecar begins a millisecond at any of 4,096
    /// numbers, and MyBatis-Plus at 1 or 2. A rush fills whole milliseconds, and runs some way ahead of the clock.
    async fn rush(&self, pod: &Pod) -> Result<BTreeSet<u64>> {
        let (mut sidecar, mut ids) = (pod.socket()?.connect().await?, BTreeSet::new());
        for _ in 0..60 {
            for run in elements(&sidecar.get("/v1/block?count=40960").await?.json()?["runs"]) {
                let (first, count) = (text(&run["first"]).parse::<u64>()?, run["count"].as_u64().context("no count")?);
                ids.extend((first..first + count).take(3).filter(|id| matches!(id % 4096, 1 | 2)));
            }
        }
        let rows = format!("SELECT unnest(ARRAY{:?}::bigint[]), 'rush'", Vec::from_iter(&ids));
        self.database.run(&format!("INSERT INTO orders {rows} ON CONFLICT DO NOTHING;")).await?;
        Ok(ids)
    }
}

#[test]
fn without_a_lead_mybatis_plus_repeats_the_pools_ids() -> Result<()> {
    on_harness(async |t| {
        let shop = Shop::open(t, json!({"workerIds": {"min": OLD_WORKER, "max": OLD_WORKER}})).await?;
        let (old, new) = (t.rolled_out(BEFORE).await?.remove(0), t.rolled_out(AFTER).await?.remove(0));
        shop.wait_for_orders(&[&old, &new]).await?;
        let mut issued = BTreeSet::new();
        eventually("MyBatis-Plus to make an ID that the pool has issued", async || {
            issued.extend(shop.rush(&new).await?);
            // The old pod logs such an ID if the rush reached the table first, and has stored it if not.
            let (logged, stored) = (shop.duplicate_keys(&[&old]).await?, shop.ids_of(BEFORE).await?);
            ensure!(logged.union(&stored).any(|id| issued.contains(id)), "none yet");
            Ok(())
        })
        .await
    })
}

#[test]
fn mybatis_plus_logs_duplicate_keys_and_beside_it_the_starter_with_a_lead_logs_none() -> Result<()> {
    on_harness(async |t| {
        let shop = Shop::open(t, json!({"workerIds": {"min": OLD_WORKER, "max": 1}, "lead": "365d"})).await?;
        let (old, new) = (t.rolled_out(BEFORE).await?.remove(0), t.scale(AFTER, 2).await?);
        let all = [&old, &new[0], &new[1]];

        // Side by side. The two new pods still have the old worker ID in their properties, and one has it on lease.
        shop.wait_for_orders(&all).await?;
        let mut issued = BTreeSet::new();
        for pod in &new {
            let leased = t.lease_of(pod).await?["spec"]["workerId"].as_i64().context("no worker ID")?;
            assert!(shop.ids_of(&pod.name).await?.iter().all(|id| worker_of(*id) == leased));
            issued.extend(shop.rush(pod).await?);
        }
        shop.wait_for_orders(&all).await?;
        assert_eq!(shop.duplicate_keys(&all).await?, BTreeSet::new());
        issued.extend(shop.ids_of(AFTER).await?);
        let old_ids = shop.ids_of(BEFORE).await?;
        assert!(old_ids.iter().all(|id| worker_of(*id) == OLD_WORKER) && old_ids.last() < issued.first());

        // The old generator, whose IDs carry the time of day, stays below the pool's IDs until the date in its status.
        let lead_ends = parse_time(text(&t.get("WorkerIdPool", &t.name).await?["status"]["leadEnds"]))?.0;
        assert!(lead_ends > now_ms() + LEAD_MS - 3_600_000);
        assert!(old_ids.iter().all(|id| (now_ms() - 3_600_000..=now_ms()).contains(&time_of(*id))));
        assert!(issued.iter().all(|id| time_of(*id) >= lead_ends));

        // The way back takes the lead off the old generator's epoch, which adds this to each of its IDs. That is safe
        // only once the pods have stopped.
        let with_lead = |id: &u64| id + ((LEAD_MS as u64) << 22);
        eventually("the old generator, given the lead, to repeat an ID of a running pod", async || {
            for pod in &new {
                issued.extend(shop.rush(pod).await?);
            }
            ensure!(shop.ids_of(BEFORE).await?.iter().any(|id| issued.contains(&with_lead(id))), "none yet");
            Ok(())
        })
        .await?;
        assert_eq!(shop.duplicate_keys(&all).await?, BTreeSet::new());
        t.scale(AFTER, 0).await?;
        for worker in [OLD_WORKER, 1] {
            t.wait_for_phase(worker, "Free").await?;
        }
        let free_since = now_ms();
        shop.wait_for_orders(&[&old]).await?;
        issued.extend(shop.ids_of(AFTER).await?);
        let first_back = shop.ids_of(BEFORE).await?.into_iter().find(|id| time_of(*id) >= free_since);
        assert!(issued.last() < first_back.as_ref().map(with_lead).as_ref());

        // What the move is for: a second pod on the old generator's worker ID.
        let twins = t.scale(BEFORE, 2).await?;
        eventually("two pods to draw in the same millisecond", async || {
            let keys = shop.duplicate_keys(&[&twins[0], &twins[1]]).await?;
            ensure!(keys.len() >= 3, "only {keys:?}");
            Ok(())
        })
        .await
    })
}
