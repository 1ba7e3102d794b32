//! Keys that are made at their first use.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use snowlease_crds::IdCounter;
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{Test, alone, on_harness, text};
use snowlease_tests::command::signal;
use snowlease_tests::draws::Draws;
use snowlease_tests::eventually;

use super::{ask, check_refused, create_ready, edit, next, next_after, sequence, wait_for_reason};

fn tenants() -> Value {
    json!({"keyPattern": "invoice:*", "mode": "Strict"})
}

fn counter(t: &Test, key: &str) -> String {
    IdCounter::name_for(&t.name, key)
}

fn day(from_today: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(now_ms() + from_today * 86_400_000).unwrap_or_default();
    time.strftime("order:%Y:%m:%d").to_string()
}

#[test]
fn pods_open_a_patterns_keys_together_and_a_lost_one_never_starts_again() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let pods = t.start_deployment(t.pod("web"), 2).await?;
        t.create(sequence("invoices", tenants())).await?;
        wait_for_reason(t, "invoices", "Counting").await?;
        let draw = async |number: usize| {
            let (key, mut draws) = (format!("invoice:{number}"), Draws::of_values());
            let values = try_join_all(pods.iter().map(|pod| next_after("store-unavailable", pod, &key))).await?;
            pods.iter().zip(values).for_each(|(pod, value)| draws.record(&pod.name, vec![value]));
            draws.check()
        };
        try_join_all((0..8).map(draw)).await?;
        let metrics = pods[0].metrics().await?;
        assert_eq!(
            snowlease_tests::metrics::sum(&metrics, "snowlease_sequence_values_issued_total", "invoice:*")?,
            8.0
        );
        assert!(!metrics.contains("invoice:7"), "{metrics}");
        t.wait_for("IdSequence", "invoices", |it| it["status"]["keys"] == 8 && it["status"]["pinned"] == true).await?;
        t.rejects_patch("IdSequence", "invoices", json!({"spec": {"keyPattern": "*"}}), "cannot change").await?;
        t.create(sequence("rival", json!({"keyPattern": "*:7"}))).await?;
        wait_for_reason(t, "rival", "DuplicateKey").await?;
        t.delete("IdSequence", "rival").await?;

        let pod = &pods[0];
        t.delete("IdCounter", &counter(t, "invoice:0")).await?;
        let lost = wait_for_reason(t, "invoices", "CountLost").await?;
        ensure!(text(&lost["status"]["conditions"][0]["message"]).contains("the key invoice:0"), "{lost}");
        check_refused(pod, "invoice:0", "sequence-stopped", "spec.floor").await?;
        assert_eq!(next_after("store-unavailable", pod, "invoice:new").await?, 1);

        // A sequence of its own restarts that key alone.
        t.create(sequence("zero", json!({"key": "invoice:0", "mode": "Strict", "floor": 50}))).await?;
        assert_eq!(next_after("sequence-stopped", pod, "invoice:0").await?, 50);
        t.delete("IdSequence", "zero").await?;
        t.wait_for("IdCounter", &counter(t, "invoice:0"), |it| it["spec"]["sequence"] == "invoices").await?;
        assert_eq!(next(pod, "invoice:0").await?, 51);
        wait_for_reason(t, "invoices", "Counting").await?;

        t.delete("IdCounter", &counter(t, "record 5")).await?;
        wait_for_reason(t, "invoices", "CountLost").await?;
        check_refused(pod, "invoice:unseen", "sequence-stopped", "spec.floor").await?;
        edit(t, "invoices", json!({"floor": 1000})).await?;
        let unseen = async || next(pod, "invoice:unseen").await;
        let codes = ["sequence-stopped", "store-unavailable"];
        assert_eq!(snowlease_tests::eventually_despite(&codes, "the floor", unseen).await?, 1000);

        // The first release's operator would write the counter without the fields that it does not know.
        let drops_protocol = json!({"spec": {"protocol": null}});
        t.rejects_patch("IdCounter", &counter(t, "invoice:1"), drops_protocol, "newer operator").await
    })
}

async fn count_days_without_the_operator(t: &Test) -> Result<()> {
    let pod = t.start_pod(t.pod("web")).await?;
    create_ready(t, "days", json!({"keyPattern": "order:{yyyy:MM:dd}"})).await?;
    assert_eq!(next(&pod, &day(-9)).await?, 1);
    for ahead in 0..30 {
        t.wait_for("IdCounter", &counter(t, &day(ahead)), |counter| counter["status"]["next"] == 1).await?;
    }
    edit(t, "days", json!({"retention": "2 days"})).await?;
    t.wait_until_gone("IdCounter", &counter(t, &day(-9))).await?;
    let root = counter(t, "pattern order:{yyyy:MM:dd}");
    t.rejects_patch("IdCounter", &root, json!({"spec": {"closedBefore": 1}}), "stay closed").await?;
    edit(t, "days", json!({"retention": "1y"})).await?;
    wait_for_reason(t, "days", "Counting").await?;
    pod.restart_sidecar("KILL").await?;
    check_refused(&pod, &day(-9), "key-closed", "retention").await?;

    let operators: Result<Vec<_>> = t.operators().await?.iter().map(|pod| pod.pid("snowlease-operator")).collect();
    let operators = operators?;
    try_join_all(operators.iter().map(|pid| signal(*pid, "STOP"))).await?;
    let values = try_join_all([1, 29].map(async |ahead| next(&pod, &day(ahead)).await)).await;
    try_join_all(operators.iter().map(|pid| signal(*pid, "CONT"))).await?;
    assert_eq!(values?, [1, 1]);
    t.delete("IdSequence", "days").await
}

async fn fence_and_pass_the_limit(t: &Test) -> Result<()> {
    let pod = t.ready_pod("web").await?;
    create_ready(t, "invoices", tenants()).await?;
    assert_eq!(next(&pod, "invoice:acme").await?, 1);
    let fence = t.plugin(0, &format!("fence --pool {} --yes", t.name)).await?;
    ensure!(fence.contains("invoice:*") && !fence.contains("acme") && !fence.contains("record 1"), "{fence}");
    wait_for_reason(t, "invoices", "Fenced").await?;
    for key in ["invoice:acme", "invoice:unseen"] {
        eventually("a refusal", async || check_refused(&pod, key, "sequence-stopped", "fenced").await).await?;
    }
    edit(t, "invoices", json!({"floor": 1000})).await?;
    for key in ["invoice:acme", "invoice:unseen"] {
        assert_eq!(next_after("sequence-stopped", &pod, key).await?, 1000);
    }

    let mut number = 0;
    eventually("the limit", async || {
        number += 1;
        let reply = ask(&pod, &format!("invoice:{number}"), 1).await?;
        ensure!(reply.status == 409 && reply.json()?["code"] == "too-many-keys", "{reply:?}");
        Ok(())
    })
    .await?;
    assert_eq!(wait_for_reason(t, "invoices", "TooManyCounters").await?["status"]["keys"], number + 1);
    assert_eq!(next(&pod, "invoice:acme").await?, 1001);
    Ok(())
}

#[test]
fn a_pattern_needs_no_operator_for_coming_days_is_fenced_as_one_and_has_a_limit() -> Result<()> {
    alone(async |t| {
        t.create_pool(json!({})).await?;
        t.install_chart(&["--no-hooks", "--set", "sequences.maxKeysPerNamespace=36"]).await?;
        t.operators().await?;
        let passed = async {
            count_days_without_the_operator(t).await?;
            fence_and_pass_the_limit(t).await
        };
        let passed = passed.await;
        t.install_chart(&["--no-hooks"]).await?;
        passed
    })
}
