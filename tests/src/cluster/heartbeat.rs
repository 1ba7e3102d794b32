//! The operators' heartbeat, by which they notice a restore of etcd.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{RELEASE, Test, text};

/// The name of its Lease.
pub const HEARTBEAT: &str = "snowlease-heartbeat";

impl Test {
    pub async fn heartbeat(&self) -> Result<Value> {
        let lease = self.in_namespace(RELEASE).get("Lease", HEARTBEAT).await?;
        Ok(serde_json::from_str(text(&lease["metadata"]["annotations"]["snowlease.dev/heartbeat.v1"]))?)
    }

    /// A false alarm stays in the heartbeat, so one that comes late fails the next check.
    pub async fn check_no_restore_is_noticed(&self) -> Result<()> {
        let heartbeat = crate::eventually("the operators' heartbeat", async || self.heartbeat().await).await?;
        ensure!(heartbeat["restore"].is_null(), "an operator has noticed a restore: {heartbeat}");
        Ok(())
    }
}
