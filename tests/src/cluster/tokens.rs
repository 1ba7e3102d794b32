//! Tokens that are bound to a pod, as the one is that the kubelet gives its sidecar.

use anyhow::{Context, Result};
use kube::config::AuthInfo;
use serde_json::{Value, json};

use super::{Pod, Test, read_config, text};

impl Test {
    pub async fn token_for(&self, pod: &Pod) -> Result<String> {
        let account = text(&pod.object["spec"]["serviceAccountName"]);
        let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid});
        let spec = json!({"expirationSeconds": 86_400, "boundObjectRef": bound});
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        let reply =
            self.request("POST", &format!("{}/{account}/token", self.path("ServiceAccount")?), &request).await?;
        let reply: Value = serde_json::from_str(&reply)?;
        Ok(reply["status"]["token"].as_str().context("the reply has no token")?.to_owned())
    }

    /// A client with connections of its own, and the rights of this pod's sidecar.
    pub async fn client_for(&self, pod: &Pod) -> Result<kube::Client> {
        let mut config = read_config(&self.kubeconfig).await?;
        config.auth_info = AuthInfo { token: Some(self.token_for(pod).await?.into()), ..AuthInfo::default() };
        Ok(config.try_into()?)
    }
}
