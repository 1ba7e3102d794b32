//! Sequences that are wrong, nearly used up, or without their store.

use anyhow::Result;
use serde_json::{Value, json};
use snowlease_tests::cluster::{Test, on_harness};
use snowlease_tests::draws::Drawer;
use snowlease_tests::stores::Kind;

use super::witness::Witness;
use crate::sequences::{pod_with_secrets, sequence, start_store};

pub const ALERTS: &[&str] = &[
    "SnowleaseSequenceNotReady",
    "SnowleaseSequenceRunningOut",
    "SnowleaseSequenceCallsFailing",
    "SnowleaseSequenceStoreFailing",
];

async fn a_sequence_with(t: &Test, witness: &Witness, name: &str, spec: Value, alert: &str) -> Result<()> {
    t.create(sequence(name, spec)).await?;
    witness.sees(alert, &[("sequence_namespace", &t.name), ("sequence", name)]).await
}

async fn a_store_that_crashes(t: &Test, witness: &Witness) -> Result<()> {
    t.create_pool(json!({})).await?;
    let mut store = start_store(t, Kind::Redis).await?;
    t.create(sequence("orders", json!({"mode": "Strict", "store": store.spec()}))).await?;
    t.wait_for_condition("IdSequence", "orders", "Ready", "True").await?;
    let pod = t.start_pod(pod_with_secrets(t, &[&store.name()])).await?;
    let mut drawer = Drawer::of_route("/v1/sequences/orders/next");
    drawer.add_pods([&pod])?;
    drawer.progress().await?;

    store.crash()?;
    let from_the_pod = [("namespace", t.name.as_str()), ("pod", &pod.name), ("key", "orders")];
    witness.sees("SnowleaseSequenceStoreFailing", &from_the_pod).await?;
    witness.sees("SnowleaseSequenceCallsFailing", &from_the_pod).await?;
    witness.sees("SnowleaseSequenceCallsFailing", &[("sequence_namespace", &t.name), ("sequence", "orders")]).await
}

#[test]
#[ignore = "takes minutes"]
fn the_faults_of_sequences_fire_their_alerts() -> Result<()> {
    on_harness(async |t| {
        let witness = Witness::start(t, ALERTS).await?;
        tokio::try_join!(
            a_sequence_with(t, &witness, "wrong", json!({"serial": {"zone": "Mars"}}), "SnowleaseSequenceNotReady"),
            a_sequence_with(t, &witness, "short", json!({"max": 100, "floor": 90}), "SnowleaseSequenceRunningOut"),
            a_store_that_crashes(t, &witness),
        )?;
        witness.finish().await
    })
}
