//! The fake's UUIDs.

use std::hash::{BuildHasher, RandomState};

use super::unix_ms;
use crate::decoded::UuidParts;

const TIME_SHIFT: u32 = 80;
const VERSION_SHIFT: u32 = 76;
/// The variant's two bits, which are `10`.
const VARIANT_SHIFT: u32 = 62;
/// Version 7 has this many bits between its version and its variant. They count within a millisecond.
const COUNTER_BITS: u32 = 12;

#[derive(Default)]
pub struct Uuids {
    /// The last time and counter of version 7, as one number.
    last_stamp: u128,
    /// The standard library's only randomness is a hasher's key.
    hasher: RandomState,
    draws: u64,
}

impl Uuids {
    pub fn next_v7(&mut self) -> String {
        self.last_stamp = (u128::from(unix_ms().unsigned_abs()) << COUNTER_BITS).max(self.last_stamp + 1);
        let (time, counter) = (self.last_stamp >> COUNTER_BITS, self.last_stamp % (1 << COUNTER_BITS));
        with_version(time << TIME_SHIFT | counter << 64 | self.random_half(), 7)
    }

    pub fn next_v4(&mut self) -> String {
        with_version(self.random_half() << 64 | self.random_half(), 4)
    }

    fn random_half(&mut self) -> u128 {
        self.draws += 1;
        self.hasher.hash_one(self.draws).into()
    }
}

fn with_version(bits: u128, version: u128) -> String {
    let cleared = bits & !(0xf << VERSION_SHIFT | 0b11 << VARIANT_SHIFT);
    hyphenated(cleared | version << VERSION_SHIFT | 0b10 << VARIANT_SHIFT)
}

fn hyphenated(bits: u128) -> String {
    let mut text = format!("{bits:032x}");
    for place in [20, 16, 12, 8] {
        text.insert(place, '-');
    }
    text
}

pub fn decode(text: &str) -> Option<UuidParts> {
    let bits = u128::from_str_radix(&text.replace('-', ""), 16).ok()?;
    let id = hyphenated(bits);
    // Without hyphens, digits alone are a snowflake that is too long.
    let is_bare = id.replace('-', "").eq_ignore_ascii_case(text) && !crate::value::is_decimal(text);
    let version = (bits >> VERSION_SHIFT & 0xf) as u8;
    let timestamp_ms = (version == 7).then_some((bits >> TIME_SHIFT) as i64);
    (is_bare || id.eq_ignore_ascii_case(text)).then_some(UuidParts { id, version, timestamp_ms })
}
