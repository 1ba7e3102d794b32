//! Sidecars that cannot renew, refuse calls, or have a wrong clock.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use snowlease_tests::clock::FakeClock;
use snowlease_tests::cluster::{Pod, Test, alone, on_harness, short_windows, tiny_pool};
use snowlease_tests::command::output;
use snowlease_tests::draws::Drawer;
use tokio::process::Command;

use super::witness::Witness;

pub const OF_AN_OUTAGE: &[&str] =
    &["SnowleaseRenewalsFailing", "SnowleaseOnReserve", "SnowleaseReserveRunningOut", "SnowleaseNotServing"];
pub const OF_ONE_POD: &[&str] = &["SnowleaseCallsRefused", "SnowleaseClockSkew"];

const MAX_CONNECTIONS: usize = 1024;

#[test]
#[ignore = "takes minutes"]
fn an_outage_of_the_api_server_fires_the_alerts_of_sidecars() -> Result<()> {
    alone(async |t| {
        let strict_pool = t.in_namespace(&format!("{}-strict", t.name));
        t.create_pool(short_windows(json!({}))).await?;
        strict_pool.create_pool(short_windows(json!({"onExpiry": "Refuse"}))).await?;
        let (busy, _) = tokio::try_join!(t.start_pod(t.pod("busy")), t.start_pod(strict_pool.pod("strict")))?;
        let witness = Witness::start(t, OF_AN_OUTAGE).await?;
        witness.prometheus.wait_for_targets(2 + t.operators().await?.len()).await?;
        // Up to 20,000 IDs a second, of a reserve of 12 million.
        let mut drawer = Drawer::of_route("/v1/ids?count=1000");
        drawer.add_pods([&busy])?;

        t.harness(&["signal", "KILL", "apiserver"]).await?;
        for alert in ["SnowleaseOnReserve", "SnowleaseReserveRunningOut", "SnowleaseRenewalsFailing"] {
            witness.sees(alert, &[("namespace", &t.name), ("pod", "busy")]).await?;
        }
        witness.sees("SnowleaseNotServing", &[("namespace", &t.name), ("pod", "strict")]).await?;

        t.harness(&["recover"]).await?;
        for alert in OF_AN_OUTAGE {
            witness.sees_no(alert).await?;
        }
        witness.finish().await
    })
}

async fn sees_refusals(witness: &Witness, pod: &Pod, code: &str) -> Result<()> {
    witness.sees("SnowleaseCallsRefused", &[("pod", &pod.name), ("code", code)]).await
}

async fn sees_refusals_of_ids(witness: &Witness, pod: &Pod, code: &str) -> Result<()> {
    let mut drawer = Drawer::default();
    drawer.add_pods([pod])?;
    sees_refusals(witness, pod, code).await
}

async fn a_wrong_clock(t: &Test, witness: &Witness) -> Result<()> {
    let clock = FakeClock::new()?;
    t.start_pod(t.on_clock(t.pod("late"), &clock).await?).await?;
    clock.set_offset_ms(-60_000)?;
    witness.sees("SnowleaseClockSkew", &[("pod", "late")]).await
}

async fn a_checkpoint_that_cannot_be_written(t: &Test, witness: &Witness) -> Result<()> {
    let pod = t.start_pod(t.pod("forgetful")).await?;
    let pid = pod.pid("snowlease")?;
    // A process's own user needs no capability to lower its limits.
    let owner = std::fs::metadata(format!("/proc/{pid}"))?;
    let mut limit = Command::new("prlimit");
    output(limit.uid(owner.uid()).gid(owner.gid()).args(["--pid", &pid.to_string(), "--fsize=0"])).await?;
    sees_refusals_of_ids(witness, &pod, "checkpoint-failed").await
}

async fn calls_before_a_lease(t: &Test, witness: &Witness) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-full", t.name));
    pool.create_pool(tiny_pool(1)).await?;
    t.start_pod(pool.pod("first")).await?;
    t.create(pool.pod("second")).await?;
    let waiting = Pod::from(t.wait_for("Pod", "second", |pod| pod["status"]["podIP"].is_string()).await?);
    sees_refusals_of_ids(witness, &waiting, "no-lease").await
}

async fn more_calls_than_the_layout_can_count(t: &Test, witness: &Witness) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-slow", t.name));
    // 400 IDs a second.
    pool.create_pool(json!({"layout": {"fields": "t39 w10 s2", "tick": "10ms"}})).await?;
    let pod = t.start_pod(pool.pod("greedy")).await?;
    let mut drawer = Drawer::of_route("/v1/ids?count=10000");
    for caller in 0..6 {
        drawer.add(&caller.to_string(), pod.socket()?);
    }
    sees_refusals(witness, &pod, "busy").await
}

async fn connections_that_are_never_closed(t: &Test, witness: &Witness) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let pod = t.start_pod(t.pod("crowded")).await?;
    let (socket, mut connections) = (pod.socket()?, Vec::new());
    let crowd = async {
        loop {
            while connections.len() < MAX_CONNECTIONS + 1 {
                connections.push(socket.connect().await?);
            }
            let mut served = Vec::new();
            for mut connection in connections.drain(..) {
                if connection.get("/v1/id").await.is_ok_and(|reply| reply.status == 200) {
                    served.push(connection);
                }
            }
            connections = served;
            // Often enough that none of them counts as idle and gives way.
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::select! {
        failed = crowd => failed,
        seen = sees_refusals(witness, &pod, "too-many-connections") => seen,
    }
}

async fn a_pod_that_is_cut_off_from_the_api_server(t: &Test, witness: &Witness) -> Result<()> {
    let pool = t.in_namespace(&format!("{}-cut", t.name));
    pool.create_pool(short_windows(json!({}))).await?;
    let pod = t.start_pod(pool.pod("cut")).await?;
    // As a NetworkPolicy would do. `cut_off` would keep Prometheus out as well.
    let rule = format!("ip saddr {} tcp dport {{ 443, 6443 }} drop", pod.ip);
    let table = format!("ip {}", pool.name);
    let chain = "type filter hook prerouting priority raw;";
    output(Command::new("nft").arg(format!("add table {table}; add chain {table} cut {{ {chain} {rule}; }}"))).await?;
    let seen = witness.sees("SnowleaseRenewalsFailing", &[("pod", "cut")]).await;
    output(Command::new("nft").arg(format!("delete table {table}"))).await.and(seen)
}

#[test]
#[ignore = "takes minutes"]
fn the_faults_of_single_pods_fire_their_alerts() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let witness = Witness::start(t, OF_ONE_POD).await?;
        // Each runs to its end, so that the packet filter is always removed.
        let outcomes = tokio::join!(
            a_wrong_clock(t, &witness),
            a_checkpoint_that_cannot_be_written(t, &witness),
            calls_before_a_lease(t, &witness),
            more_calls_than_the_layout_can_count(t, &witness),
            connections_that_are_never_closed(t, &witness),
            a_pod_that_is_cut_off_from_the_api_server(t, &witness),
        );
        let failures: Vec<_> = <[_; 6]>::from(outcomes).into_iter().filter_map(Result::err).collect();
        assert!(failures.is_empty(), "{failures:#?}");
        witness.finish().await
    })
}
