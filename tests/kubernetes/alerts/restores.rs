//! A restore of etcd, with the operators and a sidecar left running.

use anyhow::Result;
use serde_json::json;
use snowlease_tests::cluster::alone;

use super::witness::Witness;
use crate::renewals::await_renewal;
use crate::restores::{beats_of, doctor_finds, from_a_snapshot};

pub const ALERTS: &[&str] = &["SnowleaseRestoreNoticed", "SnowleaseRestoreSuspected"];

#[test]
#[ignore = "takes minutes"]
fn a_restore_fires_the_alerts_of_all_who_outlive_it() -> Result<()> {
    alone(async |t| {
        t.create_pool(json!({"window": "15s"})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        let (witness, operators) = (Witness::start(t, ALERTS).await?, t.operators().await?);
        witness.prometheus.wait_for_targets(operators.len() + 1).await?;
        from_a_snapshot(t, async |snapshot| {
            beats_of(t, &operators).await?;
            await_renewal(&pod).await?;
            witness.sees_no("SnowleaseRestoreNoticed").await?;
            witness.sees_no("SnowleaseRestoreSuspected").await?;
            t.harness(&["restore", snapshot]).await?;
            witness.sees("SnowleaseRestoreNoticed", &[("severity", "critical")]).await?;
            witness.sees("SnowleaseRestoreSuspected", &[("severity", "critical")]).await?;
            doctor_finds(t, "RestoreNoticed").await?;
            t.plugin(0, "acknowledge-restore").await?;
            witness.sees_no("SnowleaseRestoreNoticed").await
        })
        .await?;
        witness.finish().await
    })
}
