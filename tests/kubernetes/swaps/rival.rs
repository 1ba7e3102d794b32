//! A writer that always comes first.
//!
//! It is an admission webhook, so it sees a write after the program has sent it and before the API server stores it. It
//! changes the object in that moment, and lets the write go on. The API server then starts over with the changed object:
//! it refuses a write that names the old version, and stores one that names none. The audit log says which it did.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{RELEASE, Test, text};
use snowlease_tests::eventually;

/// For [`Swap::field`], to stand for the object's deletion.
const WHOLE_OBJECT: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Operator,
    Sidecar,
    Plugin,
}

impl Program {
    fn of(request: &Value) -> Self {
        match text(&request["userInfo"]["username"]).split(':').collect::<Vec<_>>()[..] {
            ["system", "serviceaccount", RELEASE, _] => Self::Operator,
            ["system", "serviceaccount", ..] => Self::Sidecar,
            _ => Self::Plugin,
        }
    }
}

/// A write that must be a compare-and-swap.
#[derive(Clone, Copy, Debug)]
pub struct Swap {
    pub by: Program,
    /// Such as `workeridleases`.
    pub resource: &'static str,
    /// A JSON pointer to something that the write changes. The empty one, to the whole object, stands for its deletion.
    pub field: &'static str,
}

impl Swap {
    fn is_change_in(&self, request: &Value) -> bool {
        request["resource"]["resource"] == self.resource
            && (request["operation"] == "DELETE") == (self.field == WHOLE_OBJECT)
            && request["oldObject"].pointer(self.field) != request["object"].pointer(self.field)
    }
}

pub struct Rival {
    t: Test,
    /// Each with whether it has been overtaken. That happens once, so the program's next try succeeds.
    swaps: Vec<(Swap, AtomicBool)>,
}

impl Rival {
    /// It overtakes these writes, to objects whose names start with `prefix`.
    pub async fn start(t: &Test, prefix: &str, swaps: &[Swap]) -> Result<Arc<Self>> {
        let resources: Vec<_> =
            swaps.iter().flat_map(|swap| [swap.resource.to_owned(), format!("{}/status", swap.resource)]).collect();
        let swaps = swaps.iter().map(|&swap| (swap, AtomicBool::new(false))).collect();
        let rival = Arc::new(Self { t: t.in_namespace(&t.name), swaps });
        let probe = format!("{prefix}-probe-{}", t.name);
        let is_ours = format!(
            "request.name == '{probe}' || request.operation != 'CREATE' && request.name.startsWith('{prefix}')"
        );
        let webhook = json!({
            "name": rival.webhook_name(),
            "sideEffects": "NoneOnDryRun",
            // It is still registered for a moment after the test has ended.
            "failurePolicy": "Ignore",
            "matchConditions": [{"name": "ours", "expression": is_ours}],
            "rules": [
                {"apiGroups": ["*"], "apiVersions": ["*"], "resources": resources, "operations": ["UPDATE", "DELETE"]},
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]},
            ],
        });
        let shared = rival.clone();
        let decide = move |request| shared.clone().decide(request);
        t.serve_webhook("ValidatingWebhookConfiguration", &t.name, webhook, decide).await?;
        let probe = json!({"kind": "ConfigMap", "metadata": {"name": probe}});
        eventually("the rival to be called", async || t.rejects(probe.clone(), "the rival listens").await).await?;
        Ok(rival)
    }

    fn webhook_name(&self) -> String {
        format!("{}.rival.example.com", self.t.name)
    }

    async fn decide(self: Arc<Self>, request: Value) -> Result<Value> {
        let refusal = |message| Ok(json!({"allowed": false, "status": {"message": message}}));
        if request["operation"] == "CREATE" {
            return refusal("the rival listens");
        }
        let writer = Program::of(&request);
        for (index, (swap, is_overtaken)) in self.swaps.iter().enumerate() {
            if request["dryRun"] == true || !swap.is_change_in(&request) {
                continue;
            }
            if swap.by == writer && !is_overtaken.swap(true, SeqCst) {
                self.change_object(&request).await?;
                return Ok(json!({"allowed": true, "auditAnnotations": {"overtook": index.to_string()}}));
            }
            // The operator helps a fence along, and would leave the plugin nothing to write.
            if swap.by == Program::Plugin && writer == Program::Operator && !is_overtaken.load(SeqCst) {
                return refusal("the plugin goes first");
            }
        }
        Ok(json!({"allowed": true}))
    }

    async fn change_object(&self, request: &Value) -> Result<()> {
        let old = &request["oldObject"];
        let (version, metadata) = (text(&old["apiVersion"]), &old["metadata"]);
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = metadata["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let (resource, name) = (text(&request["resource"]["resource"]), text(&metadata["name"]));
        let patch = json!({"metadata": {"annotations": {"example.com/rival": request["uid"]}}});
        self.t.request("PATCH", &format!("/{root}/{version}{scope}/{resource}/{name}"), &patch).await.map(drop)
    }

    /// Waits until each of the writes has been made, and demands that the API server refused it as a conflict.
    pub async fn check_all_were_refused(&self) -> Result<()> {
        let annotation = format!("{}/overtook", self.webhook_name());
        let codes = eventually("every write", async || {
            let records = self.t.audit_records(&annotation)?;
            let code_of = |(index, (swap, _)): (usize, &(Swap, _))| {
                let index = index.to_string();
                let record = records.iter().find(|record| record["annotations"][&annotation] == index);
                Ok((*swap, record.with_context(|| format!("{swap:?} was not made"))?["responseStatus"]["code"].clone()))
            };
            self.swaps.iter().enumerate().map(code_of).collect::<Result<Vec<_>>>()
        });
        let wrong: Vec<_> = codes.await?.into_iter().filter(|(_, code)| *code != 409).collect();
        ensure!(wrong.is_empty(), "these writes were stale, and got no conflict: {wrong:#?}");
        Ok(())
    }
}
