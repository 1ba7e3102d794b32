//! The release knew no `cluster`, and had no check of its own. Its range must be safe from the first upgrade on.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{RELEASE, Test};

pub const AS_RELEASED: [&str; 2] = ["--set-json", r#"pools.default={"workerIds":{"min":600,"max":600}}"#];
pub const NAMED: [&str; 2] = ["--set-json", r#"pools.default={"workerIds":{"min":600,"max":600},"cluster":"east"}"#];

pub async fn check_other_values_are_refused(t: &Test) -> Result<()> {
    for (values, reason) in [
        ("operator.replicas=1", "it would lose its range"),
        (r#"pools.default={"workerIds":{"min":601,"max":601}}"#, "it would move to another range"),
        (r#"pools.default={"workerIds":{"min":512,"max":1023},"cluster":"west"}"#, "a cluster and a wider range"),
        (r#"pools={"default":null,"orders":{"datacenter":1}}"#, "own pool default is missing"),
    ] {
        t.refuses_and_changes_nothing(t.install_chart(&["--set-json", values]), reason).await?;
    }
    Ok(())
}

/// No hook runs before a rollback to the release, so it is the policy that keeps the pool's name.
pub async fn check_a_rollback_keeps_the_range(t: &Test) -> Result<()> {
    let roll_back = async || t.helm(&["rollback", RELEASE, "1", "--wait"]).await;
    let refusal = roll_back().await.err().context("the rollback took the pool's name off")?.to_string();
    ensure!(refusal.contains("it would lose its cluster, east"), "{refusal}");
    t.confirm_as_told(&refusal).await?;
    roll_back().await?;
    let pool = t.get("WorkerIdPool", "default").await?;
    ensure!(pool["spec"]["workerIds"] == json!({"min": 600, "max": 600}), "{pool}");
    t.start_pod(t.pod("after-rollback")).await?.next_id().await.map(drop)
}
