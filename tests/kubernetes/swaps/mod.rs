//! The real API server refuses each compare-and-swap of the real programs when its version is stale, and the programs
//! then get their work done. The simulator can only assume that they name a version.

mod rival;

use anyhow::Result;
use serde_json::json;
use snowlease_tests::cluster::{RELEASE, alone, on_harness};
use snowlease_tests::draws::time_of;

use rival::Program::{Operator, Plugin, Sidecar};
use rival::{Rival, Swap};

#[test]
fn stale_writes_to_leases_and_to_a_pools_record_are_refused() -> Result<()> {
    on_harness(async |t| {
        let swaps = [
            Swap { by: Operator, resource: "workeridpools", field: "/status/opened" },
            Swap { by: Operator, resource: "workeridleases", field: "/status/markMs" },
            Swap { by: Operator, resource: "workeridleases", field: "/spec/holder" },
            Swap { by: Sidecar, resource: "workeridleases", field: "/status/token" },
        ];
        let rival = Rival::start(t, &t.name, &swaps).await?;
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        pod.socket()?.id().await?;
        t.delete("Pod", "web").await?;
        rival.check_all_were_refused().await
    })
}

#[test]
fn stale_writes_by_a_fence_are_refused() -> Result<()> {
    on_harness(async |t| {
        let swaps = [
            Swap { by: Plugin, resource: "workeridpools", field: "/status/floorMs" },
            Swap { by: Plugin, resource: "workeridleases", field: "/spec/floorMs" },
        ];
        let rival = Rival::start(t, &t.name, &swaps).await?;
        t.create_pool(json!({})).await?;
        t.start_pod(t.pod("early")).await?;
        let report = t.plugin_json(0, &format!("fence --pool {} --keep-sequences", t.name)).await?;
        rival.check_all_were_refused().await?;
        let id = t.start_pod(t.pod("late")).await?.socket()?.id().await?;
        assert!(report["pools"][0]["floorMs"].as_i64().is_some_and(|floor| time_of(id) >= floor), "{id}: {report}");
        Ok(())
    })
}

#[test]
fn stale_writes_to_counters_and_sequences_are_refused() -> Result<()> {
    on_harness(async |t| {
        let swaps = [
            Swap { by: Operator, resource: "idcounters", field: "/status" },
            Swap { by: Operator, resource: "idcounters", field: "/spec" },
            Swap { by: Operator, resource: "idsequences", field: "/metadata/annotations" },
            Swap { by: Operator, resource: "idsequences", field: "/status" },
            Swap { by: Sidecar, resource: "idcounters", field: "/status/next" },
        ];
        let rival = Rival::start(t, &t.name, &swaps).await?;
        t.create_pool(json!({})).await?;
        t.create(json!({"kind": "IdSequence", "metadata": {"name": t.name}, "spec": {"start": 7}})).await?;
        t.wait_for_condition("IdSequence", &t.name, "Ready", "True").await?;
        let socket = t.start_pod(t.pod("web")).await?.socket()?;
        assert_eq!(socket.get(&format!("/v1/sequences/{}/next", t.name)).await?.numbers()?, [7]);
        t.patch("IdSequence", &t.name, json!({"spec": {"step": 5}})).await?;
        rival.check_all_were_refused().await
    })
}

#[test]
fn a_stale_renewal_of_the_leadership_is_refused() -> Result<()> {
    on_harness(async |t| {
        let renewal = Swap { by: Operator, resource: "leases", field: "/spec/renewTime" };
        Rival::start(t, RELEASE, &[renewal]).await?.check_all_were_refused().await
    })
}

#[test]
#[ignore = "replaces the operator's pods and its certificate"]
fn stale_writes_that_hand_the_leadership_over_or_replace_the_certificate_are_refused() -> Result<()> {
    alone(async |t| {
        // The old leader lets go, and then another takes over.
        let handover = Swap { by: Operator, resource: "leases", field: "/spec/holderIdentity" };
        let certificate = Swap { by: Operator, resource: "secrets", field: "/data" };
        let rival = Rival::start(t, RELEASE, &[handover, handover, certificate]).await?;
        let release = t.in_namespace(RELEASE);
        for pod in t.operators().await? {
            release.delete("Pod", &pod.name).await?;
        }
        release.delete("Secret", "snowlease-webhook-tls").await?;
        rival.check_all_were_refused().await
    })
}
