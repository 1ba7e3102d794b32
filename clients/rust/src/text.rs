//! A snowflake as short text.

use std::fmt;

use crate::arguments::bad_id;
use crate::error::{Error, Result, quote};

const BASE_62: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE_32: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// A way to write a snowflake as short text. Texts have a fixed width, and sort as their numbers do.
///
/// ```
/// use snowlease_client::TextFormat;
///
/// assert_eq!(TextFormat::Base62.encode(1050118621198921728)?, "1FZYNDFWXYm");
/// assert_eq!(TextFormat::Base32.parse("ox4p-5a9y-9bcoo")?, 1050118621198921728);
/// # Ok::<(), snowlease_client::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TextFormat {
    /// 11 digits and letters. Case matters, so a column that holds it must be case-sensitive.
    Base62,
    /// Crockford's, with 13 digits and capital letters.
    Base32,
}

impl TextFormat {
    /// Writes any snowflake, also one with a gene, as the sidecar does. It fails only for a negative number.
    pub fn encode(self, id: i64) -> Result<String> {
        let id = u64::try_from(id).map_err(|_| bad_id(&id.to_string()))?;
        Ok(match self {
            Self::Base62 => spell(id, BASE_62, self.width()),
            Self::Base32 => spell(id, BASE_32, self.width()),
        })
    }

    /// The ID that a text stands for. In base 32, case and hyphens do not matter, I and L are 1, and O is 0.
    pub fn parse(self, text: &str) -> Result<i64> {
        self.read(text.trim()).ok_or_else(|| {
            let detail = format!("{} is not an ID in {self}", quote(text));
            Error::bad_request("bad-id", detail, "pass all 11 characters of base62, or all 13 of base32")
        })
    }

    /// The format that a text fits. The widths differ, so at most one does.
    pub(crate) fn of(text: &str) -> Option<Self> {
        [Self::Base62, Self::Base32].into_iter().find(|format| format.read(text).is_some())
    }

    pub(crate) fn encode_all(self, ids: Vec<i64>) -> Result<Vec<String>> {
        ids.into_iter().map(|id| self.encode(id)).collect()
    }

    fn width(self) -> usize {
        match self {
            Self::Base62 => 11,
            Self::Base32 => 13,
        }
    }

    fn read(self, text: &str) -> Option<i64> {
        let (alphabet, symbols): (&[u8], Vec<u8>) = match self {
            Self::Base62 => (BASE_62, text.into()),
            // A first hyphen is the sign of a negative number.
            Self::Base32 if text.starts_with('-') => return None,
            Self::Base32 => (BASE_32, text.bytes().filter(|&byte| byte != b'-').map(as_crockford_reads).collect()),
        };
        let push = |id: i64, symbol: &u8| {
            let digit = alphabet.binary_search(symbol).ok()?;
            id.checked_mul(alphabet.len() as i64)?.checked_add(digit as i64)
        };
        symbols.iter().try_fold(0, push).filter(|_| symbols.len() == self.width())
    }
}

impl fmt::Display for TextFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Base62 => "base62",
            Self::Base32 => "base32",
        })
    }
}

/// The base is a constant, so that the compiler need not divide.
fn spell<const BASE: usize>(mut rest: u64, alphabet: &[u8; BASE], width: usize) -> String {
    let mut text = vec![0; width];
    for symbol in text.iter_mut().rev() {
        *symbol = alphabet[(rest % BASE as u64) as usize];
        rest /= BASE as u64;
    }
    // Both alphabets are ASCII.
    String::from_utf8(text).unwrap_or_default()
}

fn as_crockford_reads(symbol: u8) -> u8 {
    match symbol.to_ascii_uppercase() {
        b'I' | b'L' => b'1',
        b'O' => b'0',
        other => other,
    }
}
