//! Where counters are read and swapped: the API server, or a folder in local mode.

use std::sync::{Arc, Mutex, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use snowlease_core::sequence::SequenceError;
use snowlease_core::sequence::ceiling::Advance;
use snowlease_core::sequence::client::{CounterCall, CounterError, CounterReply};
use snowlease_core::sequence::pattern::{DESK_KEY, Verdict, verdict_on};
use snowlease_core::sequence::stored::Offer;
use snowlease_core::time::Mono;
use snowlease_crds::IdCounter;
use snowlease_crds::api::{ApiError, DatedApi};

use crate::{clock, kubernetes};

/// So that a flood of unknown names does not double in cost.
const OFFERS_LIFE_MS: i64 = 500;

pub trait Counters: Send + Sync {
    fn call<'a>(&'a self, key: &'a str, call: CounterCall) -> BoxFuture<'a, CounterReply>;
}

/// The counters of the namespace of the pod's service account.
pub struct ClusterCounters {
    api: DatedApi<IdCounter>,
    namespace: String,
    /// The namespace's patterns, and when they were read.
    offers: Mutex<Option<(Arc<[Offer]>, Mono)>>,
}

impl ClusterCounters {
    pub fn new(client: kube::Client) -> Self {
        Self { namespace: client.default_namespace().into(), api: DatedApi::all(client), offers: Mutex::default() }
    }

    /// Asks the operator to open the key, if a pattern stands for it and may.
    async fn ask_for(&self, key: &str) -> Result<Option<Verdict>, CounterError> {
        let verdict = verdict_on(key, &self.offers().await?);
        if verdict.as_ref().is_some_and(|verdict| verdict.error == SequenceError::Unopened) {
            self.patch_desk(json!({"status": {"wanted": {key: true}}})).await?;
        }
        Ok(verdict)
    }

    async fn offers(&self) -> Result<Arc<[Offer]>, CounterError> {
        let known = self.offers.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match known.filter(|(_, read)| clock::mono() - *read < OFFERS_LIFE_MS) {
            Some((offers, _)) => Ok(offers),
            None => self.patch_desk(json!({})).await,
        }
    }

    async fn patch_desk(&self, patch: Value) -> Result<Arc<[Offer]>, CounterError> {
        let offers: Arc<[Offer]> =
            match self.api.patch_status(&IdCounter::name_for(&self.namespace, DESK_KEY), &patch).await {
                Ok(desk) => desk.value.spec.settings.offers.into(),
                Err(error) if error.is_not_found() => Arc::default(),
                Err(error) => return Err(classify(error)),
            };
        *self.offers.lock().unwrap_or_else(PoisonError::into_inner) = Some((offers.clone(), clock::mono()));
        Ok(offers)
    }
}

impl Counters for ClusterCounters {
    fn call<'a>(&'a self, key: &'a str, call: CounterCall) -> BoxFuture<'a, CounterReply> {
        let is_read = call == CounterCall::Read;
        let (name, patch) = (IdCounter::name_for(&self.namespace, key), patch_for(call));
        async move {
            let reply = self.api.patch_status(&name, &patch).await;
            let is_unserved =
                reply.as_ref().map_or_else(ApiError::is_not_found, |it| it.value.spec.settings.sequence.is_none());
            if is_read
                && is_unserved
                && let Some(verdict) = self.ask_for(key).await?
            {
                return Err(CounterError::Withheld(verdict.into()));
            }
            reply.map(|reply| ((&reply.value).into(), reply.date)).map_err(classify)
        }
        .boxed()
    }
}

fn patch_for(call: CounterCall) -> Value {
    match call {
        // An empty patch writes nothing. Unlike a get, it passes the policy that keeps a pod to its namespace.
        CounterCall::Read => json!({}),
        CounterCall::Swap { version, advance: Advance { next, seen, identity, identity_changes, held_from } } => {
            json!({
                "metadata": {"resourceVersion": version},
                "status": {
                    "next": next, "seen": seen, "used": true, "heldFrom": held_from,
                    "identity": identity, "identityChanges": identity_changes,
                },
            })
        }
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
