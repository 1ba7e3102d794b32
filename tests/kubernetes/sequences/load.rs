//! Many pods on one count.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use snowlease_tests::clock::now_ms;
use snowlease_tests::cluster::{Pod, alone, merged, on_harness, text};
use snowlease_tests::draws::{Drawer, Draws};
use snowlease_tests::stores::{Kind, PASSWORD, Store};
use snowlease_tests::{NO_ANSWER, eventually_despite, eventually_within, scaled};

use super::{add_row, ask, create_ready, pod_with_secrets, start_store};

const KEYS: [&str; 4] = ["cluster", "postgresql", "mysql", "redis"];

async fn progress(drawers: &[Drawer]) -> Result<()> {
    try_join_all(drawers.iter().map(Drawer::progress)).await.map(drop)
}

/// A batch larger than any pod holds has to wait for the store, and then says why it could not have it.
async fn check_unavailable(pod: &Pod, key: &str, store: &str) -> Result<()> {
    let reply = ask(pod, key, 50_000).await?;
    ensure!(reply.status == 503 && reply.json()?["code"] == "store-unavailable", "{reply:?}");
    ensure!(reply.body.contains(store), "{reply:?}");
    Ok(())
}

#[test]
fn many_pods_draw_from_all_four_stores_through_outages_and_a_rolling_restart() -> Result<()> {
    alone(async |t| {
        let replicas = scaled(4, 40);
        t.create_pool(json!({})).await?;
        // The step may grow, but not so far that fetches become rare.
        let spec = json!({"step": 10, "maxStep": scaled(10, 100)});
        create_ready(t, "cluster", spec.clone()).await?;
        let mut stores =
            try_join_all([Kind::PostgreSQL, Kind::MariaDB, Kind::Redis].map(|k| start_store(t, k))).await?;
        for store in &stores {
            let name = store.name();
            if store.kind != Kind::Redis {
                add_row(store, &name).await?;
            }
            create_ready(t, &name, merged(spec.clone(), json!({"store": store.spec()}))).await?;
        }
        let old_pods = t.start_deployment(pod_with_secrets(t, &KEYS[1..]), replicas).await?;
        let mut drawers = KEYS.map(|key| Drawer::of_route(&format!("/v1/sequences/{key}/next")));
        drawers.iter_mut().try_for_each(|drawer| drawer.add_pods(&old_pods))?;
        progress(&drawers).await?;

        let began = now_ms();
        stores.iter_mut().try_for_each(Store::crash)?;
        let names = [("postgresql", "PostgreSQL"), ("mysql", "MySQL"), ("redis", "Redis")];
        try_join_all(names.map(|(key, store)| check_unavailable(&old_pods[0], key, store))).await?;
        try_join_all(stores.iter_mut().map(Store::launch)).await?;
        try_join_all(old_pods.iter().flat_map(|pod| names.map(|(key, _)| fetched(pod, key)))).await?;
        let stores_down = began..now_ms();

        let began = now_ms();
        t.harness(&["signal", "KILL", "apiserver"]).await?;
        check_unavailable(&old_pods[0], "cluster", "API server").await?;
        t.recover().await?;
        try_join_all(old_pods.iter().map(|pod| fetched(pod, "cluster"))).await?;
        let api_server_down = began..now_ms();

        let log = t.log(&old_pods[0].name, "snowlease").await?;
        assert!(log.contains("cannot fetch") && !log.contains(&PASSWORD[..6]), "{log}");

        let rollout_began = now_ms();
        t.kubectl(&["rollout", "restart", "deployment", "web"]).await?;
        let old: BTreeSet<_> = old_pods.iter().map(|pod| pod.name.clone()).collect();
        let mut new = BTreeSet::new();
        eventually_within(std::time::Duration::from_secs(400), "every pod to be replaced", async || {
            let pods: Vec<_> = t.list("Pod", "").await?.into_iter().map(Pod::from).collect();
            for pod in &pods {
                if pod.object["metadata"]["deletionTimestamp"].is_string() {
                    drawers.iter_mut().for_each(|drawer| drawer.remove(&pod.name));
                } else if pod.object["status"]["phase"] == "Running"
                    && !old.contains(&pod.name)
                    && new.insert(pod.name.clone())
                {
                    drawers.iter_mut().try_for_each(|drawer| drawer.add_pods([pod]))?;
                }
            }
            ensure!(new.len() == replicas && pods.len() == replicas, "{} are new", new.len());
            Ok(())
        })
        .await?;
        old.iter().for_each(|name| drawers.iter_mut().for_each(|drawer| drawer.remove(name)));
        progress(&drawers).await?;

        for (key, drawer) in KEYS.into_iter().zip(drawers) {
            let mut draws = drawer.stop().await;
            let outage: &Range<i64> = if key == "cluster" { &api_server_down } else { &stores_down };
            let all_failures = draws.failures.len();
            draws.failures.retain(|failure| {
                // A pod that is being replaced turns away who waits, and closes its socket. The sequence has not failed.
                let leaving = old.contains(&failure.source) && failure.at_ms > rollout_began;
                !(outage.contains(&failure.at_ms)
                    || (leaving && matches!(failure.code.as_deref(), Some("stopping" | NO_ANSWER))))
            });
            let values: usize = draws.ids.values().map(Vec::len).sum();
            writeln!(
                std::io::stderr(),
                "{key}: {values} values; {all_failures} calls failed in its outage or at an exit"
            )?;
            assert_eq!(draws.ids.len(), 2 * replicas);
            draws.check().and(draws.check_no_failure(&[])).map_err(|error| error.context(key))?;
        }
        Ok(())
    })
}

/// Waits until this pod has reached the store again.
async fn fetched(pod: &Pod, key: &str) -> Result<()> {
    eventually_despite(&["store-unavailable"], "a fetch", async || ask(pod, key, 500).await?.ok().map(drop)).await
}

#[test]
fn pods_that_restart_together_all_get_a_value_with_one_write_each() -> Result<()> {
    // A hundred pods leave no room for other tests.
    scaled(on_harness as fn(_) -> _, alone)(async |t: &snowlease_tests::cluster::Test| {
        let replicas = scaled(6, 100);
        t.create_pool(json!({})).await?;
        create_ready(t, "orders", json!({})).await?;
        let pods = t.start_deployment(t.pod("web"), replicas).await?;
        let mut draws = Draws::of_values();
        for round in 1..=2 {
            let began = now_ms();
            let replies = try_join_all(pods.iter().map(|pod| ask(pod, "orders", 1))).await?;
            let took_ms = now_ms() - began;
            for (pod, reply) in pods.iter().zip(replies) {
                draws.record(&pod.name, reply.numbers()?);
            }
            let counter = t.get("IdCounter", &format!("{}.orders", t.name)).await?;
            assert_eq!(counter["status"]["next"], 1 + round * replicas * 1000, "each write takes a step of 1000");

            let mut calls = t.requests_by_pods()?;
            calls.retain(|call| text(&call["requestURI"]).contains("idcounters"));
            let conflicts = calls.iter().filter(|call| call["responseStatus"]["code"] == 409).count();
            let (writes, requests) = (round * replicas, calls.len());
            let report = format!(
                "{replicas} pods in {took_ms} ms; so far {writes} writes, {conflicts} conflicts, {requests} requests"
            );
            writeln!(std::io::stderr(), "{report}")?;
            if round == 1 {
                try_join_all(pods.iter().map(|pod| pod.restart_sidecar("KILL"))).await?;
            }
        }
        draws.check()
    })
}

#[test]
fn strict_values_increase_across_pods_with_no_operator() -> Result<()> {
    alone(async |t| {
        t.create_pool(json!({})).await?;
        create_ready(t, "invoices", json!({"mode": "Strict"})).await?;
        let pods = t.start_deployment(t.pod("web"), 3).await?;
        let operators: Vec<_> = t.operators().await?.iter().map(|pod| pod.pid("snowlease-operator")).collect();
        let operators = operators.into_iter().collect::<Result<Vec<_>>>()?;
        let signal = |name| try_join_all(operators.iter().map(move |pid| snowlease_tests::command::signal(*pid, name)));

        signal("STOP").await?;
        let began = now_ms();
        let mut replies = Vec::new();
        for pod in pods.iter().cycle().take(90) {
            replies.push(ask(pod, "invoices", 1).await);
        }
        writeln!(std::io::stderr(), "90 strict values, one after another, in {} ms", now_ms() - began)?;
        signal("CONT").await?;
        let values = replies.into_iter().map(|reply| reply?.numbers()).collect::<Result<Vec<_>>>()?;
        assert!(values.concat().into_iter().eq(1..=90));
        Ok(())
    })
}
