//! UUIDs. They need no lease: their random bits make them unique.

use std::sync::{Arc, Mutex};

use snowlease_core::time::UnixMs;
use uuid::fmt::Hyphenated;
use uuid::{ContextV7, Timestamp, Uuid};

use crate::service::ids::Ids;
use crate::service::listing::Listing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Random,
    TimeOrdered,
}

/// The counter that keeps version 7 increasing while its timestamp stays the same.
#[derive(Default)]
pub struct Uuids(Arc<Mutex<ContextV7>>);

impl Uuids {
    pub fn list(&self, version: Version, count: usize, ids: &Ids) -> Listing {
        let take_time = || ids.with(|issuer, reading, save| issuer.take_uuid_time(reading, save));
        let time = (version == Version::TimeOrdered).then(|| crate::clock::span(take_time().0));
        let counter = self.0.clone();
        Listing::new(count, count * Hyphenated::LENGTH, move |out| {
            let uuid = match time {
                Some(time) => Uuid::new_v7(Timestamp::from_unix(&*counter, time.as_secs(), time.subsec_nanos())),
                None => Uuid::new_v4(),
            };
            out.extend_from_slice(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
        })
    }
}

/// What a UUID says of itself, or `None` if `text` is not one.
pub fn describe(text: &str) -> Option<serde_json::Value> {
    let text = text.trim();
    let uuid = Uuid::try_parse(text).ok().filter(|_| !text.bytes().all(|byte| byte.is_ascii_digit()))?;
    let mut description = serde_json::json!({"id": uuid, "version": uuid.get_version_num()});
    if let Some((seconds, nanos)) = uuid.get_timestamp().map(|time| time.to_unix()) {
        let time = UnixMs(seconds.cast_signed().saturating_mul(1_000)) + i64::from(nanos / 1_000_000);
        description["time"] = time.to_string().into();
        description["timestampMs"] = time.0.into();
    }
    Some(description)
}
