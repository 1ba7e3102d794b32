//! Pods get distinct worker IDs, and give them back.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{Pod, Test, anywhere, mark_of, merged, on_harness, text, tiny_pool};
use snowlease_tests::draws::{Drawer, Draws, parse_numbers, time_of, worker_of};
use snowlease_tests::{clock, eventually_despite, eventually_within, scaled};

#[test]
fn one_unchanged_deployment_scales_and_restarts_without_a_repeat() -> Result<()> {
    anywhere(async |t| {
        let mut draws = Draws::default();
        t.create_pool(json!({})).await?;
        t.start_deployment(t.pod("web"), 0).await?;
        let mut draw_from = async |pods: Vec<_>| -> Result<()> {
            t.draw_inside(&pods, 2000, &mut draws).await?;
            for pod in &pods {
                let lease = t.lease_of(pod).await?;
                assert!(draws.of(&pod.name).iter().all(|id| lease["spec"]["workerId"] == worker_of(*id)), "{lease}");
            }
            Ok(())
        };
        draw_from(t.scale("web", scaled(6, 50)).await?).await?;
        draw_from(t.restart("web").await?).await?;
        draw_from(t.scale("web", 2).await?).await?;
        draw_from(t.scale("web", 4).await?).await?;
        assert_eq!(draws.ids.len(), 2 * scaled(6, 50) + 2);
        draws.check()
    })
}

#[test]
fn a_killed_sidecar_resumes_above_its_last_id() -> Result<()> {
    on_harness(async |t| {
        let mut draws = Draws::default();
        // A tick outlasts a restart, so the clock alone would not keep the next ID above the last.
        t.create_pool(json!({"layout": {"fields": "t28 w10 s12", "tick": "1m"}})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        let socket = pod.socket()?;
        for signal in ["KILL", "TERM", "KILL"] {
            draws.record("web", socket.ids(4_000).await?);
            pod.restart_sidecar(signal).await?;
            // SIGTERM released the window, so the next process has none until its first renewal.
            let expected: &[&str] = if signal == "TERM" { &["window-spent"] } else { &[] };
            draws.record("web", [eventually_despite(expected, "an ID", async || socket.id().await).await?]);
        }
        assert!(draws.of("web").iter().all(|id| worker_of(*id) == 0), "it kept its worker ID");
        draws.check()
    })
}

#[test]
fn a_sidecar_that_lost_its_checkpoint_does_not_reuse_its_window() -> Result<()> {
    on_harness(async |t| {
        let mut draws = Draws::default();
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        draws.record("before", pod.socket()?.ids(100_000).await?);
        pod.lose_checkpoint()?;
        pod.restart_sidecar("KILL").await?;
        draws.record("after", [pod.next_id().await?]);
        assert_eq!(worker_of(draws.of("after")[0]), 1);
        t.wait_for_phase(0, "Cooling").await?;
        draws.check()
    })
}

/// Ends a pod with no chance to release its lease: its sidecar cannot act on SIGTERM, and is killed.
async fn kill_uncleanly(t: &Test, pod: &Pod) -> Result<()> {
    pod.signal_sidecar("STOP").await?;
    let path = format!("{}/{}", t.path("Pod")?, pod.name);
    t.request("DELETE", &path, &json!({"gracePeriodSeconds": 1})).await?;
    t.wait_until_gone("Pod", &pod.name).await
}

#[test]
fn a_deleted_pod_frees_its_worker_id_at_once_and_a_killed_one_cools_first() -> Result<()> {
    on_harness(async |t| {
        // The default window of ten minutes outlasts the test, so only a release can free a worker ID.
        t.create_pool(json!({"workerIds": {"max": 9}})).await?;
        let deleted = t.start_pod(t.pod("deleted")).await?;
        let killed = t.start_pod(t.pod("killed")).await?;
        let last = deleted.socket()?.id().await?;
        tokio::try_join!(t.delete_pod(&deleted), kill_uncleanly(t, &killed))?;

        let (free, cooling) = (t.wait_for_phase(0, "Free").await?, t.wait_for_phase(1, "Cooling").await?);
        assert!(time_of(last) < mark_of(&free)? && mark_of(&cooling)? > clock::now_ms());
        assert_eq!([&free["spec"]["holder"], &cooling["spec"]["holder"]], [&Value::Null; 2]);
        let counts = |pool: &Value| ["held", "cooling", "free"].map(|count| pool["status"][count].as_i64());
        t.wait_for("WorkerIdPool", &t.name, |pool| counts(pool) == [0, 1, 9].map(Some)).await?;

        let next = t.start_pod(t.pod("next")).await?.socket()?.id().await?;
        assert!(worker_of(next) == 0 && next > last, "{next} after {last}");
        Ok(())
    })
}

#[test]
fn the_worker_ids_of_killed_pods_return_after_their_marks_and_not_before() -> Result<()> {
    on_harness(async |t| {
        let mut drawer = Drawer::default();
        t.create_pool(tiny_pool(2)).await?;
        let old = t.start_deployment(t.pod("web"), 2).await?;
        drawer.add_pods(&old)?;
        drawer.progress().await?;
        old.iter().for_each(|pod| drawer.remove(&pod.name));
        tokio::try_join!(kill_uncleanly(t, &old[0]), kill_uncleanly(t, &old[1]))?;
        let marks =
            [mark_of(&t.wait_for_phase(0, "Cooling").await?)?, mark_of(&t.wait_for_phase(1, "Cooling").await?)?];

        let new = t.rolled_out("web").await?;
        for pod in &new {
            let id = pod.socket()?.id().await?;
            let mark = marks[usize::try_from(worker_of(id))?];
            assert!(time_of(id) >= mark && clock::now_ms() >= mark, "{id} came before the mark {mark}");
        }
        drawer.add_pods(&new)?;
        drawer.progress().await?;
        let draws = drawer.stop().await;
        draws.check().and(draws.check_no_failure(&[&old[0].name, &old[1].name]))
    })
}

/// Runs a Job whose pods each print 1,000 IDs, and returns them.
async fn run_job(t: &Test, completions: usize, parallelism: usize) -> Result<Draws> {
    let mut template = merged(t.pod("batch"), json!({"kind": null, "spec": {"restartPolicy": "Never"}}));
    let script = r#"curl -sSf --unix-socket "$SNOWLEASE_SOCKET" 'http://localhost/v1/ids?count=1000'"#;
    template["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    let spec = json!({"completions": completions, "parallelism": parallelism, "backoffLimit": 0, "template": template});
    t.create(json!({"kind": "Job", "metadata": {"name": "batch"}, "spec": spec})).await?;
    let status = eventually_within(std::time::Duration::from_secs(900), "the Job to end", async || {
        let status = t.get("Job", "batch").await?["status"].take();
        ensure!(!status["completionTime"].is_null() || !status["failed"].is_null(), "its status is {status}");
        Ok(status)
    })
    .await?;
    ensure!(status["succeeded"] == completions && status["failed"].is_null(), "{status}");

    let mut draws = Draws::default();
    for pod in t.list("Pod", "").await? {
        let name = text(&pod["metadata"]["name"]);
        draws.record(name, parse_numbers(&t.log(name, "app").await?)?);
        assert_eq!(draws.of(name).len(), 1000);
    }
    assert_eq!(draws.ids.len(), completions);
    Ok(draws)
}

#[test]
fn a_job_with_the_label_finishes_and_gives_back_its_worker_id() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({})).await?;
        run_job(t, 1, 1).await?.check()?;
        t.wait_for_phase(0, "Free").await.map(drop)
    })
}

#[test]
fn pods_churn_through_a_full_pool_many_times_over() -> Result<()> {
    anywhere(async |t| {
        // With ten-minute windows, one worker ID that failed to return each time would stall the Job.
        t.create_pool(json!({"workerIds": {"max": 1}})).await?;
        let draws = run_job(t, 2 * scaled(3, 20), 4).await?;
        assert!(draws.ids.values().flatten().all(|id| worker_of(*id) < 2));
        t.wait_for_phase(0, "Free").await?;
        t.wait_for_phase(1, "Free").await?;
        draws.check()
    })
}

#[test]
fn any_service_account_and_user_gets_ids_under_the_restricted_profile_without_a_token() -> Result<()> {
    anywhere(async |t| {
        let mut draws = Draws::default();
        t.create_pool(json!({})).await?;
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        t.patch("Namespace", &t.name, json!({"metadata": {"labels": labels}})).await?;
        let mut unrestricted = t.pod("root");
        unrestricted["spec"]["containers"][0]["securityContext"] = json!({});
        snowlease_tests::eventually("the profile", async || t.rejects(unrestricted.clone(), "PodSecurity").await)
            .await?;
        t.create(json!({"kind": "ServiceAccount", "metadata": {"name": "orders"}})).await?;

        let spec = json!({"serviceAccountName": "orders", "automountServiceAccountToken": false});
        let mut pod = merged(t.pod("web"), json!({"spec": spec}));
        pod["spec"]["containers"][0]["securityContext"]["runAsUser"] = 1_000_680_000.into();
        let pod = t.start_pod(pod).await?;
        let seen =
            t.exec(&pod, "id -u; test -e /var/run/secrets || test -e /var/lib/snowlease || echo private").await?;
        assert_eq!(seen, "1000680000\nprivate\n", "the app sees neither the sidecar's token nor its checkpoint");
        t.draw_inside(&[pod], 10, &mut draws).await?;
        draws.check()
    })
}
