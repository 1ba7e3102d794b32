//! Changes to the Helm release that must be refused.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{RELEASE, Test, merged};

const KINDS: &str = "deployments,services,roles,clusterroles,validatingadmissionpolicies,workeridpools";

impl Test {
    /// `change` must fail with `reason`, and leave the release's objects and the CRDs as they were. Returns its message.
    pub async fn refuses_and_changes_nothing(
        &self,
        change: impl Future<Output = Result<String>>,
        reason: &str,
    ) -> Result<String> {
        let before = self.release_objects().await?;
        let refusal = change.await.err().with_context(|| format!("accepted, and not refused with {reason:?}"))?;
        let refusal = refusal.to_string();
        ensure!(refusal.contains(reason), "expected {reason:?} in: {refusal}");
        let after = self.release_objects().await?;
        let changed = before.keys().chain(after.keys()).find(|name| before.get(*name) != after.get(*name));
        ensure!(changed.is_none(), "{changed:?} changed in spite of: {refusal}");
        Ok(refusal)
    }

    /// Runs the kubectl command that a refusal gives for making the change on purpose.
    pub async fn confirm_as_told(&self, refusal: &str) -> Result<()> {
        let command = refusal.split_once("run `kubectl ").and_then(|(_, rest)| rest.split_once('`'));
        let (command, _) = command.with_context(|| format!("there is no command in: {refusal}"))?;
        self.kubectl(&command.split(' ').collect::<Vec<_>>()).await.map(drop)
    }

    /// Without the hooks' objects, and without what controllers keep writing.
    async fn release_objects(&self) -> Result<BTreeMap<String, Value>> {
        let release = self.in_namespace(RELEASE);
        let unsteady = json!({"status": null, "metadata": {"resourceVersion": null}});
        let mut objects = BTreeMap::new();
        for what in [&[KINDS, "--selector=app.kubernetes.io/name=snowlease"][..], &["customresourcedefinitions"]] {
            let list: Value = serde_json::from_str(&release.kubectl(&[&["get", "-o=json"], what].concat()).await?)?;
            for object in list["items"].as_array().context("no list")? {
                if object["metadata"]["annotations"]["helm.sh/hook"].is_null() {
                    let name = format!("{} {}", object["kind"], object["metadata"]["name"]);
                    objects.insert(name, merged(object.clone(), unsteady.clone()));
                }
            }
        }
        Ok(objects)
    }
}
