//! Restores of a real etcd snapshot that nobody announces, and what must not be taken for one.

use std::panic::AssertUnwindSafe;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use serde_json::{Value, json};
use snowlease_tests::cluster::{HEARTBEAT, OPERATOR, Pod, RELEASE, Test, alone, mark_of, merged, text};
use snowlease_tests::command::signal;
use snowlease_tests::draws::{Drawer, Draws, time_of};
use snowlease_tests::{eventually, eventually_despite, metrics};

const MINUTE_MS: i64 = 60_000;
const NEXT_ORDERS: &str = "/v1/sequences/orders/next?count=100";
const ORDERS_FLOOR: u64 = 1_000_000;

/// Runs `story` with the name of a fresh snapshot. A fence of all pools cannot be undone, so afterwards it restores that
/// snapshot once more, with no operator left to notice.
pub async fn from_a_snapshot(t: &Test, story: impl AsyncFnOnce(&str) -> Result<()>) -> Result<()> {
    let (folder, operators) = (tempfile::tempdir()?, t.operators().await?);
    let snapshot = format!("{}/snapshot.db", folder.path().display());
    t.harness(&["snapshot", &snapshot]).await?;
    let outcome = AssertUnwindSafe(story(&snapshot)).catch_unwind().await;
    for pod in &operators {
        t.in_namespace(RELEASE).cut_off(pod).await?;
        if let Ok(pid) = pod.pid("snowlease-operator") {
            signal(pid, "KILL").await?;
        }
    }
    t.harness(&["restore", &snapshot]).await?;
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Waits until each of these operators has made a whole beat, from its look at the pools to the reply.
pub async fn beats_of(t: &Test, operators: &[Pod]) -> Result<()> {
    // The first new beat may have begun earlier, and the second is known to be answered only by the third.
    for _ in 0..3 {
        let before = t.heartbeat().await?;
        eventually("a beat of each operator", async || {
            let now = t.heartbeat().await?;
            let has_beaten = |pod: &Pod| now["beats"][&pod.name].as_u64() > before["beats"][&pod.name].as_u64();
            ensure!(operators.iter().all(has_beaten), "{now}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn start_shop(t: &Test) -> Result<Pod> {
    t.create_pool(json!({})).await?;
    t.create(json!({"kind": "IdSequence", "metadata": {"name": "orders"}, "spec": {"step": 10}})).await?;
    t.wait_for_condition("IdSequence", "orders", "Ready", "True").await?;
    t.start_pod(t.pod("early")).await
}

/// Fences the test's pool, and returns the mark that the pod then gets. A restore loses both.
async fn move_far_ahead(t: &Test, pod: &Pod) -> Result<i64> {
    let report = t.plugin_json(0, &format!("fence --pool {} --keep-sequences --max-window 3h", t.name)).await?;
    let (floor, lease) = (report["pools"][0]["floorMs"].as_i64(), t.lease_of(pod).await?);
    let has_moved = |lease: &Value| lease["status"]["markMs"].as_i64() > floor;
    mark_of(&t.wait_for("WorkerIdLease", text(&lease["metadata"]["name"]), has_moved).await?)
}

/// Waits until `doctor` has this finding about a restore that an operator noticed, and returns it as text.
pub async fn doctor_finds(t: &Test, code: &str) -> Result<String> {
    eventually(code, async || {
        let found = restore_finding(t).await?.context("it finds no restore")?;
        ensure!(found["code"] == code && found["severity"] == "Error", "{found}");
        Ok(found.to_string())
    })
    .await
}

async fn restore_finding(t: &Test) -> Result<Option<Value>> {
    let (_, printed) = t.try_plugin(&format!("doctor -o json -n {}", t.name)).await?;
    let findings: Vec<Value> = serde_json::from_value(serde_json::from_str::<Value>(&printed)?["findings"].take())?;
    Ok(findings.into_iter().find(|finding| text(&finding["code"]).starts_with("RestoreNot")))
}

async fn wait_for_metric(operators: &[Pod], expected: f64) -> Result<()> {
    eventually("each operator's metric", async || {
        for pod in operators {
            let value = metrics::sum(&pod.metrics().await?, "snowlease_operator_restore_noticed", "")?;
            ensure!(value == expected, "{} shows {value}", pod.name);
        }
        Ok(())
    })
    .await
}

async fn floor_of(t: &Test, pool: &str) -> Result<i64> {
    t.get("WorkerIdPool", pool).await?["status"]["floorMs"].as_i64().with_context(|| format!("{pool} has no floor"))
}

#[test]
fn operators_that_outlive_a_restore_fence_once_and_doctor_says_what_is_left() -> Result<()> {
    alone(async |t| {
        let (early, operators) = (start_shop(t).await?, t.operators().await?);
        let (mut drawer, mut orders) = (Drawer::default(), Draws::default());
        drawer.add_pods([&early])?;
        from_a_snapshot(t, async |snapshot| {
            // They would remember the floors of earlier tests' pools.
            for pod in &operators {
                signal(pod.pid("snowlease-operator")?, "KILL").await?;
            }
            orders.record("early", early.socket()?.get(NEXT_ORDERS).await?.numbers()?);
            let forgotten_mark = move_far_ahead(t, &early).await?;
            beats_of(t, &operators).await?;
            t.harness(&["restore", snapshot]).await?;

            let steps = doctor_finds(t, "RestoreNoticed").await?;
            assert!(steps.contains("kubectl snowlease range") && steps.contains("acknowledge-restore"), "{steps}");
            wait_for_metric(&operators, 1.0).await?;
            t.wait_for_event(&t.name, "RestoreNoticed: etcd was restored").await?;
            // Both have noticed by now. A second fence would lie another hour further.
            let floor = floor_of(t, &t.name).await?;
            assert!((forgotten_mark..forgotten_mark + 61 * MINUTE_MS).contains(&floor), "{floor}, {forgotten_mark}");
            assert_eq!(floor_of(t, "default").await?, floor);
            assert_eq!(t.lease_of(&early).await?["spec"]["floorMs"], floor);

            t.recover().await?;
            // The snapshot may lack a whole pool, which someone then applies again.
            let (layout, name) =
                (json!({"fields": "t31 w24 s4", "tick": "1s", "epoch": "2025-01-01"}), format!("{}-late", t.name));
            let spec = json!({"layout": layout, "workerIds": {"min": (1 << 24) - 1}});
            t.create(json!({"kind": "WorkerIdPool", "metadata": {"name": name}, "spec": spec})).await?;
            t.wait_for_condition("WorkerIdPool", &name, "Ready", "True").await?;
            let late = t
                .start_pod(merged(t.pod("late"), json!({"metadata": {"labels": {"snowlease.dev/pool": name}}})))
                .await?;
            assert!(t.lease_of(&late).await?["status"]["startMs"].as_i64() >= Some(floor));

            let heir = t.start_pod(t.pod("heir")).await?;
            assert!(time_of(heir.next_id().await?) >= floor);
            drawer.add_pods([&heir])?;
            eventually("a running pod to serve from the floor", async || {
                ensure!(time_of(drawer.last("early")?) >= floor, "it is still below");
                Ok(())
            })
            .await?;

            let (socket, stopped) = (heir.socket()?, "give a floor to each stopped sequence");
            let refusal = socket.get(NEXT_ORDERS).await?;
            assert!(refusal.status == 503 && refusal.body.contains("floor"), "{}: {}", refusal.status, refusal.body);
            assert_eq!(t.wait_for_condition("IdSequence", "orders", "Ready", "False").await?["reason"], "Fenced");
            assert!(doctor_finds(t, "RestoreNoticed").await?.contains(stopped));
            t.patch("IdSequence", "orders", json!({"spec": {"floor": ORDERS_FLOOR}})).await?;
            t.wait_for_condition("IdSequence", "orders", "Ready", "True").await?;
            orders.record(
                "heir",
                eventually_despite(&["sequence-stopped"], "the sequence", async || {
                    socket.get(NEXT_ORDERS).await?.numbers()
                })
                .await?,
            );
            assert!(!doctor_finds(t, "RestoreNoticed").await?.contains(stopped));

            assert!(t.plugin(0, "acknowledge-restore").await?.contains("is acknowledged"));
            assert_eq!(restore_finding(t).await?, None);
            wait_for_metric(&operators, 0.0).await?;
            assert_eq!(floor_of(t, &t.name).await?, floor);
            assert_eq!(t.get("IdCounter", &format!("{}.orders", t.name)).await?["status"]["stopped"], Value::Null);
            let draws = drawer.stop().await;
            draws.check().and(draws.check_no_failure(&[])).and(orders.check())
        })
        .await
    })
}

#[test]
#[ignore = "takes minutes"]
fn a_standby_that_outlives_a_restore_adds_the_lost_floor_to_a_fence_by_hand() -> Result<()> {
    alone(async |t| {
        let (early, mut operators, release) = (start_shop(t).await?, t.operators().await?, t.in_namespace(RELEASE));
        let leader = release.get("Lease", OPERATOR).await?["spec"]["holderIdentity"].take();
        operators.sort_by_key(|pod| leader == pod.name);
        let [standby, leader] = &operators[..] else { anyhow::bail!("there are not two operators") };
        from_a_snapshot(t, async |snapshot| {
            let forgotten_mark = move_far_ahead(t, &early).await?;
            beats_of(t, &operators).await?;
            for pod in &operators {
                release.cut_off(pod).await?;
            }
            let remembered = t.heartbeat().await?["beats"][&standby.name].as_u64();
            signal(leader.pid("snowlease-operator")?, "KILL").await?;
            t.harness(&["restore", snapshot]).await?;
            t.heal(leader).await?;
            eventually("the restarted operator", async || leader.metrics().await).await?;
            // Its probes would end the standby, which they cannot reach.
            t.harness(&["signal", "STOP", "kubelet"]).await?;

            t.plugin(0, "fence").await?;
            assert_eq!(restore_finding(t).await?, None);
            assert!(floor_of(t, &t.name).await? < forgotten_mark);
            t.patch("IdSequence", "orders", json!({"spec": {"floor": ORDERS_FLOOR}})).await?;
            let counter = format!("{}.orders", t.name);
            t.wait_for("IdCounter", &counter, |counter| counter["status"]["stopped"].is_null()).await?;
            eventually("the restarted operator to count past the standby", async || {
                let heartbeat = t.heartbeat().await?;
                ensure!(heartbeat["beats"][&leader.name].as_u64() > remembered, "{heartbeat}");
                Ok(())
            })
            .await?;

            t.heal(standby).await?;
            doctor_finds(t, "RestoreNoticed").await?;
            assert!(floor_of(t, &t.name).await? > forgotten_mark);
            assert_eq!(t.get("IdCounter", &counter).await?["status"]["stopped"], Value::Null);
            Ok(())
        })
        .await
    })
}

/// Every test that runs `alone` also ends with a check that no operator has noticed a restore.
#[test]
#[ignore = "takes minutes"]
fn neither_a_pod_nor_an_outage_nor_a_new_heartbeat_passes_for_a_restore() -> Result<()> {
    alone(async |t| {
        let (early, operators, release) = (start_shop(t).await?, t.operators().await?, t.in_namespace(RELEASE));
        let pod_rights = t.as_service_account().await?.in_namespace(RELEASE);
        pod_rights.rejects_patch("Lease", HEARTBEAT, json!({"metadata": {"annotations": null}}), "forbidden").await?;
        let lease = t.lease_of(&early).await?;
        let lowered = json!({"status": {"markMs": lease["status"]["startMs"]}});
        t.patch("WorkerIdLease", &format!("{}/status", text(&lease["metadata"]["name"])), lowered).await?;
        beats_of(t, &operators).await?;

        t.harness(&["signal", "KILL", "apiserver"]).await?;
        t.harness(&["signal", "KILL", "etcd"]).await?;
        t.recover().await?;
        beats_of(t, &operators).await?;
        signal(operators[0].pid("snowlease-operator")?, "KILL").await?;
        beats_of(t, &operators).await?;
        t.check_no_restore_is_noticed().await?;

        release.patch("Lease", HEARTBEAT, json!({"metadata": {"annotations": null}})).await?;
        assert!(t.plugin(1, &format!("doctor -n {}", t.name)).await?.contains("was edited"));
        release.delete("Lease", HEARTBEAT).await?;
        release.wait_for("Lease", HEARTBEAT, |_| true).await?;
        beats_of(t, &operators).await?;
        assert!(t.plugin(0, "acknowledge-restore").await?.contains("nothing was changed"));
        assert_eq!(t.get("WorkerIdPool", &t.name).await?["status"]["floorMs"], Value::Null);
        Ok(())
    })
}
