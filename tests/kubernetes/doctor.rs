//! `kubectl snowlease doctor` finds each fault that is put into a real install.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{OPERATOR, RELEASE, Test, alone, anywhere, merged, text};
use snowlease_tests::eventually;
use snowlease_tests::wait::{FailedCall, PLUGIN_ERROR};

/// Waits for a finding with this code that mentions `words`.
async fn finds(t: &Test, flags: &str, code: &str, words: &str) -> Result<()> {
    eventually(code, async || {
        let (status, printed) = t.try_plugin(&format!("doctor -o json -n {}{flags}", t.name)).await?;
        let report: Value = serde_json::from_str(&printed).context(FailedCall::new(PLUGIN_ERROR, printed))?;
        let mut findings = report["findings"].as_array().into_iter().flatten();
        let found = findings.find(|finding| finding["code"] == code && finding.to_string().contains(words));
        let found = found.with_context(|| format!("it found {report:#}"))?;
        ensure!(!text(&found["remedy"]).is_empty() && (status == 1 || found["severity"] == "Warning"), "{found}");
        Ok(())
    })
    .await
}

#[test]
fn doctor_finds_faults_in_pods_and_pools() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({})).await?;
        let parked = |name| merged(t.pod(name), json!({"spec": {"nodeSelector": {"no-such": "node"}}}));
        let label = |pool: Value| json!({"metadata": {"labels": {"snowlease.dev/pool": pool}}});
        t.create(merged(parked("late"), label(Value::Null))).await?;
        t.patch("Pod", "late", label(t.name.clone().into())).await?;
        finds(t, "", "PodsWithoutSidecar", "/late").await?;
        t.create(parked("moved")).await?;
        t.patch("Pod", "moved", label("default".into())).await?;
        finds(t, "", "PodsInWrongPool", "/moved").await?;
        t.create(parked("old")).await?;
        t.kubectl(&["set", "image", "pod/old", "snowlease=snowlease.local/snowlease:older"]).await?;
        finds(t, "", "SidecarsOutdated", "/old: snowlease.local/snowlease:older").await?;
        let twin = format!("{}-twin", t.name);
        t.create(json!({"kind": "WorkerIdPool", "metadata": {"name": twin}, "spec": {}})).await?;
        finds(t, "", "PoolsOverlap", &twin).await
    })
}

#[test]
fn doctor_says_what_a_viewer_may_not_check() -> Result<()> {
    anywhere(async |t| {
        let mut config: Value =
            serde_json::from_str(&t.kubectl(&["config", "view", "--minify", "--flatten", "-o=json"]).await?)?;
        config["users"][0]["user"] = json!({"token": t.kubectl(&["create", "token", "default"]).await?.trim()});
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, config.to_string())?;
        let account = format!("--serviceaccount={}:default", t.name);
        t.kubectl(&["create", "clusterrolebinding", &t.name, "--clusterrole=snowlease-view", &account]).await?;
        let found = finds(t, &format!(" --kubeconfig {}", file.path().display()), "NotChecked", "forbidden").await;
        t.delete("ClusterRoleBinding", &t.name).await.and(found)
    })
}

#[test]
fn doctor_finds_faults_in_the_install_and_its_remedy_cures_them() -> Result<()> {
    alone(async |t| {
        let healthy = async || {
            let report = t.plugin_json(0, &format!("doctor -n {}", t.name)).await?;
            ensure!(report["findings"] == json!([]), "{report:#}");
            Ok(())
        };
        eventually("no finding", healthy).await?;
        let found = break_the_install(t).await;
        t.kubectl(&["uncordon", "--selector=kubernetes.io/os"]).await?;
        serve_pools(t, true).await?;
        t.install_chart(&[]).await?;
        found.and(eventually("no finding", healthy).await)
    })
}

async fn serve_pools(t: &Test, served: bool) -> Result<()> {
    let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]).to_string();
    t.kubectl(&["patch", "crd", "workeridpools.snowlease.dev", "--type=json", "--patch", &patch]).await.map(drop)
}

async fn break_the_install(t: &Test) -> Result<()> {
    let release = t.in_namespace(RELEASE);
    t.kubectl(&["cordon", "--selector=kubernetes.io/os"]).await?;
    release.patch("Deployment", OPERATOR, json!({"spec": {"replicas": 3}})).await?;
    finds(t, "", "OperatorDegraded", "2 of").await?;
    release.patch("Deployment", OPERATOR, json!({"spec": {"replicas": 0}})).await?;
    finds(t, "", "OperatorDown", "").await?;
    finds(t, "", "WebhookUnreachable", "").await?;
    release.delete("Deployment", OPERATOR).await?;
    finds(t, "", "OperatorMissing", "").await?;

    let fail_open = json!({"webhooks": [{"name": "pods.snowlease.dev", "failurePolicy": "Ignore"}]}).to_string();
    t.kubectl(&["patch", "mutatingwebhookconfiguration", "snowlease", "--patch", &fail_open]).await?;
    finds(t, "", "WebhookFailsOpen", "").await?;
    finds(t, "", "PodsNotInjected", "").await?;
    t.delete("MutatingWebhookConfiguration", "snowlease").await?;
    finds(t, "", "WebhookMissing", "").await?;

    for (role, policy) in
        [("snowlease-sidecar", "snowlease-lease-holder"), ("snowlease-sidecar-counters", "snowlease-counter-namespace")]
    {
        t.delete("ClusterRoleBinding", role).await?;
        finds(t, "", "SidecarAccessMissing", &format!("{role},")).await?;
        t.kubectl(&["delete", "validatingadmissionpolicybinding", policy]).await?;
        finds(t, "", "PolicyNotEnforced", policy).await?;
    }

    let impossible = json!({"kind": "WorkerIdPool", "metadata": {"name": t.name}, "spec": {"window": "soon"}});
    t.create(impossible).await?;
    finds(t, "", "PoolNotReady", "soon").await?;
    t.kubectl(&["delete", "workeridpools", "--all"]).await?;
    finds(t, "", "NoPool", "").await?;
    serve_pools(t, false).await?;
    finds(t, "", "NotInstalled", "").await
}
