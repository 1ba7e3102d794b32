//! Pods and Deployments that opt in as a user's would: with one label.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Test, merged, text};
use crate::draws::{Draws, parse_numbers};
use crate::eventually;
use crate::socket::Reply;
use crate::wait::{FailedCall, NO_ANSWER};

/// A pod with one idle container, `app`, that has a shell and curl and fits the `restricted` profile.
pub fn pod(name: &str, pool: &str) -> Value {
    let image = std::env::var("SNOWLEASE_TEST_APP_IMAGE").unwrap_or_else(|_| "snowlease.local/busybox:curl".into());
    json!({
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name, "snowlease.dev/pool": pool}},
        "spec": {"containers": [{
            "name": "app",
            "image": image,
            "command": ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"],
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 1000,
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }]},
    })
}

/// A Deployment of such a pod, under the pod's name.
pub fn deployment(pod: Value, replicas: usize) -> Value {
    let name = pod["metadata"]["name"].clone();
    json!({
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": merged(pod, json!({"kind": null, "metadata": {"name": null}})),
        },
    })
}

/// A pod as it was when it was read.
#[derive(Clone)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub ip: String,
    pub object: Value,
}

impl From<Value> for Pod {
    fn from(object: Value) -> Self {
        let at = |pointer| object.pointer(pointer).map(text).unwrap_or_default().to_owned();
        Self { name: at("/metadata/name"), uid: at("/metadata/uid"), ip: at("/status/podIP"), object }
    }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl Test {
    /// [`pod`], in this test's pool.
    pub fn pod(&self, name: &str) -> Value {
        pod(name, &self.name)
    }

    /// Creates a pod and waits until it is ready.
    pub async fn start_pod(&self, pod: Value) -> Result<Pod> {
        self.ready_pod(text(&self.create(pod).await?["metadata"]["name"])).await
    }

    pub async fn ready_pod(&self, name: &str) -> Result<Pod> {
        Ok(self.wait_for("Pod", name, is_ready).await?.into())
    }

    /// Creates a Deployment of this pod and waits for its pods.
    pub async fn start_deployment(&self, pod: Value, replicas: usize) -> Result<Vec<Pod>> {
        self.rolled_out(text(&self.create(deployment(pod, replicas)).await?["metadata"]["name"])).await
    }

    pub async fn scale(&self, deployment: &str, replicas: usize) -> Result<Vec<Pod>> {
        self.patch("Deployment", deployment, json!({"spec": {"replicas": replicas}})).await?;
        self.rolled_out(deployment).await
    }

    /// Replaces every pod, by a rolling update, and returns the new ones.
    pub async fn restart(&self, deployment: &str) -> Result<Vec<Pod>> {
        self.kubectl(&["rollout", "restart", "deployment", deployment]).await?;
        self.rolled_out(deployment).await
    }

    /// Waits until a Deployment's pods are all current and ready, with no old one left, and returns them.
    pub async fn rolled_out(&self, name: &str) -> Result<Vec<Pod>> {
        let limit = std::time::Duration::from_secs(crate::scaled(300, 600));
        crate::eventually_within(limit, &format!("the Deployment {name} to roll out"), async || {
            let deployment = self.get("Deployment", name).await?;
            let (spec, status) = (&deployment["spec"], &deployment["status"]);
            let wanted = spec["replicas"].as_u64().unwrap_or(0);
            let counts =
                ["replicas", "updatedReplicas", "readyReplicas"].map(|count| status[count].as_u64().unwrap_or(0));
            ensure!(status["observedGeneration"] == deployment["metadata"]["generation"], "its status is stale");
            ensure!(counts == [wanted; 3], "its status is {status}");
            let labels = spec["selector"]["matchLabels"].as_object().into_iter().flatten();
            let selector: Vec<_> = labels.map(|(label, value)| format!("{label}={}", text(value))).collect();
            let pods = self.list("Pod", &format!("labelSelector={}", selector.join(","))).await?;
            let lasting = pods.iter().filter(|pod| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null());
            ensure!([pods.len(), lasting.count()] == [wanted as usize; 2], "pods are still coming or going");
            Ok(pods.into_iter().map(Pod::from).collect())
        })
        .await
    }

    /// Deletes a pod in the ordinary way, and waits until it is gone.
    pub async fn delete_pod(&self, pod: &Pod) -> Result<()> {
        self.delete("Pod", &pod.name).await?;
        self.wait_until_gone("Pod", &pod.name).await
    }

    /// Removes the pod's object at once, whether or not its processes have ended.
    pub async fn force_delete_pod(&self, pod: &Pod) -> Result<()> {
        let path = format!("{}/{}", self.path("Pod")?, pod.name);
        self.request("DELETE", &path, &json!({"gracePeriodSeconds": 0})).await.map(drop)
    }

    /// Runs a shell script in the pod's `app` container.
    pub async fn exec(&self, pod: &Pod, script: &str) -> Result<String> {
        self.kubectl(&["exec", &pod.name, "--container", "app", "--", "sh", "-c", script]).await
    }

    /// Calls the sidecar from inside the `app` container, as the app would. Anything but a 200 is an error.
    pub async fn curl(&self, pod: &Pod, route: &str) -> Result<String> {
        let script = r#"curl -sS -w '\n%{http_code}' --unix-socket "$SNOWLEASE_SOCKET" "http://localhost$0""#;
        let printed = self.kubectl(&["exec", &pod.name, "--container", "app", "--", "sh", "-c", script, route]).await;
        let printed = printed.with_context(|| FailedCall::new(NO_ANSWER, format!("no reply to {route}")))?;
        let (body, status) = printed.rsplit_once('\n').context("curl printed no status")?;
        Reply { status: status.parse()?, headers: http::HeaderMap::new(), body: body.into() }.ok()
    }

    /// Draws `count` IDs from inside each pod's `app` container.
    pub async fn draw_inside(&self, pods: &[Pod], count: usize, draws: &mut Draws) -> Result<()> {
        let route = format!("/v1/ids?count={count}");
        let replies: Vec<_> = stream::iter(pods).map(|pod| self.curl(pod, &route)).buffered(4).try_collect().await?;
        for (pod, reply) in pods.iter().zip(replies) {
            let ids = parse_numbers(&reply)?;
            ensure!(ids.len() == count, "asked {} for {count} IDs and got {}", pod.name, ids.len());
            draws.record(&pod.name, ids);
        }
        Ok(())
    }

    pub async fn log(&self, pod: &str, container: &str) -> Result<String> {
        self.request("GET", &format!("{}/{pod}/log?container={container}", self.path("Pod")?), &Value::Null).await
    }

    /// Waits until the sidecar's log contains `words`, and returns the log.
    pub async fn wait_for_log(&self, pod: &Pod, words: &str) -> Result<String> {
        eventually(&format!("the sidecar of {} to log {words:?}", pod.name), async || {
            let log = self.log(&pod.name, "snowlease").await?;
            ensure!(log.contains(words), "it logged:\n{log}");
            Ok(log)
        })
        .await
    }
}
