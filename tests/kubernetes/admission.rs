//! What the API server itself refuses: the CRDs' rules, and the admission policy.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::clock;
use snowlease_tests::cluster::{Pod, Test, anywhere, mark_of, short_windows};
use snowlease_tests::draws::Draws;

const LEASE: &str = "WorkerIdLease";

#[test]
fn the_api_server_refuses_edits_that_would_let_windows_overlap() -> Result<()> {
    anywhere(async |t| {
        // No pool has this name, so the operator leaves the lease alone.
        let (name, spec) = (t.lease_name(7), json!({"pool": t.name, "workerId": 7}));
        let status = format!("{name}/status");
        let window =
            |start: i64, mark: i64, token| json!({"status": {"startMs": start, "markMs": mark, "token": token}});
        t.rejects(json!({"kind": LEASE, "metadata": {"name": t.lease_name(8)}, "spec": spec}), "POOL-WORKERID").await?;
        t.create(json!({"kind": LEASE, "metadata": {"name": name}, "spec": spec})).await?;
        t.patch(LEASE, &status, window(100, 200, "first")).await?;

        t.rejects_patch(LEASE, &name, json!({"spec": {"workerId": 8}}), "immutable").await?;
        t.rejects_patch(LEASE, &name, json!({"spec": {"pool": "other"}}), "immutable").await?;
        t.rejects_patch(LEASE, &status, json!({"status": null}), "cannot be removed").await?;
        t.rejects_patch(LEASE, &status, window(100, 99, "first"), "must not be above markMs").await?;
        t.rejects_patch(LEASE, &status, window(50, 200, "first"), "keeps its startMs").await?;
        t.rejects_patch(LEASE, &status, window(199, 300, "second"), "at or above the old markMs").await?;
        t.patch(LEASE, &status, window(100, 150, "first")).await?;
        t.patch(LEASE, &status, window(150, 300, "second")).await.map(drop)
    })
}

#[test]
fn the_api_server_refuses_edits_that_would_let_a_pool_repeat() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({"maxWindow": "1h"})).await?;
        for (spec, reason) in [
            (json!({"layout": {"preset": "discord"}}), "layout is immutable"),
            (json!({"lead": "1d"}), "lead is immutable"),
            (json!({"maxWindow": "20m"}), "maxWindow is immutable"),
            (json!({"maxWindow": null}), "maxWindow is immutable"),
        ] {
            t.rejects_patch("WorkerIdPool", &t.name, json!({"spec": spec}), reason).await?;
        }
        let status = format!("{}/status", t.name);
        t.rejects_patch("WorkerIdPool", &status, json!({"status": null}), "cannot be removed").await?;
        t.patch("WorkerIdPool", &t.name, json!({"spec": {"window": "5m"}})).await.map(drop)
    })
}

/// Patches a lease from inside the app's container, with the pod's own token. Returns the reply and then its status code.
async fn patch_as_pod(t: &Test, pod: &Pod, lease: &str, patch: Value) -> Result<String> {
    let script = format!(
        r#"cd /var/run/secrets/kubernetes.io/serviceaccount
        curl -sS --cacert ca.crt -H "Authorization: Bearer $(cat token)" -w '%{{http_code}}' \
            -X PATCH -H 'Content-Type: application/merge-patch+json' -d '{patch}' \
            "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT{}/{lease}""#,
        t.path(LEASE)?
    );
    t.exec(pod, &script).await
}

#[test]
fn a_pod_can_write_only_the_status_of_its_own_lease() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.pod("writer")).await?;
        // Of the same service account, so that only the pod's UID tells the two apart.
        let other = t.start_pod(t.pod("other")).await?;
        let before = t.lease_of(&other).await?;
        let (own, others) = (t.lease_name(0), t.lease_name(1));
        let lower_mark = json!({"status": {"markMs": before["status"]["startMs"]}});

        let reply = patch_as_pod(t, &pod, &format!("{others}/status"), lower_mark).await?;
        assert!(reply.contains("ValidatingAdmissionPolicy") && !reply.ends_with("200"), "{reply}");
        let reply = patch_as_pod(t, &pod, &others, json!({"spec": {"holder": {"uid": pod.uid}}})).await?;
        assert!(reply.ends_with("403"), "{reply}");
        let reply = patch_as_pod(t, &pod, &format!("{own}/status"), json!({"status": {"windowEnd": "soon"}})).await?;
        assert!(reply.ends_with("200"), "{reply}");

        let request = http::Request::patch(format!("{}/{own}/status", t.path(LEASE)?))
            .header("impersonate-user", format!("system:serviceaccount:{}:default", t.name))
            .header("content-type", "application/merge-patch+json")
            .body(json!({"status": {"windowEnd": "never"}}).to_string().into_bytes())?;
        let unbound = t.client.request_text(request).await;
        assert!(format!("{unbound:?}").contains("ValidatingAdmissionPolicy"), "a token bound to no pod: {unbound:?}");
        assert!(mark_of(&t.lease_of(&other).await?)? >= mark_of(&before)?);
        Ok(())
    })
}

#[test]
fn a_pod_that_writes_a_far_mark_is_reported_and_spoils_no_second_worker_id() -> Result<()> {
    anywhere(async |t| {
        let mut draws = Draws::default();
        t.create_pool(short_windows(json!({}))).await?;
        let pod = t.start_pod(t.pod("writer")).await?;
        let far_ms = clock::now_ms() + 365 * 86_400_000;
        // Giving the lease up as well is the pod's way to ask for the next one.
        let patch = json!({"status": {"markMs": far_ms, "givenUpBy": pod.uid}});
        let reply = patch_as_pod(t, &pod, &format!("{}/status", t.lease_name(0)), patch).await?;
        ensure!(reply.ends_with("200"), "{reply}");
        t.wait_for_event(&t.name, "WildMark").await?;

        // The operator has since served a later pod, so it had its chance to give the writer another lease.
        let neighbour = t.start_pod(t.pod("neighbour")).await?;
        assert_eq!(t.lease_of(&pod).await?["spec"]["workerId"], 0);
        assert_eq!(t.leases().await?.len(), 2);
        t.draw_inside(&[pod, neighbour], 100, &mut draws).await?;
        draws.check()
    })
}
