//! What a UUID says of itself.

use serde::Serialize;
use uuid::Uuid;

use crate::time::UnixMs;

/// A UUID as the programs print it. Only some versions have a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UuidDescription {
    pub id: Uuid,
    pub version: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_ms: Option<i64>,
}

/// `None` if `text` is not a UUID. Digits alone are a number, however many there are.
pub fn describe(text: &str) -> Option<UuidDescription> {
    let text = text.trim();
    let id = Uuid::try_parse(text).ok().filter(|_| !text.bytes().all(|byte| byte.is_ascii_digit()))?;
    let time = id.get_timestamp().map(|time| {
        let (seconds, nanos) = time.to_unix();
        UnixMs(seconds.cast_signed().saturating_mul(1_000)) + i64::from(nanos / 1_000_000)
    });
    Some(UuidDescription {
        id,
        version: id.get_version_num(),
        time: time.map(|time| time.to_string()),
        timestamp_ms: time.map(|time| time.0),
    })
}
