//! What an ID is made of.

use serde_json::Value as Json;

use crate::text::TextFormat;
use crate::value::parse_number;

/// What to tell [`Snowlease::decode_with`](crate::Snowlease::decode_with) about an ID.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct DecodeOptions {
    pub(crate) shards: Option<u32>,
    pub(crate) suffixed: bool,
    pub(crate) format: Option<TextFormat>,
}

impl DecodeOptions {
    /// Asks which of this many shards the ID routes to.
    pub fn shards(self, shards: u32) -> Self {
        Self { shards: Some(shards), ..self }
    }

    /// Says that the ID ends in a suffix. Its length shows that too, except in a layout's first months.
    pub fn suffixed(self, suffixed: bool) -> Self {
        Self { suffixed, ..self }
    }

    /// Says that the ID is a short text. Without this, one that happens to have no letter is read as decimal.
    pub fn format(self, format: TextFormat) -> Self {
        Self { format: Some(format), ..self }
    }
}

/// An ID, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoded {
    /// A snowflake, also with a gene or a suffix.
    Snowflake(SnowflakeParts),
    /// A UUID.
    Uuid(UuidParts),
}

/// The fields of a snowflake.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnowflakeParts {
    /// The ID without its suffix.
    pub id: i64,
    /// Its time, in milliseconds since 1970.
    pub timestamp_ms: i64,
    /// The datacenter and worker fields, read as one number.
    pub worker_id: i64,
    /// The datacenter field, if the layout has one.
    pub datacenter: Option<i64>,
    /// The worker field.
    pub worker: i64,
    /// The sequence field.
    pub sequence: i64,
    /// The shard key's last six digits, if the ID ends in them.
    pub suffix: Option<String>,
    /// The shard that it routes to, if [`DecodeOptions::shards`] was given.
    pub shard: Option<i64>,
    /// The layout, in words.
    pub layout: String,
    /// The sidecar's warning that digits which were read as decimal could also be a short text.
    pub note: Option<String>,
}

/// What a UUID says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UuidParts {
    /// The UUID, in lower case with hyphens.
    pub id: String,
    /// Its version.
    pub version: u8,
    /// Its time, in milliseconds since 1970, if its version has one.
    pub timestamp_ms: Option<i64>,
}

impl Decoded {
    pub(crate) fn read(json: &Json) -> Option<Self> {
        let (id, timestamp_ms) = (json["id"].as_str()?, json["timestampMs"].as_i64());
        let Some(id) = parse_number(id) else {
            let version = json["version"].as_u64()?.try_into().ok()?;
            return Some(Self::Uuid(UuidParts { id: id.to_owned(), version, timestamp_ms }));
        };
        Some(Self::Snowflake(SnowflakeParts {
            id,
            timestamp_ms: timestamp_ms?,
            worker_id: json["workerId"].as_i64()?,
            datacenter: json["datacenter"].as_i64(),
            worker: json["worker"].as_i64()?,
            sequence: json["sequence"].as_i64()?,
            suffix: json["suffix"].as_str().map(str::to_owned),
            shard: json["shard"].as_i64(),
            layout: json["layout"].as_str()?.to_owned(),
            note: json["note"].as_str().map(str::to_owned),
        }))
    }
}
