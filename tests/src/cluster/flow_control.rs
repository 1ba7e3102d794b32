//! The API server's Priority and Fairness, which charges each request in seats and refuses those that find none.

use anyhow::Result;
use serde_json::{Value, json};

use super::Test;

const API: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

impl Test {
    /// Sends this namespace's pods' requests with these verbs to a priority level. The API server's metrics then show
    /// them under this test's name.
    pub async fn create_flow_schema(&self, verbs: &[&str], priority_level: &str) -> Result<()> {
        let pods = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": self.name, "name": "*"}});
        let requests = json!({"verbs": verbs, "apiGroups": ["*"], "resources": ["*"], "clusterScope": true});
        let spec = json!({
            "matchingPrecedence": 500,
            "priorityLevelConfiguration": {"name": priority_level},
            "distinguisherMethod": {"type": "ByUser"},
            "rules": [{"subjects": [pods], "resourceRules": [requests]}],
        });
        self.create_owned("flowschemas", "FlowSchema", spec).await
    }

    /// Lets this namespace's pods have one request under way at a time. Any other gets a 429.
    pub async fn ration_requests(&self) -> Result<()> {
        let limited =
            json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
        let spec = json!({"type": "Limited", "limited": limited});
        self.create_owned("prioritylevelconfigurations", "PriorityLevelConfiguration", spec).await?;
        self.create_flow_schema(&["*"], &self.name).await
    }

    /// The object goes when this test's namespace does.
    async fn create_owned(&self, resource: &str, kind: &str, spec: Value) -> Result<()> {
        let uid = self.get("Namespace", &self.name).await?["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": self.name, "uid": uid});
        let metadata = json!({"name": self.name, "ownerReferences": [owner]});
        let object =
            json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec});
        self.request("POST", &format!("{API}/{resource}"), &object).await.map(drop)
    }
}
