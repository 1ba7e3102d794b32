//! A command's arguments: keys, numbers and the names of options.

use super::error::RedisError;
use super::java;

/// A longer word is cut when an error quotes it.
const QUOTED_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// The key that gives snowflake IDs.
    Snowflake,
    Sequence(String),
}

impl Key {
    #[inline]
    pub fn read(word: &[u8]) -> Result<Self, RedisError> {
        // Most commands name this key, and it needs no decoding.
        if is(word, "snowflake") {
            return Ok(Self::Snowflake);
        }
        let text = str::from_utf8(word).ok().map(Into::into).or_else(|| java::string(word));
        let text = text.ok_or_else(|| RedisError::BinaryKey(quoted(word)))?;
        let key = text.trim_ascii();
        Ok(if is(key.as_bytes(), "snowflake") { Self::Snowflake } else { Self::Sequence(key.to_owned()) })
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + if let Self::Sequence(key) = self { key.len() } else { 0 }
    }
}

/// In digits, or as Java serializes a string of digits, a `Long` or an `Integer`.
pub fn integer(word: &[u8]) -> Result<i64, RedisError> {
    let text = str::from_utf8(word).ok().map(Into::into).or_else(|| java::string(word));
    let number = text.map_or_else(|| java::number(word), |text| text.trim().parse().ok());
    number.ok_or_else(|| RedisError::NotAnInteger(quoted(word)))
}

#[inline]
pub fn is(word: &[u8], known: &str) -> bool {
    word.eq_ignore_ascii_case(known.as_bytes())
}

pub fn quoted(word: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(&word[..word.len().min(QUOTED_BYTES)]).into_owned();
    if word.len() > QUOTED_BYTES {
        text.push('…');
    }
    text
}
