//! Injection beside another real webhook, which adds containers as a service mesh does.

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use snowlease_tests::cluster::{Test, merged, on_harness, pod, text};
use snowlease_tests::draws::parse_numbers;
use snowlease_tests::eventually;

/// Puts a native proxy first and an agent last.
async fn mesh(_request: Value) -> Result<Value> {
    let idle = |more| merged(pod("", "")["spec"]["containers"][0].take(), more);
    let patch = json!([
        {"op": "add", "path": "/spec/initContainers/0", "value": idle(json!({"name": "istio-proxy", "restartPolicy": "Always"}))},
        {"op": "add", "path": "/spec/containers/-", "value": idle(json!({"name": "agent"}))},
    ]);
    Ok(json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(serde_json::to_vec(&patch)?)}))
}

/// The API server calls webhooks in the order of their configurations' names.
async fn start_mesh(t: &Test, name_prefix: &str) -> Result<()> {
    let webhook = json!({
        "name": "mesh.example.com",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    t.serve_webhook("MutatingWebhookConfiguration", &format!("{name_prefix}-{}", t.name), webhook, mesh).await
}

fn every_container_draws_beside_a_mesh_named(name_prefix: &str) -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        start_mesh(t, name_prefix).await?;
        let migrate =
            merged(t.pod("")["spec"]["containers"][0].take(), json!({"name": "migrate", "command": ["true"]}));
        let pod = merged(t.pod("web"), json!({"spec": {"initContainers": [migrate]}}));
        eventually("the mesh's webhook", async || {
            ensure!(t.accepts(pod.clone()).await?["spec"]["containers"][1]["name"] == "agent", "it was not called");
            Ok(())
        })
        .await?;
        let pod = t.start_pod(pod).await?;

        let init = pod.object["spec"]["initContainers"].as_array().context("no init containers")?;
        let order: Vec<_> = init.iter().map(|container| text(&container["name"])).collect();
        assert_eq!(order, ["istio-proxy", "snowlease", "migrate"]);
        for container in ["istio-proxy", "app", "agent"] {
            let script = r#"curl -fsS --unix-socket "$SNOWLEASE_SOCKET" http://localhost/v1/id"#;
            let reply = t.kubectl(&["exec", "web", "--container", container, "--", "sh", "-c", script]).await?;
            assert_eq!(parse_numbers(&reply)?.len(), 1);
        }
        Ok(())
    })
}

#[test]
fn an_injector_that_runs_first_breaks_nothing() -> Result<()> {
    every_container_draws_beside_a_mesh_named("a")
}

#[test]
fn an_injector_that_runs_last_breaks_nothing() -> Result<()> {
    every_container_draws_beside_a_mesh_named("z")
}
