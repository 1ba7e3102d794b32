//! The record of all pools: what keeps pools apart through edits and deletions.
//!
//! These pools do not allow overlap. Their IDs lie below the default pool's, and each test has worker IDs of its own.

mod handover;
mod storage;

use anyhow::Result;
use serde_json::{Value, json};
use snowlease_tests::cluster::{Test, merged, short_windows};

const POOL: &str = "WorkerIdPool";

/// Names this test's pools, and gives them worker IDs that are counted from a random one.
struct Pools<'a> {
    t: &'a Test,
    base: i64,
}

impl<'a> Pools<'a> {
    fn of(t: &'a Test) -> Self {
        Self { t, base: fastrand::i64(0..1 << 21) * 8 }
    }

    fn name(&self, pool: &str) -> String {
        format!("{}-{pool}", self.t.name)
    }

    fn lease(&self, pool: &str, worker: i64) -> String {
        format!("{}-{}", self.name(pool), self.base + worker)
    }

    fn range(&self, first: i64, last: i64) -> Value {
        json!({"workerIds": {"min": self.base + first, "max": self.base + last}})
    }

    async fn create(&self, pool: &str, first: i64, last: i64, more: Value) -> Result<Value> {
        let layout = json!({"layout": {"fields": "t31 w24 s4", "tick": "1s", "epoch": "2025-01-01"}});
        let spec = short_windows(merged(merged(layout, self.range(first, last)), more));
        self.t.create(json!({"kind": POOL, "metadata": {"name": self.name(pool)}, "spec": spec})).await
    }

    async fn set_range(&self, pool: &str, first: i64, last: i64) -> Result<()> {
        self.t.patch(POOL, &self.name(pool), json!({"spec": self.range(first, last)})).await.map(drop)
    }

    /// Waits until the pool's `Ready` condition has this reason, and returns its message.
    async fn wait_for(&self, pool: &str, reason: &str) -> Result<String> {
        let has_reason = |pool: &Value| pool["status"]["conditions"][0]["reason"] == reason;
        Ok(self.t.wait_for(POOL, &self.name(pool), has_reason).await?["status"]["conditions"][0]["message"].to_string())
    }

    fn joining(&self, pool: &str, pod: Value) -> Value {
        merged(pod, json!({"metadata": {"labels": {"snowlease.dev/pool": self.name(pool)}}}))
    }
}
