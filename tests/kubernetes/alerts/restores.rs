//! A restore of etcd, with the operators left running.

use anyhow::Result;
use snowlease_tests::cluster::alone;

use super::witness::Witness;
use crate::restores::{beats_of, doctor_finds, from_a_snapshot};

pub const ALERTS: &[&str] = &["SnowleaseRestoreNoticed"];

#[test]
#[ignore = "takes minutes"]
fn a_restore_fires_its_alert_until_it_is_acknowledged() -> Result<()> {
    alone(async |t| {
        let (witness, operators) = (Witness::start(t, ALERTS).await?, t.operators().await?);
        witness.prometheus.wait_for_targets(operators.len()).await?;
        from_a_snapshot(t, async |snapshot| {
            beats_of(t, &operators).await?;
            witness.sees_no("SnowleaseRestoreNoticed").await?;
            t.harness(&["restore", snapshot]).await?;
            witness.sees("SnowleaseRestoreNoticed", &[("severity", "critical")]).await?;
            doctor_finds(t, "RestoreNoticed").await?;
            t.plugin(0, "acknowledge-restore").await?;
            witness.sees_no("SnowleaseRestoreNoticed").await
        })
        .await?;
        witness.finish().await
    })
}
