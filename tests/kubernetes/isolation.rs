//! One pod's or one pool's trouble stays its own, and shows.

use anyhow::{Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{Pod, Test, anywhere, mark_of, merged, text};
use snowlease_tests::{clock, eventually};

const LEASE: &str = "WorkerIdLease";
const POOL: &str = "WorkerIdPool";

/// Writes what a dishonest pod would on each of the first three leases that it gets from `pool`.
pub async fn spoil_three_leases(t: &Test, pool: &Test) -> Result<()> {
    t.create_idle_node().await?;
    let in_pool = json!({"metadata": {"labels": {"snowlease.dev/pool": pool.name}}});
    let spoiler = Pod::from(t.create(merged(t.idle_pod("spoiler"), in_pool)).await?);
    for worker in 0..3 {
        let name = pool.lease_name(worker);
        t.wait_for(LEASE, &name, |lease| mark_of(lease).is_ok()).await?;
        let mark = clock::now_ms() + 59 * 60_000;
        let status = json!({"token": "spoilt", "startMs": mark, "markMs": mark, "givenUpBy": spoiler.uid});
        t.patch(LEASE, &format!("{name}/status"), json!({"status": status})).await?;
    }
    Ok(())
}

#[test]
fn a_pod_that_spoils_one_lease_after_another_gets_only_three_and_is_named() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({"workerIds": {"max": 63}})).await?;
        spoil_three_leases(t, t).await?;
        t.wait_for_event(&t.name, &format!("{}/spoiler has left 3 leases cooling", t.name)).await?;
        t.wait_for_event("spoiler", "LeftTooManyCooling").await?;

        let neighbour = t.create(t.idle_pod("neighbour")).await?.into();
        assert_eq!(t.lease_of(&neighbour).await?["spec"]["workerId"], 3);
        assert_eq!(t.leases().await?.len(), 4);
        assert_eq!(t.get(LEASE, &t.lease_name(0)).await?["spec"]["history"][0]["holder"]["name"], "spoiler");
        Ok(())
    })
}

#[test]
fn a_pool_whose_leases_are_refused_says_so_and_holds_up_no_other() -> Result<()> {
    const PODS: usize = 60;
    anywhere(async |t| {
        let (denied, allowed) = (&t.name, format!("{}-zzz", t.name));
        t.create_pool(json!({})).await?;
        t.create(json!({"kind": POOL, "metadata": {"name": allowed}, "spec": {"allowOverlap": true}})).await?;
        t.create_idle_node().await?;

        let rule = json!({"apiGroups": ["snowlease.dev"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["workeridleases"]});
        let validation =
            json!({"expression": format!("object.spec.pool != '{denied}'"), "message": "not this quarter"});
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
        let binding = json!({"policyName": denied, "validationActions": ["Deny"]});
        let path = |plural| format!("/apis/admissionregistration.k8s.io/v1/{plural}");
        let (policies, bindings) = (path("validatingadmissionpolicies"), path("validatingadmissionpolicybindings"));
        for (path, spec) in [(&policies, policy), (&bindings, binding)] {
            t.request("POST", path, &json!({"metadata": {"name": denied}, "spec": spec})).await?;
        }
        let lease =
            json!({"kind": LEASE, "metadata": {"name": t.lease_name(0)}, "spec": {"pool": denied, "workerId": 0}});
        eventually("the policy to apply", async || t.rejects(lease.clone(), "not this quarter").await).await?;

        for number in 0..PODS {
            t.create(t.idle_pod(&format!("denied-{number}"))).await?;
        }
        let other = merged(t.idle_pod("other"), json!({"metadata": {"labels": {"snowlease.dev/pool": allowed}}}));
        t.lease_of(&t.create(other).await?.into()).await?;
        let pool = t.wait_for(POOL, denied, |pool| pool["status"]["waiting"] == PODS).await?;
        let ready = &pool["status"]["conditions"][0];
        ensure!(ready["reason"] == "CallsFailing" && text(&ready["message"]).contains("not this quarter"), "{ready}");
        t.wait_for_event(denied, "not this quarter").await?;
        t.wait_for_condition(POOL, &allowed, "Ready", "True").await?;

        for path in [bindings, policies] {
            t.request("DELETE", &format!("{path}/{denied}"), &json!(null)).await?;
        }
        t.wait_for(POOL, denied, |pool| pool["status"]["held"] == PODS && pool["status"]["waiting"] == 0).await?;
        t.wait_for_condition(POOL, denied, "Ready", "True").await.map(drop)
    })
}
