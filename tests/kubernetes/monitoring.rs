//! The dashboard's and the alerts' queries, on a real Prometheus that scrapes real operators and sidecars.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{Pod, Test, elements, merged, on_harness, short_windows, text};
use snowlease_tests::prometheus::{Prometheus, rule_file, rules};
use snowlease_tests::{NO_ANSWER, eventually, eventually_despite, in_repository};

use crate::isolation::spoil_three_leases;

/// A query that must return something, with these labels.
struct Query {
    expression: String,
    labels: Vec<String>,
}

/// The names that follow `marker` in a template.
fn names_after(marker: &str, template: &str) -> Vec<String> {
    let name = |rest: &str| rest.chars().take_while(|c| c.is_ascii_lowercase() || *c == '_').collect();
    template.split(marker).skip(1).map(name).collect()
}

/// Each panel's queries, with this test chosen in the dashboard's menus, and the queries that fill those menus.
fn dashboard_queries(chosen: &str) -> Result<Vec<Query>> {
    let file = std::fs::read_to_string(in_repository("charts/snowlease/files/dashboard.json"))?;
    let filled = file.replace("$pool", chosen).replace("$namespace", chosen);
    let dashboard: Value = serde_json::from_str(&filled.replace("$__rate_interval", "5m"))?;
    let panels = elements(&dashboard["panels"]).flat_map(|panel| elements(&panel["targets"])).map(|target| Query {
        expression: text(&target["expr"]).into(),
        labels: names_after("{{", text(&target["legendFormat"])),
    });
    let menus = elements(&dashboard["templating"]["list"]).filter_map(|menu| {
        let (metric, label) =
            text(&menu["query"]).strip_prefix("label_values(")?.strip_suffix(')')?.split_once(", ")?;
        Some(Query { expression: metric.into(), labels: vec![label.into()] })
    });
    Ok(panels.chain(menus).collect())
}

/// Each series that an alert selects, with the labels that its summary names.
fn alert_queries(file: &Value) -> Vec<Query> {
    let mut queries = Vec::new();
    for rule in rules(file) {
        let expression = text(&rule["expr"]);
        for (rest, name) in expression.split("snowlease_").skip(1).zip(names_after("snowlease_", expression)) {
            let has_matchers = rest[name.len()..].starts_with('{');
            let selector = if has_matchers { rest.split_inclusive('}').next().unwrap_or(rest) } else { &name };
            let labels = names_after("$labels.", text(&rule["annotations"]["summary"]));
            queries.push(Query { expression: format!("snowlease_{selector}"), labels });
        }
    }
    queries
}

async fn check(prometheus: &Prometheus, Query { expression, labels }: &Query) -> Result<()> {
    let found = prometheus.query(expression).await?.into_iter().find(|series| series["value"][1] != "NaN");
    let found = found.with_context(|| format!("{expression} returns nothing"))?;
    ensure!(labels.iter().all(|label| found["metric"][label].is_string()), "{expression} lacks one of {labels:?}");
    Ok(())
}

/// Some series exist only once their event has happened.
async fn cause_every_event(t: &Test, serving: &Pod, waiting: &Pod) -> Result<()> {
    t.create(json!({"kind": "IdSequence", "metadata": {"name": "good"}})).await?;
    t.create(json!({"kind": "IdSequence", "metadata": {"name": "bad"}, "spec": {"serial": {"zone": "Mars"}}})).await?;
    let unmounted = json!({"store": {"type": "Redis", "secret": "unmounted"}});
    for (name, spec) in [("failing", unmounted), ("short", json!({"max": 100, "floor": 90}))] {
        t.create(json!({"kind": "IdSequence", "metadata": {"name": name}, "spec": spec})).await?;
        t.wait_for_condition("IdSequence", name, "Ready", "True").await?;
    }
    assert_ne!(serving.socket()?.get("/v1/sequences/failing/next").await?.status, 200);
    serving.socket()?.get("/v1/sequences/good/next").await?.ok()?;
    let refusal = eventually_despite(&[NO_ANSWER], "a refusal", async || waiting.socket()?.get("/v1/id").await);
    assert_eq!(refusal.await?.status, 503);
    t.rejects(merged(t.pod("lost"), json!({"metadata": {"labels": {"snowlease.dev/pool": "none"}}})), "none").await?;
    let spoilt = t.in_namespace(&format!("{}-spoilt", t.name));
    spoilt.create_pool(json!({})).await?;
    spoil_three_leases(t, &spoilt).await?;
    // The waiting pod's assignment, for the histogram's rate.
    t.patch("WorkerIdPool", &t.name, json!({"spec": {"workerIds": {"max": 1}}})).await.map(drop)
}

#[test]
fn every_query_of_the_dashboard_and_the_alerts_finds_real_metrics() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(short_windows(json!({"workerIds": {"max": 0}, "lead": "365d"}))).await?;
        let serving = t.start_pod(t.pod("serving")).await?;
        t.create(t.pod("waiting")).await?;
        let waiting = Pod::from(t.wait_for("Pod", "waiting", |pod| pod["status"]["podIP"].is_string()).await?);
        let file = rule_file().await?;
        let prometheus = Prometheus::start(t, &file).await?;
        prometheus.wait_for_targets(2 + t.operators().await?.len()).await?;

        cause_every_event(t, &serving, &waiting).await?;
        let (panels, alerts) = (dashboard_queries(&t.name)?, alert_queries(&file));
        assert!(!panels.is_empty() && !alerts.is_empty());
        for query in panels.iter().chain(&alerts) {
            eventually("its metrics", async || check(&prometheus, query).await).await?;
        }
        Ok(())
    })
}
