//! A duration that can be read in two ways, in a pool.

use anyhow::Result;
use serde_json::{Value, json};
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{RELEASE, Test, alone, anywhere};
use snowlease_tests::draws::time_of;
use snowlease_tests::eventually;

const AMBIGUOUS: &str = "is ambiguous";

fn pool(t: &Test, spec: Value) -> Value {
    json!({"kind": "WorkerIdPool", "metadata": {"name": t.name}, "spec": spec})
}

#[test]
fn an_ambiguous_duration_is_refused_in_a_new_pool_and_in_an_edit() -> Result<()> {
    anywhere(async |t| {
        for field in ["lead", "window", "reserve", "maxWindow", "maxClockWait"] {
            t.rejects(pool(t, json!({field: "6M"})), &format!(r#"{field}: "6M" {AMBIGUOUS}"#)).await?;
        }
        t.rejects(pool(t, json!({"layout": {"tick": "1M"}})), AMBIGUOUS).await?;
        t.create_pool(json!({"lead": "6mo"})).await?;
        t.rejects_patch("WorkerIdPool", &t.name, json!({"spec": {"window": "6M"}}), AMBIGUOUS).await
    })
}

/// Lets this test's pool past the webhook, as the last release would; or ends that.
async fn exempt_from_the_webhook(t: &Test, is_exempt: bool) -> Result<()> {
    let condition = json!({"name": "others", "expression": format!("request.name != '{}'", t.name)});
    let conditions = Vec::from_iter(is_exempt.then_some(condition));
    let patch = json!([{"op": "add", "path": "/webhooks/0/matchConditions", "value": conditions}]).to_string();
    t.kubectl(&["patch", "validatingwebhookconfiguration", RELEASE, "--type=json", "--patch", &patch]).await.map(drop)
}

#[test]
fn a_stored_pool_keeps_the_meaning_of_an_ambiguous_duration_and_can_be_edited() -> Result<()> {
    alone(async |t| {
        let stored = pool(t, json!({"lead": "6M", "allowOverlap": true}));
        exempt_from_the_webhook(t, true).await?;
        let created = eventually("the exemption", async || t.create(stored.clone()).await).await;
        exempt_from_the_webhook(t, false).await?;
        created?;
        let edit = |window| json!({"spec": {"window": window}});
        let refused = async || {
            t.patch("WorkerIdPool", &t.name, edit("8m")).await?;
            t.rejects_patch("WorkerIdPool", &t.name, edit("9M"), AMBIGUOUS).await
        };
        eventually("the webhook", refused).await?;
        t.patch("WorkerIdPool", &t.name, edit("9m")).await?;

        let before_ms = now_ms();
        let pod = t.start_pod(t.pod("web")).await?;
        let without_lead_ms = time_of(pod.socket()?.id().await?) - 6 * 60_000;
        assert!((before_ms - 2_000..now_ms() + 2_000).contains(&without_lead_ms), "{without_lead_ms}");
        Ok(())
    })
}
