//! A keyed permutation of the counts of one width: FF1 (NIST SP 800-38G) with AES-256.
//!
//! Issued values depend on every detail here: the hash of the key, the order of the digits and the bytes of the tweak.
//! A change to any of them would be another permutation, which repeats values.

use std::fmt;

use aes::Aes256;
use fpe::ff1::{FF1, FlexibleNumeralString};
use sha2::{Digest, Sha256};

/// FF1 is not defined for fewer than a million values.
pub const LEAST_DIGITS: u32 = 6;
pub const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scramble {
    key: [u8; 32],
}

/// Leaves out the key, as rules may be logged.
impl fmt::Debug for Scramble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scramble")
    }
}

impl Scramble {
    /// `None` if the key is empty or too long.
    pub fn new(key: &str) -> Option<Self> {
        let key = key.trim();
        (1..=MAX_KEY_BYTES).contains(&key.len()).then(|| Self { key: Sha256::digest(key).into() })
    }

    /// What `count` is printed as. `None` only for fewer than [`LEAST_DIGITS`].
    pub fn apply(&self, count: i64, digits: u32, period: i64) -> Option<i64> {
        self.cipher()?.encrypt(&period.to_be_bytes(), &numerals(count, digits)).ok().map(number)
    }

    /// The count that is printed as `shown`.
    pub fn undo(&self, shown: i64, digits: u32, period: i64) -> Option<i64> {
        self.cipher()?.decrypt(&period.to_be_bytes(), &numerals(shown, digits)).ok().map(number)
    }

    /// Made for each value: that costs little beside FF1's ten rounds, and saves a kilobyte for each key of a pattern.
    fn cipher(&self) -> Option<FF1<Aes256>> {
        FF1::new(&self.key, 10).ok()
    }
}

fn numerals(number: i64, digits: u32) -> FlexibleNumeralString {
    (0..digits).rev().map(|place| (number / 10_i64.pow(place) % 10) as u16).collect::<Vec<_>>().into()
}

fn number(numerals: FlexibleNumeralString) -> i64 {
    Vec::from(numerals).into_iter().fold(0, |number, digit| number * 10 + i64::from(digit))
}
