//! Where counters are read and swapped: the API server, or a folder in local mode.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use snowlease_core::sequence::ceiling::Advance;
use snowlease_core::sequence::client::{CounterCall, CounterError, CounterReply};
use snowlease_crds::IdCounter;
use snowlease_crds::api::{ApiError, DatedApi};

use crate::kubernetes;

pub trait Counters: Send + Sync {
    fn call<'a>(&'a self, key: &'a str, call: CounterCall) -> BoxFuture<'a, CounterReply>;
}

/// The counters of the namespace of the pod's service account.
pub struct ClusterCounters {
    api: DatedApi<IdCounter>,
    namespace: String,
}

impl ClusterCounters {
    pub fn new(client: kube::Client) -> Self {
        Self { namespace: client.default_namespace().into(), api: DatedApi::all(client) }
    }
}

impl Counters for ClusterCounters {
    fn call<'a>(&'a self, key: &'a str, call: CounterCall) -> BoxFuture<'a, CounterReply> {
        let (name, patch) = (IdCounter::name_for(&self.namespace, key), patch_for(call));
        async move {
            let reply = self.api.patch_status(&name, &patch).await.map_err(classify)?;
            Ok(((&reply.value).into(), reply.date))
        }
        .boxed()
    }
}

fn patch_for(call: CounterCall) -> Value {
    match call {
        // An empty patch writes nothing. Unlike a get, it passes the policy that keeps a pod to its namespace.
        CounterCall::Read => json!({}),
        CounterCall::Swap { version, advance: Advance { next, seen, identity, identity_changes } } => json!({
            "metadata": {"resourceVersion": version},
            "status": {"next": next, "seen": seen, "used": true, "identity": identity, "identityChanges": identity_changes},
        }),
        CounterCall::Report(trouble) => json!({"status": {"trouble": trouble}}),
    }
}

fn classify(error: ApiError) -> CounterError {
    match &error {
        _ if error.is_not_found() => CounterError::NotFound,
        _ if error.is_lost_race() => CounterError::Conflict,
        ApiError::TimedOut(_) => CounterError::Busy(error.to_string()),
        ApiError::Refused(status) if matches!(status.code, 429 | 504) => CounterError::Busy(error.to_string()),
        _ => CounterError::Unreachable(kubernetes::explain(&error)),
    }
}
