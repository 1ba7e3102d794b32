//! A call's arguments, checked as a sidecar checks them. So blocks, round trips and the fake refuse the same ones.

use std::fmt::Display;
use std::sync::Arc;

use crate::decoded::DecodeOptions;
use crate::error::{Error, Result, quote};
use crate::text::TextFormat;
use crate::value::is_decimal;

const MAX_COUNT: usize = 100_000;
const MAX_SEQUENCE_KEY_BYTES: usize = 253;
const MAX_SHARD_KEY_DIGITS: usize = 64;
const MAX_ID_BYTES: usize = 256;

/// The size of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Count(usize);

impl Count {
    pub const ONE: Self = Self(1);

    pub fn new(count: usize) -> Result<Self> {
        if (1..=MAX_COUNT).contains(&count) {
            return Ok(Self(count));
        }
        let detail = format!("the count {count} is not from 1 to {MAX_COUNT}");
        Err(Error::bad_request("bad-count", detail, "ask for a count in that range, in several calls if need be"))
    }

    pub fn get(self) -> usize {
        self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SequenceKey(Arc<str>);

impl SequenceKey {
    pub fn new(given: &str) -> Result<Self> {
        let key = given.trim();
        let fits = (1..=MAX_SEQUENCE_KEY_BYTES).contains(&key.len());
        let is_one_word = !key.chars().any(|c| c.is_whitespace() || c.is_control());
        if fits && is_one_word && !key.eq_ignore_ascii_case("snowflake") {
            return Ok(Self(key.into()));
        }
        let detail = format!(
            "{} is no sequence's key: a key has 1 to {MAX_SEQUENCE_KEY_BYTES} bytes, no spaces, and is not `snowflake`",
            quote(given)
        );
        Err(Error::bad_request("bad-sequence-key", detail, "use the key that `kubectl get idsequences` shows"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// How an ID must follow a shard key, which is held as its digits.
pub enum Routing {
    Gene { key: String, shards: u32 },
    Suffix { key: String },
}

impl Routing {
    pub fn gene(key: impl Display, shards: u32) -> Result<Self> {
        Ok(Self::Gene { key: shard_key(key)?, shards: shard_count(shards)? })
    }

    pub fn suffix(key: impl Display) -> Result<Self> {
        Ok(Self::Suffix { key: shard_key(key)? })
    }
}

fn shard_key(key: impl Display) -> Result<String> {
    let given = key.to_string();
    let digits = given.trim();
    if is_decimal(digits) && digits.len() <= MAX_SHARD_KEY_DIGITS {
        return Ok(digits.to_owned());
    }
    let detail = format!("the shard key {} is not a whole number of 1 to {MAX_SHARD_KEY_DIGITS} digits", quote(&given));
    Err(Error::bad_request("bad-key", detail, "pass the number that you shard on"))
}

pub fn shard_count(shards: u32) -> Result<u32> {
    if shards > 0 {
        return Ok(shards);
    }
    Err(Error::bad_request("bad-shards", "there cannot be 0 shards".to_owned(), "pass 1 or more"))
}

/// What is empty or very long would not reach the sidecar's route, and be refused for another reason. A short text
/// becomes decimal, which an older sidecar reads too.
pub fn id_to_decode(id: impl Display, options: DecodeOptions) -> Result<String> {
    let given = id.to_string();
    let id = given.trim();
    if !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(bad_id(&given));
    }
    match options.format.or_else(|| TextFormat::of(id).filter(|_| !is_decimal(id))) {
        None => Ok(id.to_owned()),
        Some(format) if options.suffixed => {
            Err(Error::bad_request("bad-id", format!("an ID in {format} never has a suffix"), "leave out suffixed"))
        }
        Some(format) => Ok(format.parse(id)?.to_string()),
    }
}

pub fn bad_id(id: &str) -> Error {
    let remedy = "pass a UUID or an ID of this layout, and say so if it has a suffix";
    Error::bad_request("bad-id", format!("{} is not an ID", quote(id)), remedy)
}
