//! How long the last of many restarted pods waits when all ask one sequence at once.
//!
//! Each pod needs one write to the sequence's counter, and those can only land one after another. So the wait is compared
//! with as many writes in a row, by one client that meets no conflict.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};
use snowlease_tests::cluster::{Pod, Test, text};
use snowlease_tests::draws::Draws;
use snowlease_tests::socket::Socket;
use snowlease_tests::{clock, eventually};
use tokio::time::{Instant, sleep};

use crate::answered_ms;

const ROUNDS: u64 = 5;
const TARGET_RATIO: f64 = 4.0;
/// The machine is quiet when its processors have been this idle for [`QUIET_SPAN`]. The kubelet never quite rests.
const QUIET_IDLE_SHARE: f64 = 0.7;
const QUIET_SPAN: Duration = Duration::from_secs(3);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(90);

pub async fn measure(t: &Test, count: usize) -> Result<()> {
    t.create_pool(json!({})).await?;
    let herd_counter = create_sequence(t, "orders").await?;
    let yardstick_counter = create_sequence(t, "yardstick").await?;
    let pods = t.start_deployment(t.pod("web"), count).await?;
    let as_a_pod = t.as_service_account().await?;

    let mut draws = Draws::of_values();
    for round in 1..=ROUNDS {
        restart_sidecars(t, &pods, round).await?;
        let idle_for_writes = wait_for_quiet().await?;
        let writes = write_in_a_row(&as_a_pod, &yardstick_counter, count).await?;

        let idle_for_herd = wait_for_quiet().await?;
        let began_ms = clock::now_ms();
        let (waits, failed) = ask_at_once(&pods, &mut draws).await?;
        let (median, last) = (waits[count / 2], waits[count - 1]);

        // The API server writes its audit record after its reply.
        let requests = eventually("the audit log to show every write", async || {
            let mut requests = t.requests_by_pods()?;
            requests
                .retain(|request| request["objectRef"]["name"] == *herd_counter && answered_ms(request) >= began_ms);
            ensure!(with_code(&requests, 200) >= count - failed, "it has {} requests", requests.len());
            Ok(requests)
        })
        .await?;
        println!(
            "{count} pods, round {round}: the last waited {:.3} s and the median {:.3} s; {count} writes in a row took {:.3} s; \
             ratio {:.2} (target: at most {TARGET_RATIO}); {} requests, {} conflicts, {failed} calls failed; \
             {:.0}% idle beforehand",
            last.as_secs_f64(),
            median.as_secs_f64(),
            writes.as_secs_f64(),
            last.div_duration_f64(writes),
            requests.len(),
            with_code(&requests, 409),
            100.0 * idle_for_writes.min(idle_for_herd),
        );
    }
    draws.check()
}

fn with_code(requests: &[Value], code: u16) -> usize {
    requests.iter().filter(|request| request["responseStatus"]["code"] == code).count()
}

/// Returns the name of its counter.
async fn create_sequence(t: &Test, name: &str) -> Result<String> {
    t.create(json!({"kind": "IdSequence", "metadata": {"name": name}, "spec": {}})).await?;
    t.wait_for_condition("IdSequence", name, "Ready", "True").await?;
    Ok(text(&t.get("IdSequence", name).await?["status"]["counter"]).to_owned())
}

/// Returns once the kubelet has probed each new sidecar and reported it, which is the last of a restart's work.
async fn restart_sidecars(t: &Test, pods: &[Pod], restarts: u64) -> Result<()> {
    try_join_all(pods.iter().map(|pod| pod.restart_sidecar("KILL"))).await?;
    eventually("the kubelet to report every restart", async || {
        for pod in t.list("Pod", "").await? {
            let sidecar = &pod["status"]["initContainerStatuses"][0];
            ensure!(sidecar["restartCount"].as_u64() >= Some(restarts) && sidecar["ready"] == true, "one is {sidecar}");
        }
        Ok(())
    })
    .await
}

/// Returns the share of the processors that was idle at the end. A machine that never gets quiet is measured as it is.
async fn wait_for_quiet() -> Result<f64> {
    let deadline = Instant::now() + LONGEST_WAIT_FOR_QUIET;
    loop {
        let before = ProcessorTime::read()?;
        sleep(QUIET_SPAN).await;
        let after = ProcessorTime::read()?;
        let idle_share = (after.idle - before.idle) / (after.total - before.total);
        if idle_share >= QUIET_IDLE_SHARE || Instant::now() >= deadline {
            return Ok(idle_share);
        }
    }
}

/// Clock ticks since boot, over all processors.
struct ProcessorTime {
    idle: f64,
    total: f64,
}

impl ProcessorTime {
    fn read() -> Result<Self> {
        // The first line is: cpu, user, nice, system, idle, iowait, irq, softirq, steal.
        let stat = std::fs::read_to_string("/proc/stat")?;
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self { idle: *ticks.get(3).context("/proc/stat has no idle time")?, total: ticks.iter().sum() })
    }
}

/// Times `count` writes like a sidecar's, each against the version that the one before returned.
async fn write_in_a_row(as_a_pod: &Test, counter: &str, count: usize) -> Result<Duration> {
    let status = format!("{counter}/status");
    // An empty patch is how a pod reads. It also opens the connection, before the timing starts.
    let mut stored = as_a_pod.patch("IdCounter", &status, json!({})).await?;
    let began = Instant::now();
    for _ in 0..count {
        let next = stored["status"]["next"].as_i64().context("the counter has no count")? + 1_000;
        let version = &stored["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version}, "status": {"next": next, "used": true}});
        stored = as_a_pod.patch("IdCounter", &status, patch).await?;
    }
    Ok(began.elapsed())
}

/// Returns each caller's wait, the shortest first, and how many got no value.
async fn ask_at_once(pods: &[Pod], draws: &mut Draws) -> Result<(Vec<Duration>, usize)> {
    let sockets = pods.iter().map(Pod::socket).collect::<Result<Vec<_>>>()?;
    let mut connections = try_join_all(sockets.iter().map(Socket::connect)).await?;
    let began = Instant::now();
    let calls = connections.iter_mut().map(async |connection| {
        let reply = connection.get("/v1/sequences/orders/next").await;
        (began.elapsed(), reply.and_then(|reply| reply.numbers()))
    });
    let mut waits = Vec::new();
    let mut failed = 0;
    for (pod, (wait, values)) in pods.iter().zip(join_all(calls).await) {
        waits.push(wait);
        match values {
            Ok(values) => draws.record(&pod.name, values),
            Err(_) => failed += 1,
        }
    }
    waits.sort_unstable();
    Ok((waits, failed))
}
