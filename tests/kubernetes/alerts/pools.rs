//! Pools that run out of worker IDs or of time.

use anyhow::Result;
use serde_json::{Value, json};
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{Test, on_harness, tiny_pool};

use super::witness::Witness;
use crate::isolation::spoil_three_leases;

pub const ALERTS: &[&str] = &[
    "SnowleasePoolNotReady",
    "SnowleasePoolNearlyFull",
    "SnowleasePodsWaiting",
    "SnowleasePodSpoilsWorkerIds",
    "SnowleaseWildMark",
    "SnowleaseLeadRunningOut",
    "SnowleaseLayoutRunningOut",
];

const DAY_MS: i64 = 86_400_000;

async fn more_pods_than_worker_ids(t: &Test, witness: &Witness) -> Result<()> {
    t.create_pool(tiny_pool(1)).await?;
    t.start_pod(t.pod("first")).await?;
    t.create(t.pod("second")).await?;
    witness.sees("SnowleasePoolNearlyFull", &[("pool", &t.name)]).await?;
    witness.sees("SnowleasePodsWaiting", &[("pool", &t.name)]).await
}

async fn a_pod_that_spoils_leases(t: &Test, witness: &Witness) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-spoilt", t.name));
    pool.create_pool(json!({})).await?;
    spoil_three_leases(t, &pool).await?;
    witness.sees("SnowleasePodSpoilsWorkerIds", &[("pool", &pool.name)]).await
}

async fn a_mark_far_ahead(t: &Test, witness: &Witness) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-wild", t.name));
    pool.create_pool(json!({})).await?;
    t.start_pod(pool.pod("writer")).await?;
    let far = json!({"status": {"markMs": now_ms() + 365 * DAY_MS}});
    t.patch("WorkerIdLease", &format!("{}/status", pool.lease_name(0)), far).await?;
    witness.sees("SnowleaseWildMark", &[("pool", &pool.name)]).await
}

async fn a_lead_near_its_end(t: &Test, witness: &Witness, lead: &str, severity: &str) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-lead-{severity}", t.name));
    pool.create_pool(json!({"lead": lead})).await?;
    witness.sees("SnowleaseLeadRunningOut", &[("pool", &pool.name), ("severity", severity)]).await
}

fn layout_with(left_ms: i64) -> Value {
    json!({"allowOverlap": true, "layout": {"fields": "t36 w10 s12", "epoch": now_ms() + left_ms - (1 << 36)}})
}

async fn a_layout_near_its_end(t: &Test, witness: &Witness, days: i64, severity: &str) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-layout-{severity}", t.name));
    pool.create_pool(layout_with(days * DAY_MS)).await?;
    witness.sees("SnowleaseLayoutRunningOut", &[("pool", &pool.name), ("severity", severity)]).await
}

async fn a_layout_that_runs_out(t: &Test, witness: &Witness) -> Result<()> {
    let name = format!("{}-ending", t.name);
    t.create(json!({"kind": "WorkerIdPool", "metadata": {"name": name}, "spec": layout_with(30_000)})).await?;
    witness.sees("SnowleasePoolNotReady", &[("pool", &name)]).await
}

#[test]
#[ignore = "takes minutes"]
fn the_faults_of_pools_fire_their_alerts() -> Result<()> {
    on_harness(async |t| {
        let witness = Witness::start(t, ALERTS).await?;
        tokio::try_join!(
            more_pods_than_worker_ids(t, &witness),
            a_pod_that_spoils_leases(t, &witness),
            a_mark_far_ahead(t, &witness),
            a_lead_near_its_end(t, &witness, "30d", "warning"),
            a_lead_near_its_end(t, &witness, "3d", "critical"),
            a_layout_near_its_end(t, &witness, 365, "warning"),
            a_layout_near_its_end(t, &witness, 30, "critical"),
            a_layout_that_runs_out(t, &witness),
        )?;
        witness.finish().await
    })
}
