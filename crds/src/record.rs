//! Where the record of all pools is kept: a ConfigMap beside the operator, which outlives the pools and their CRDs.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::{ListParams, ObjectMeta};
use serde::Deserialize;
use serde_json::json;
use snowlease_core::lease::model::{Failure, Version};
use snowlease_core::lease::record::Record;

use crate::api::{ApiError, Dated, DatedApi, version_of};

pub const RECORD: &str = "snowlease-record";
const KEY: &str = "record.json";
/// A program would drop what it does not know when it writes, so it refuses any later format.
const FORMAT: u32 = 1;
const MOST_TRIES: usize = 50;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(
        "the ConfigMap {RECORD} is damaged: {0}. Restore it from a backup; or delete it, which forgets deleted pools, \
         and run `kubectl snowlease fence`"
    )]
    Damaged(#[from] serde_json::Error),
    #[error("the ConfigMap {RECORD} has format {0}, which a later release of snowlease wrote; use that release")]
    TooNew(u32),
}

impl RecordError {
    pub fn failure(&self) -> Failure {
        if let Self::Api(error) = self { error.failure() } else { Failure::Unknown }
    }
}

pub fn record_in(map: &ConfigMap) -> Result<Record, RecordError> {
    #[derive(Deserialize)]
    struct Heading {
        format: u32,
    }
    let text = map.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str);
    match serde_json::from_str(text)? {
        Heading { format: ..=FORMAT } => Ok(Record { version: version_of(map), ..serde_json::from_str(text)? }),
        Heading { format } => Err(RecordError::TooNew(format)),
    }
}

pub fn record_text(record: &Record) -> String {
    let mut value = json!(record);
    value["format"] = FORMAT.into();
    value.to_string()
}

#[derive(Clone)]
pub struct RecordApi(DatedApi<ConfigMap>);

impl RecordApi {
    /// `namespace` is the operator's.
    pub fn new(client: Client, namespace: &str) -> Self {
        Self(DatedApi::namespaced(client, namespace))
    }

    /// A live read. A record that is not stored reads as an empty one.
    pub async fn read(&self) -> Result<Dated<Record>, RecordError> {
        // Unlike a get, a list tells the time also when it finds nothing.
        let Dated { value, date } =
            self.0.list(&ListParams::default().fields(&format!("metadata.name={RECORD}"))).await?;
        Ok(Dated { value: value.items.first().map(record_in).transpose()?.unwrap_or_default(), date })
    }

    /// A compare-and-swap on the record's version.
    pub async fn write(&self, record: &Record) -> Result<Dated<Record>, RecordError> {
        let data = [(KEY.to_owned(), record_text(record))].into();
        let Dated { value, date } = if record.version == Version::default() {
            let metadata = ObjectMeta { name: Some(RECORD.into()), ..ObjectMeta::default() };
            self.0.create(&ConfigMap { metadata, data: Some(data), ..ConfigMap::default() }).await?
        } else {
            let patch = json!({"metadata": {"resourceVersion": record.version.0.to_string()}, "data": data});
            self.0.patch(RECORD, &patch).await?
        };
        Ok(Dated { value: record_in(&value)?, date })
    }

    /// Reads, edits and swaps, again and again while other writers come first.
    pub async fn change(&self, edit: impl Fn(&mut Record)) -> Result<(), RecordError> {
        let mut tries = 1;
        loop {
            let mut record = self.read().await?.value;
            edit(&mut record);
            match self.write(&record).await {
                Err(error) if error.failure() == Failure::Conflict && tries < MOST_TRIES => tries += 1,
                written => return written.map(drop),
            }
        }
    }
}
