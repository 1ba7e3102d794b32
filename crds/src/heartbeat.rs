//! Where the operators' heartbeat is kept: in an annotation of a coordination Lease in their namespace, which no
//! sidecar may write. `snowlease_core::lease::restore` says what it is for.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ObjectMeta;
use kube::{Client, ResourceExt};
use serde_json::json;
use snowlease_core::lease::model::Version;
use snowlease_core::lease::restore::{Heartbeat, Sighting};

use crate::api::{ApiError, Dated, DatedApi, version_of};

const NAME: &str = "snowlease-heartbeat";
const ANNOTATION: &str = "snowlease.dev/heartbeat.v1";
const MOST_ROUNDS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum HeartbeatError {
    #[error("the Lease {NAME}: {0}")]
    Call(#[from] ApiError),
    #[error("the Lease {NAME} was edited, so no restore is noticed; delete it, and the operator makes another ({0})")]
    Edited(serde_json::Error),
}

impl HeartbeatError {
    pub fn is_lost_race(&self) -> bool {
        matches!(self, Self::Call(error) if error.is_lost_race())
    }
}

pub struct HeartbeatApi(DatedApi<Lease>);

impl HeartbeatApi {
    pub fn new(client: Client, operator_namespace: &str) -> Self {
        Self(DatedApi::namespaced(client, operator_namespace))
    }

    /// A live read. `None` until an operator has made it.
    pub async fn read(&self) -> Result<Option<(Version, Sighting)>, HeartbeatError> {
        match self.0.get(NAME).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => sighting(reply?).map(Some),
        }
    }

    pub async fn create(&self) -> Result<(Version, Sighting), HeartbeatError> {
        let metadata = ObjectMeta {
            name: Some(NAME.into()),
            annotations: Some([(ANNOTATION.into(), as_text(&Heartbeat::default())?)].into()),
            // An old copy that is written over it would pass for a restore of etcd.
            labels: Some([("velero.io/exclude-from-backup".into(), "true".into())].into()),
            ..ObjectMeta::default()
        };
        sighting(self.0.create(&Lease { metadata, spec: None }).await?)
    }

    pub async fn swap(&self, version: Version, next: &Heartbeat) -> Result<Sighting, HeartbeatError> {
        let metadata = json!({"resourceVersion": version.0.to_string(), "annotations": {ANNOTATION: as_text(next)?}});
        Ok(sighting(self.0.patch(NAME, &json!({"metadata": metadata})).await?)?.1)
    }

    /// Applies `change` to the heartbeat, if there is one, and returns its result.
    pub async fn amend<T>(&self, change: impl Fn(&mut Heartbeat) -> T) -> Result<Option<T>, HeartbeatError> {
        let mut rounds = 1..MOST_ROUNDS;
        loop {
            let Some((version, Sighting { mut heartbeat, .. })) = self.read().await? else { return Ok(None) };
            let result = change(&mut heartbeat);
            match self.swap(version, &heartbeat).await {
                Err(error) if error.is_lost_race() && rounds.next().is_some() => {}
                written => return written.map(|_| Some(result)),
            }
        }
    }
}

fn as_text(heartbeat: &Heartbeat) -> Result<String, ApiError> {
    Ok(serde_json::to_string(heartbeat)?)
}

fn sighting(Dated { value: lease, date }: Dated<Lease>) -> Result<(Version, Sighting), HeartbeatError> {
    let text = lease.annotations().get(ANNOTATION).map_or("", String::as_str);
    let heartbeat = serde_json::from_str(text).map_err(HeartbeatError::Edited)?;
    Ok((version_of(&lease), Sighting { uid: lease.uid().unwrap_or_default(), heartbeat, now: date }))
}
