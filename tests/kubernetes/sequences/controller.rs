//! What the operator writes, how often, and how much.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{RELEASE, Test, alone, on_harness, text};
use snowlease_tests::eventually;

use super::{create_ready, edit, sequence, wait_for_reason};

#[test]
fn a_busy_count_is_shown_at_most_every_two_seconds_and_a_quiet_one_once() -> Result<()> {
    on_harness(async |t| {
        let began = now_ms();
        try_join_all(["busy", "quiet"].map(|name| create_ready(t, name, json!({})))).await?;
        for next in 2..=100 {
            t.patch("IdCounter", &format!("{}.busy/status", t.name), json!({"status": {"next": next}})).await?;
        }
        t.wait_for("IdSequence", "busy", |sequence| sequence["status"]["next"] == "100").await?;

        let requests = t.in_namespace(RELEASE).requests_by_pods()?;
        let writes = |name: &str| {
            let path = format!("/namespaces/{}/idsequences/{name}/status", t.name);
            let written = requests.iter().filter(|request| request["responseStatus"]["code"] == 200);
            written.filter(|request| text(&request["requestURI"]).contains(&path)).count() as i64
        };
        assert!(writes("busy") <= 2 + (now_ms() - began) / 2000, "{} writes", writes("busy"));
        assert_eq!(writes("quiet"), 1);
        Ok(())
    })
}

/// Adds to the IdCounter CRD, or removes from it, fields that a later release might have.
async fn change_schema(t: &Test, operation: &str) -> Result<()> {
    let root = "/spec/versions/0/schema/openAPIV3Schema/properties";
    let patch = ["spec", "spec/properties/terms", "status"].map(
        |part| json!({"op": operation, "path": format!("{root}/{part}/properties/later"), "value": {"type": "string"}}),
    );
    let patch = json!(patch).to_string();
    t.kubectl(&["patch", "crd", "idcounters.snowlease.dev", "--type=json", "--patch", &patch]).await.map(drop)
}

async fn edit_beside_later_fields(t: &Test) -> Result<Value> {
    let name = format!("{}.orders", t.name);
    create_ready(t, "orders", json!({"step": 5})).await?;
    eventually("the API server to know the fields", async || {
        t.patch("IdCounter", &name, json!({"spec": {"later": "a", "terms": {"later": "b"}}})).await?;
        t.patch("IdCounter", &format!("{name}/status"), json!({"status": {"later": "c"}})).await
    })
    .await?;
    edit(t, "orders", json!({"step": null, "floor": 500})).await?;
    t.wait_for("IdCounter", &name, |counter| counter["status"]["next"] == 500).await
}

#[test]
fn the_fields_of_a_later_release_survive_the_operators_writes_to_a_counter() -> Result<()> {
    alone(async |t| {
        change_schema(t, "add").await?;
        let counter = edit_beside_later_fields(t).await;
        change_schema(t, "remove").await?;
        let counter = counter?;
        assert_eq!(counter["spec"]["terms"], json!({"floor": 500, "later": "b"}));
        assert_eq!([&counter["spec"]["later"], &counter["status"]["later"]], ["a", "c"]);
        Ok(())
    })
}

async fn pass_a_limit_of_two(t: &Test) -> Result<()> {
    t.operators().await?;
    let counter = |key: &str| format!("{}.{key}", t.name);
    try_join_all(["kept", "deleted"].map(|name| create_ready(t, name, json!({})))).await?;
    t.delete("IdSequence", "deleted").await?;
    t.create(sequence("new", json!({}))).await?;
    let refused = wait_for_reason(t, "new", "TooManyCounters").await?;
    ensure!(refused["status"].to_string().contains("sequences.maxPerNamespace"), "{refused}");
    t.wait_for_event("new", "may have 2 counters").await?;
    ensure!(t.get("IdCounter", &counter("new")).await.is_err(), "it got a counter");

    // Neither another namespace nor a key that has a counter is held up.
    let other = t.in_namespace(&format!("{}-b", t.name));
    t.create_namespace(&other.name).await?;
    create_ready(&other, "new", json!({})).await?;
    create_ready(t, "deleted", json!({"floor": 7})).await?;
    t.delete("IdSequence", "deleted").await?;

    // A lost counter is replaced, although the new key takes its room.
    t.delete("IdCounter", &counter("kept")).await?;
    wait_for_reason(t, "kept", "CountLost").await?;
    t.delete("IdSequence", "kept").await?;
    for key in ["kept", "deleted"] {
        t.wait_for("IdCounter", &counter(key), |counter| counter["spec"]["sequence"].is_null()).await?;
        t.delete("IdCounter", &counter(key)).await?;
    }
    wait_for_reason(t, "new", "Counting").await.map(drop)
}

#[test]
fn a_namespace_at_its_limit_of_counters_gets_no_new_one_until_there_is_room() -> Result<()> {
    alone(async |t| {
        t.install_chart(&["--no-hooks", "--set", "sequences.maxPerNamespace=2"]).await?;
        let passed = pass_a_limit_of_two(t).await;
        t.install_chart(&["--no-hooks"]).await?;
        passed
    })
}
