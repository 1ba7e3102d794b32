//! Trouble shows, wherever someone looks, and is gone once it is mended.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{Pod, Test, anywhere, merged, on_harness, text};
use snowlease_tests::draws::Drawer;
use snowlease_tests::stores::{Kind, USER};
use snowlease_tests::{eventually, metrics};

use super::{
    add_row, ask, create_ready, create_secret, edit, next, next_after, pod_with_secrets, start_store, wait_for_reason,
};

/// Whatever the exit status, which other tests' pools have a say in.
async fn report(t: &Test, command: &str) -> Result<String> {
    Ok(t.try_plugin(&format!("{command} -n {}", t.name)).await?.1)
}

async fn find_in_report(t: &Test, command: &str, list: &str, wanted: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
    let report: Value = serde_json::from_str(&report(t, &format!("{command} -o json")).await?)?;
    Ok(report[list].as_array().context("no list")?.iter().find(|entry| wanted(entry)).cloned())
}

async fn in_status(t: &Test, name: &str) -> Result<Value> {
    find_in_report(t, "status", "sequences", |sequence| sequence["name"] == name).await?.context("it is not listed")
}

async fn in_doctor(t: &Test, name: &str) -> Result<Option<Value>> {
    let name = format!("{}/{name}: ", t.name);
    find_in_report(t, "doctor", "findings", |finding| finding["objects"].to_string().contains(&name)).await
}

/// Waits until the operator has, or lacks, this sequence's series of a metric.
async fn wait_for_series(t: &Test, metric: &str, name: &str, is_present: bool) -> Result<()> {
    let (operators, labels) = (t.operators().await?, format!(r#"sequence_namespace="{}",sequence="{name}""#, t.name));
    eventually(metric, async || {
        let scraped = try_join_all(operators.iter().map(Pod::metrics)).await?.concat();
        ensure!(metrics::sum(&scraped, metric, &labels).is_ok() == is_present, "{scraped}");
        Ok(())
    })
    .await
}

async fn wait_for_failing_gauge(pod: &Pod, key: &str, value: f64) -> Result<()> {
    eventually("the sidecar's gauge", async || {
        let gauge = metrics::sum(&pod.metrics().await?, "snowlease_sequence_failing", &format!(r#"key="{key}""#))?;
        ensure!(gauge == value, "it is {gauge}");
        Ok(())
    })
    .await
}

async fn check_failure_shows(t: &Test, pod: &Pod, key: &str, cause: &str) -> Result<()> {
    let mut caller = Drawer::of_route(&format!("/v1/sequences/{key}/next"));
    caller.add_pods([pod])?;
    let sequence = wait_for_reason(t, key, "CallsFailing").await?;
    let message = text(&sequence["status"]["conditions"][0]["message"]);
    ensure!(message.contains(cause) && message.contains(&pod.name), "{message}");
    ensure!(t.wait_for_event(key, "CallsFailing").await?.contains(cause));

    let listed = in_status(t, key).await?;
    ensure!(listed["ready"] == false && text(&listed["message"]).contains(cause), "{listed}");
    ensure!(t.plugin(1, &format!("status -n {}", t.name)).await?.contains("CallsFailing"));
    let finding = in_doctor(t, key).await?.context("doctor is content")?;
    ensure!(finding["severity"] == "Error" && finding.to_string().contains(cause), "{finding}");
    wait_for_series(t, "snowlease_sequence_unready", key, true).await?;
    wait_for_failing_gauge(pod, key, 1.0).await
}

async fn check_failure_is_gone(t: &Test, pod: &Pod, key: &str, code: &str) -> Result<()> {
    next_after(code, pod, key).await?;
    wait_for_reason(t, key, "Counting").await?;
    t.wait_for_event(key, "Recovered").await?;
    ensure!(in_status(t, key).await?["ready"] == true && in_doctor(t, key).await?.is_none());
    wait_for_series(t, "snowlease_sequence_unready", key, false).await?;
    wait_for_failing_gauge(pod, key, 0.0).await
}

#[test]
fn a_wrong_row_a_wrong_secret_and_a_stopped_database_each_show_until_they_are_mended() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let mut database = start_store(t, Kind::PostgreSQL).await?;
        let url = text(&database.secret()["url"]).replace(USER, "stranger");
        create_secret(t, "wrong", merged(database.secret(), json!({"url": url}))).await?;
        let spec = json!({"mode": "Strict", "store": database.spec()});
        create_ready(t, "row", spec.clone()).await?;
        create_ready(t, "secret", merged(spec.clone(), json!({"store": {"secret": "wrong"}}))).await?;
        create_ready(t, "outage", spec).await?;
        try_join_all(["secret", "outage"].map(|key| add_row(&database, key))).await?;
        let pod = t.start_pod(pod_with_secrets(t, &[&database.name(), "wrong"])).await?;

        tokio::try_join!(check_failure_shows(t, &pod, "row", "row"), check_failure_shows(t, &pod, "secret", "wrong"))?;
        add_row(&database, "row").await?;
        edit(t, "secret", json!({"store": database.spec()})).await?;
        try_join_all(["row", "secret"].map(|key| check_failure_is_gone(t, &pod, key, "store-misconfigured"))).await?;

        next(&pod, "outage").await?;
        database.crash()?;
        check_failure_shows(t, &pod, "outage", "PostgreSQL").await?;
        database.launch().await?;
        check_failure_is_gone(t, &pod, "outage", "store-unavailable").await
    })
}

#[test]
fn the_trouble_of_a_pod_that_has_gone_passes_by_itself() -> Result<()> {
    anywhere(async |t| {
        create_ready(t, "orders", json!({})).await?;
        // It lasts for 3 minutes, of which 20 s are left.
        let trouble = json!({"pod": "gone", "message": "no luck", "atMs": now_ms() - 160_000});
        t.patch("IdCounter", &format!("{}.orders/status", t.name), json!({"status": {"trouble": trouble}})).await?;
        t.wait_for_event("orders", "CallsFailing: in the pod gone: no luck").await?;
        wait_for_reason(t, "orders", "Counting").await.map(drop)
    })
}

#[test]
fn a_serial_warns_near_its_end_and_is_widened_while_a_pod_draws() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        create_ready(t, "orders", json!({"step": 10, "maxStep": 10, "serial": {"pattern": "yyyy", "digits": 4}}))
            .await?;
        let pod = t.start_pod(t.pod("web")).await?;
        let mut early = ask(&pod, "orders", 7000).await?.numbers()?;
        let counted = t.wait_for("IdSequence", "orders", |sequence| sequence["status"]["pinned"] == true).await?;
        assert_eq!(counted["status"]["conditions"][1]["status"], "False");

        early.extend(ask(&pod, "orders", 1000).await?.numbers()?);
        t.wait_for_condition("IdSequence", "orders", "RunningOut", "True").await?;
        assert!(t.wait_for_event("orders", "RunningOut").await?.contains("serial.digits"));
        let listed = in_status(t, "orders").await?;
        assert!(listed["ready"] == true && text(&listed["warning"]).contains("serial.digits"), "{listed}");
        assert!(report(t, "status").await?.contains("serial.digits"));
        let finding = in_doctor(t, "orders").await?.context("doctor is content")?;
        assert!(finding["severity"] == "Warning" && finding["code"] == "SequencesRunningOut", "{finding}");
        wait_for_series(t, "snowlease_sequence_running_out", "orders", true).await?;

        let mut drawer = Drawer::of_route("/v1/sequences/orders/next");
        drawer.add_pods([&pod])?;
        drawer.progress().await?;
        let narrower = json!({"spec": {"serial": {"digits": 3}}});
        t.rejects_patch("IdSequence", "orders", narrower, "only its digits may grow").await?;
        edit(t, "orders", json!({"serial": {"digits": 5}})).await?;
        super::wait_for_values_from(&drawer, [&pod], 100_000_000).await?;
        let mut draws = drawer.stop().await;
        let count = draws.of("web").last().context("nothing was drawn")? % 100_000;
        assert!((8000..10_000).contains(&count), "the count did not continue: {count}");
        draws.record("early", early);
        draws.check().and(draws.check_no_failure(&[]))?;

        t.wait_for_event("orders", "EnoughLeft").await?;
        assert!(in_status(t, "orders").await?["warning"].is_null() && in_doctor(t, "orders").await?.is_none());
        wait_for_series(t, "snowlease_sequence_running_out", "orders", false).await
    })
}
