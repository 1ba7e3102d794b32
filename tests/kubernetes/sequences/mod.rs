//! Sequences in real pods.

mod controller;
mod counts;
mod first_call;
mod formats;
mod load;
mod moves;
mod patterns;
mod reach;
mod seeds;
mod trouble;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{Pod, Test, merged, text};
use snowlease_tests::draws::Drawer;
use snowlease_tests::socket::Reply;
use snowlease_tests::stores::{Kind, Store};

/// The node's address, as pods see it.
const NODE: &str = "10.244.0.1";

pub fn sequence(name: &str, spec: Value) -> Value {
    json!({"kind": "IdSequence", "metadata": {"name": name}, "spec": spec})
}

async fn create_ready(t: &Test, name: &str, spec: Value) -> Result<()> {
    t.create(sequence(name, spec)).await?;
    wait_for_reason(t, name, "Counting").await.map(drop)
}

async fn edit(t: &Test, name: &str, spec: Value) -> Result<()> {
    t.patch("IdSequence", name, json!({"spec": spec})).await.map(drop)
}

/// Waits until the operator has seen the latest spec and gives this reason, and returns the sequence.
async fn wait_for_reason(t: &Test, name: &str, reason: &str) -> Result<Value> {
    t.wait_for("IdSequence", name, |sequence| {
        let ready = &sequence["status"]["conditions"][0];
        ready["reason"] == reason && ready["observedGeneration"] == sequence["metadata"]["generation"]
    })
    .await
}

async fn ask(pod: &Pod, key: &str, count: usize) -> Result<Reply> {
    pod.socket()?.get(&format!("/v1/sequences/{key}/next?count={count}")).await
}

async fn next(pod: &Pod, key: &str) -> Result<u64> {
    Ok(ask(pod, key, 1).await?.ok()?.trim_end().parse()?)
}

/// The next value, once the sidecar has stopped refusing with this code.
async fn next_after(code: &str, pod: &Pod, key: &str) -> Result<u64> {
    snowlease_tests::eventually_despite(&[code], "a value", async || next(pod, key).await).await
}

async fn check_refused(pod: &Pod, key: &str, code: &str, words: &str) -> Result<()> {
    let reply = ask(pod, key, 1).await?;
    ensure!(reply.status >= 400 && reply.json()?["code"] == code && reply.body.contains(words), "{reply:?}");
    Ok(())
}

/// Waits until each pod has given a value of at least `least`.
async fn wait_for_values_from(drawer: &Drawer, pods: impl IntoIterator<Item = &Pod>, least: u64) -> Result<()> {
    for pod in pods {
        snowlease_tests::eventually(&format!("{} to reach {least}", pod.name), async || {
            let last = drawer.last(&pod.name)?;
            ensure!(last >= least, "it is at {last}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// How many requests this namespace's pods have made for counters.
fn counter_calls(t: &Test) -> Result<usize> {
    Ok(t.requests_by_pods()?.iter().filter(|call| text(&call["requestURI"]).contains("idcounters")).count())
}

/// Starts a store that pods can reach, and creates its Secret.
pub async fn start_store(t: &Test, kind: Kind) -> Result<Store> {
    let store = Store::start(kind, NODE).await?;
    create_secret(t, &store.name(), store.secret()).await?;
    Ok(store)
}

async fn create_secret(t: &Test, name: &str, keys: Value) -> Result<()> {
    t.create(json!({"kind": "Secret", "metadata": {"name": name}, "stringData": keys})).await.map(drop)
}

async fn add_row(database: &Store, key: &str) -> Result<()> {
    database.run(&format!("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('{key}', 10);")).await.map(drop)
}

pub fn pod_with_secrets(t: &Test, names: &[&str]) -> Value {
    merged(t.pod("web"), json!({"metadata": {"annotations": {"snowlease.dev/store-secrets": names.join(",")}}}))
}
