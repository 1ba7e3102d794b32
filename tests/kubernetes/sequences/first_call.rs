//! A pod's first call for a sequence.

use anyhow::Result;
use serde_json::json;
use snowlease_tests::cluster::{Pod, merged, on_harness};

use super::{ask, counter_calls, create_ready, sequence};

#[test]
fn a_sequence_that_is_drawn_from_as_soon_as_it_is_created_gives_its_value() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        for key in ["a", "b", "c", "d", "e"] {
            t.create(sequence(key, json!({}))).await?;
            assert_eq!(ask(&pod, key, 1).await?.numbers()?, [1]);
        }
        Ok(())
    })
}

#[test]
fn a_pod_holds_the_sequences_that_it_names_before_its_app_starts() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        // The kubelet would take a part of this key for a variable.
        let odd_key = "Bills$(SNOWLEASE_POOL)";
        create_ready(t, "bills", json!({"key": odd_key})).await?;
        let annotations = json!({"snowlease.dev/prefetch-sequences": format!("orders, {odd_key}")});
        t.create(merged(t.pod("web"), json!({"metadata": {"annotations": annotations}}))).await?;

        // It has its worker ID and one sequence, and waits for the other.
        t.wait_for("IdSequence", "bills", |sequence| sequence["status"]["next"] == "1001").await?;
        Pod::from(t.get("Pod", "web").await?).next_id().await?;
        t.wait_for_event("web", "Startup probe failed").await?;
        assert_eq!(t.get("Pod", "web").await?["status"]["phase"], "Pending");

        t.create(sequence("orders", json!({}))).await?;
        let pod = t.ready_pod("web").await?;
        assert_eq!(t.get("IdCounter", &format!("{}.orders", t.name)).await?["status"]["next"], 1001);
        let calls = counter_calls(t)?;
        for key in ["orders", odd_key] {
            assert_eq!(ask(&pod, key, 1).await?.numbers()?, [1]);
        }
        assert_eq!(counter_calls(t)?, calls);
        Ok(())
    })
}
