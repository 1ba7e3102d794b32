//! An ID as short text: 11 characters of base 62, or 13 of Crockford's base 32.
//!
//! Both have a fixed width and an alphabet in ASCII order, so texts sort byte by byte as their numbers do. Stored IDs and the
//! client libraries depend on the alphabets and widths: they never change.

use std::fmt;
use std::str::FromStr;

use crate::id::layout::Layout;
use crate::id::shard::{self, DecodeError, Decoded};

const BASE_62: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE_32: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// How an ID is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Decimal,
    Short(Base),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    SixtyTwo,
    ThirtyTwo,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no format {0:?}; choose decimal, base62 or base32")]
pub struct UnknownForm(String);

impl FromStr for Form {
    type Err = UnknownForm;

    fn from_str(name: &str) -> Result<Self, UnknownForm> {
        match name.trim().to_ascii_lowercase().replace([' ', '-', '_'], "").as_str() {
            "decimal" => Ok(Self::Decimal),
            "base62" => Ok(Self::Short(Base::SixtyTwo)),
            "base32" => Ok(Self::Short(Base::ThirtyTwo)),
            _ => Err(UnknownForm(name.to_owned())),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal => f.write_str("decimal"),
            Self::Short(base) => base.fmt(f),
        }
    }
}

impl Base {
    const ALL: [Self; 2] = [Self::SixtyTwo, Self::ThirtyTwo];

    /// The fewest characters that hold 63 bits.
    pub const fn width(self) -> usize {
        match self {
            Self::SixtyTwo => 11,
            Self::ThirtyTwo => 13,
        }
    }

    fn alphabet(self) -> &'static [u8] {
        match self {
            Self::SixtyTwo => BASE_62,
            Self::ThirtyTwo => BASE_32,
        }
    }

    /// Appends an ID, which is never negative.
    #[inline]
    pub fn write(self, id: i64, out: &mut Vec<u8>) {
        match self {
            Self::SixtyTwo => out.extend_from_slice(&spell::<62, { Self::SixtyTwo.width() }>(id, BASE_62)),
            Self::ThirtyTwo => out.extend_from_slice(&spell::<32, { Self::ThirtyTwo.width() }>(id, BASE_32)),
        }
    }

    /// `None` for text of another width, with a foreign character, or above 63 bits. A text that lost a character would
    /// otherwise be read as some other ID.
    pub fn read(self, text: &str) -> Option<i64> {
        let text = text.trim();
        let symbols: Vec<u8> = match self {
            Self::SixtyTwo => text.bytes().collect(),
            // A first hyphen is the sign of a negative number.
            Self::ThirtyTwo if text.starts_with('-') => return None,
            Self::ThirtyTwo => text.bytes().filter(|&byte| byte != b'-').map(as_crockford_reads).collect(),
        };
        let alphabet = self.alphabet();
        let push = |id: i64, symbol: &u8| {
            let digit = alphabet.binary_search(symbol).ok()?;
            id.checked_mul(alphabet.len() as i64)?.checked_add(digit as i64)
        };
        symbols.iter().try_fold(0, push).filter(|_| symbols.len() == self.width())
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "base{}", self.alphabet().len())
    }
}

/// The base is a constant, so that the compiler need not divide.
#[inline]
fn spell<const BASE: usize, const WIDTH: usize>(id: i64, alphabet: &[u8; BASE]) -> [u8; WIDTH] {
    let (mut text, mut rest) = ([0; WIDTH], id.cast_unsigned());
    for symbol in text.iter_mut().rev() {
        *symbol = alphabet[(rest % BASE as u64) as usize];
        rest /= BASE as u64;
    }
    text
}

/// Case does not matter, and the letters that look like digits are those digits.
fn as_crockford_reads(symbol: u8) -> u8 {
    match symbol.to_ascii_uppercase() {
        b'I' | b'L' => b'1',
        b'O' => b'0',
        other => other,
    }
}

/// Takes an ID apart, in the form that is named, or else in whichever it has.
///
/// Digits alone are decimal. Where they could also be a short text, the result says so.
pub fn decode(text: &str, form: Option<Form>, suffixed: bool, layout: &Layout) -> Result<Decoded, DecodeError> {
    let (base, id) = match form {
        Some(Form::Decimal) => return shard::decode(text, suffixed, layout),
        Some(Form::Short(base)) => {
            (base, base.read(text).ok_or_else(|| DecodeError::NotInBase { text: text.to_owned(), base })?)
        }
        None => {
            // The widths differ, so at most one base fits.
            let short = Base::ALL.into_iter().find_map(|base| Some((base, base.read(text)?)));
            if shard::is_decimal(text.trim()) {
                let could_be = short.filter(|&(_, id)| !suffixed && id <= layout.max_id()).map(|(base, _)| base);
                return Ok(Decoded { could_be, ..shard::decode(text, suffixed, layout)? });
            }
            short.ok_or_else(|| DecodeError::InNoForm(text.to_owned()))?
        }
    };
    if suffixed {
        return Err(DecodeError::SuffixedText(base));
    }
    let too_large = || DecodeError::TooLarge {
        id: format!("{} (read as {base}: {id})", text.trim()),
        max: layout.max_id(),
        fields: layout.fields(),
    };
    let parts = layout.decode(id).ok_or_else(too_large)?;
    Ok(Decoded { id, parts, suffix: None, form: Form::Short(base), could_be: None })
}
