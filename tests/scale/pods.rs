//! How long many pods, created at once, wait for their leases, and what they cost the operator in memory.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{RELEASE, Test, merged, state_folder, text};
use snowlease_tests::command::output;
use snowlease_tests::{clock, eventually_within};

use crate::{answered_ms, seconds};

const CREATORS: &str = "32";

pub async fn measure(t: &Test, count: usize) -> Result<()> {
    t.create_idle_node().await?;
    t.create_pool(json!({"layout": {"preset": "wide"}})).await?;
    let operators = t.operators().await?.into_iter().map(|pod| pod.pid("snowlease-operator"));
    let operators = operators.collect::<Result<Vec<_>>>()?;
    let idle_mib = largest_mib(&operators, "VmRSS:")?;

    let started_ms = clock::now_ms();
    create_pods(t, count).await?;
    let creating_ms = clock::now_ms() - started_ms;
    await_leases(t, count).await?;

    let mut writes = t.in_namespace(RELEASE).requests_by_pods()?;
    writes.retain(|request| request["objectRef"]["resource"] == "workeridleases");
    writes.retain(|request| request["verb"] == "create" || request["verb"] == "patch");
    let leased_ms = writes.iter().map(answered_ms).max().context("no lease was written")? - started_ms;
    println!(
        "{count} pods: created in {:.1} s; all held leases {:.1} s after the start ({:.2} times as long), by {} lease writes; \
         operator memory {idle_mib:.1} MiB before, {:.1} MiB at most",
        seconds(creating_ms),
        seconds(leased_ms),
        leased_ms as f64 / creating_ms as f64,
        writes.len(),
        largest_mib(&operators, "VmHWM:")?,
    );
    Ok(())
}

pub async fn await_leases(t: &Test, count: usize) -> Result<()> {
    eventually_within(Duration::from_secs(1800), "every pod to hold a lease", async || {
        let status = t.get("WorkerIdPool", &t.name).await?["status"].take();
        ensure!(status["held"] == count, "the pool's status is {status}");
        Ok(())
    })
    .await?;
    eventually_within(Duration::from_secs(300), "every lease to have its mark", async || {
        let leases = t.leases().await?;
        let held = leases.iter().filter(|lease| lease["status"]["phase"] == "Held");
        let holders: HashSet<_> = held.map(|lease| text(&lease["spec"]["holder"]["uid"])).collect();
        ensure!(holders.len() == count && leases.len() == count, "{} hold {} leases", holders.len(), leases.len());
        Ok(())
    })
    .await
}

/// With curl, because a slow client would make creating look slow, and so leasing look fast.
pub async fn create_pods(t: &Test, count: usize) -> Result<()> {
    let state = state_folder().context("the benchmark needs the harness")?;
    let tokens = std::fs::read_to_string(state.join("tokens.csv"))?;
    let pod =
        merged(t.idle_pod("idle"), json!({"apiVersion": "v1", "metadata": {"name": null, "generateName": "idle-"}}));
    let mut curl = t.command("curl");
    curl.args(["--fail", "--fail-early", "--no-progress-meter", "--parallel", "--parallel-max", CREATORS]);
    curl.arg("--cacert").arg(state.join("ca.crt"));
    curl.args(["--oauth2-bearer", tokens.split(',').next().unwrap_or_default(), "--json", &pod.to_string()]);
    curl.args(["--output", "/dev/null", &format!("https://127.0.0.1:6443{}?number=[1-{count}]", t.path("Pod")?)]);
    output(&mut curl).await.map(drop)
}

fn largest_mib(processes: &[u32], field: &str) -> Result<f64> {
    let mut largest = 0_f64;
    for pid in processes {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).context("an operator restarted")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
        largest = largest.max(kib.context("no such field")?.parse::<f64>()? / 1024.0);
    }
    Ok(largest)
}
