//! What a pattern's keys cost as they grow: the time to a key's first value, and the sidecar's and the operator's memory.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use snowlease_tests::cluster::{Pod, Test};
use snowlease_tests::eventually_despite;
use tokio::time::Instant;

/// The last keys of each stage are opened one at a time, and timed.
const TIMED: usize = 100;
const AT_ONCE: usize = 16;

pub async fn measure(t: &Test, count: usize) -> Result<()> {
    ensure!(count >= 10 * TIMED, "ask for at least {} keys", 10 * TIMED);
    t.create_pool(json!({})).await?;
    t.create(json!({"kind": "IdSequence", "metadata": {"name": "invoices"}, "spec": {"keyPattern": "invoice:*"}}))
        .await?;
    t.wait_for_condition("IdSequence", "invoices", "Ready", "True").await?;
    let (pod, operators) = (t.start_pod(t.pod("web")).await?, t.operators().await?);
    let leaders_mib =
        || operators.iter().try_fold(0.0, |most, it| anyhow::Ok(peak_mib(it, "snowlease-operator")?.max(most)));
    let (idle_mib, mut opened, mut first_median) = (leaders_mib()?, 0, None);
    for stage in [count / 10, count / 2, count] {
        let began = Instant::now();
        stream::iter(opened..stage - TIMED)
            .map(|it| open(&pod, it))
            .buffer_unordered(AT_ONCE)
            .try_collect::<()>()
            .await?;
        let per_second = (stage - TIMED - opened) as f64 / began.elapsed().as_secs_f64();
        let mut times = Vec::new();
        for number in stage - TIMED..stage {
            let began = Instant::now();
            open(&pod, number).await?;
            times.push(began.elapsed());
        }
        times.sort();
        let (median, operator_mib) = (times[TIMED / 2], leaders_mib()?);
        println!(
            "{stage} keys, opened at {per_second:.0} a second: a first value takes {median:.0?}, {:.2} times that at {} \
             keys (target: at most 2); at its peak the sidecar has {:.1} MiB, and the operator {operator_mib:.1} MiB, \
             {:.1} KiB more for each key; {} lines of metrics",
            median.div_duration_f64(*first_median.get_or_insert(median)),
            count / 10,
            peak_mib(&pod, "snowlease")?,
            (operator_mib - idle_mib) * 1024.0 / stage as f64,
            pod.metrics().await?.lines().count(),
        );
        opened = stage;
    }
    let status = pod.socket()?.status().await?;
    println!("the sidecar holds {} keys", status["sequences"]["invoice:*"]["keys"]);
    Ok(())
}

async fn open(pod: &Pod, number: usize) -> Result<()> {
    let route = format!("/v1/sequences/invoice:tenant-{number}/next");
    let draw = async || pod.socket()?.get(&route).await?.numbers();
    eventually_despite(&["store-unavailable"], "a first value", draw).await.map(drop)
}

fn peak_mib(pod: &Pod, program: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pod.pid(program)?))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
