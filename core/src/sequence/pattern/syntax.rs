//! A pattern's text, such as `invoice:*` or `order:{yyyy:MM:dd}`, and the keys that it matches.

use std::ops::Range;

use super::date::Period;
use crate::sequence::store::Glob;
use crate::sequence::template::{Field, date_part, words};

const MOST_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("keyPattern must have 1 to {MOST_BYTES} bytes, and no spaces or control characters")]
    Text,
    #[error("keyPattern has neither * nor a date such as {{yyyyMMdd}}, so it stands for one key; use key instead")]
    OneKey,
    #[error("keyPattern has a brace without its partner; write {{{{ or }}}} for a brace that is part of the key")]
    Brace,
    #[error(
        "keyPattern has {0:?} in braces, which is no part of a date; use yyyy, yy, MM, dd, HH and mm, write * for any \
         text, and {{{{ or }}}} for a brace that is part of the key"
    )]
    Part(String),
    #[error("the date in keyPattern cannot tell periods apart, because it has no {0}; add it")]
    Ambiguous(&'static str),
    #[error("keyPattern has a * between the parts of its date; keep them together")]
    SplitDate,
    #[error("key and keyPattern are both set; remove one")]
    WithKey,
    #[error("retention applies only to a keyPattern with a date; remove it")]
    IdleRetention,
    #[error("retention cannot be used: {0}")]
    Retention(String),
    #[error("the time zone {0:?} is unknown; use an IANA name such as Asia/Shanghai or UTC")]
    Zone(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Byte(u8),
    Date { field: Field, digits: usize },
}

/// What lies between two stars. It has a fixed length.
pub(super) type Stretch = Vec<Piece>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPattern {
    /// A star stands between each two.
    pub(super) stretches: Vec<Stretch>,
    pub(super) finest: Option<Field>,
}

/// How a key matches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Match {
    pub period: Option<Period>,
    /// The bytes of the stretch that has the date.
    dated: Range<usize>,
}

impl KeyPattern {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let mut rest = text.trim();
        if rest.is_empty() || rest.len() > MOST_BYTES || rest.chars().any(|c| c.is_whitespace() || c.is_control()) {
            return Err(PatternError::Text);
        }
        let (mut stretches, mut stretch) = (Vec::new(), Stretch::new());
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '*' => {
                    stretches.push(std::mem::take(&mut stretch));
                    1
                }
                '{' | '}' if rest[1..].starts_with(first) => {
                    push_text(&mut stretch, &rest[..1]);
                    2
                }
                '{' => {
                    let end = rest.find('}').ok_or(PatternError::Brace)?;
                    push_date(&mut stretch, &rest[1..end])?;
                    end + 1
                }
                '}' => return Err(PatternError::Brace),
                _ => {
                    push_text(&mut stretch, &rest[..first.len_utf8()]);
                    first.len_utf8()
                }
            };
            rest = &rest[length..];
        }
        stretches.push(stretch);
        Self::checked(stretches)
    }

    fn checked(stretches: Vec<Stretch>) -> Result<Self, PatternError> {
        if stretches.iter().filter(|stretch| is_dated(stretch)).count() > 1 {
            return Err(PatternError::SplitDate);
        }
        let fields: Vec<Field> = stretches.iter().flat_map(|stretch| fields_of(stretch)).collect();
        let finest = fields.iter().copied().max();
        match finest.map(|finest| finest.with_coarser().iter().find(|needed| !fields.contains(needed))) {
            Some(Some(missing)) => Err(PatternError::Ambiguous(missing.name())),
            None if stretches.len() == 1 => Err(PatternError::OneKey),
            _ => Ok(Self { stretches, finest }),
        }
    }

    pub fn has_date(&self) -> bool {
        self.finest.is_some()
    }

    pub fn has_star(&self) -> bool {
        self.stretches.len() > 1
    }

    /// What to search a store for: its keys, and those that have other text in place of a date's digits.
    pub fn glob(&self) -> Glob {
        let texts =
            self.stretches.iter().flat_map(|stretch| stretch.split(|piece| matches!(piece, Piece::Date { .. })));
        let byte = |piece: &Piece| if let Piece::Byte(byte) = piece { Some(*byte) } else { None };
        Glob(
            texts
                .map(|text| String::from_utf8_lossy(&text.iter().filter_map(byte).collect::<Vec<_>>()).into())
                .collect(),
        )
    }

    /// Where a key could be read in several ways, its date is the leftmost that fits.
    pub fn matches(&self, key: &str) -> Option<Match> {
        let (key, last) = (key.as_bytes(), self.stretches.len() - 1);
        let (mut found, mut from) = (Match::default(), 0);
        for (index, stretch) in self.stretches.iter().enumerate() {
            let length = length_of(stretch);
            let latest = key.len().checked_sub(length)?;
            // The first stretch begins the key, and the last ends it.
            let mut starts = from.max(if index == last { latest } else { 0 })..=if index == 0 { 0 } else { latest };
            let (start, period) = starts.find_map(|start| Some((start, read(stretch, &key[start..])?)))?;
            from = start + length;
            if period.is_some() {
                found = Match { period, dated: start..from };
            }
        }
        Some(found)
    }

    /// The key for `period` that has the same text for each star as `like`, which a pattern without a star can leave out.
    pub(super) fn key_in(&self, period: Period, like: Option<&str>) -> Option<String> {
        let mut dated = Vec::new();
        for piece in self.stretches.iter().find(|stretch| is_dated(stretch))? {
            match *piece {
                Piece::Byte(byte) => dated.push(byte),
                Piece::Date { field, digits } => {
                    let part = period.parts().get(field as usize)? % 10_i16.pow(digits as u32);
                    dated.extend(format!("{part:0digits$}").bytes());
                }
            }
        }
        let dated = String::from_utf8(dated).ok()?;
        let Some(like) = like else { return (!self.has_star()).then_some(dated) };
        let place = self.matches(like)?.dated;
        Some(format!("{}{dated}{}", like.get(..place.start)?, like.get(place.end..)?))
    }
}

fn push_text(stretch: &mut Stretch, text: &str) {
    stretch.extend(text.bytes().map(Piece::Byte));
}

fn push_date(stretch: &mut Stretch, whole: &str) -> Result<(), PatternError> {
    let before = fields_of(stretch).count();
    for word in words(whole) {
        match date_part(word).and_then(|part| Some((part.field()?, part.length()))) {
            Some((field, digits)) => stretch.push(Piece::Date { field, digits }),
            None if word.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '%' | '*' | '{')) => {
                return Err(PatternError::Part(whole.into()));
            }
            None => push_text(stretch, word),
        }
    }
    if fields_of(stretch).count() == before { Err(PatternError::Part(whole.into())) } else { Ok(()) }
}

fn fields_of(stretch: &[Piece]) -> impl Iterator<Item = Field> {
    stretch.iter().filter_map(|piece| if let Piece::Date { field, .. } = piece { Some(*field) } else { None })
}

fn is_dated(stretch: &[Piece]) -> bool {
    fields_of(stretch).next().is_some()
}

fn length_of(stretch: &[Piece]) -> usize {
    stretch.iter().map(|piece| if let Piece::Date { digits, .. } = piece { *digits } else { 1 }).sum()
}

/// `Some` if the text begins with the stretch, and inside it the stretch's date, if it has one.
fn read(stretch: &[Piece], mut text: &[u8]) -> Option<Option<Period>> {
    let mut parts = [None; 5];
    for piece in stretch {
        let (field, width) = match *piece {
            Piece::Date { field, digits } => (field, digits),
            Piece::Byte(byte) => {
                text = text.strip_prefix(&[byte])?;
                continue;
            }
        };
        let (digits, rest) = text.split_at_checked(width).filter(|(it, _)| it.iter().all(u8::is_ascii_digit))?;
        let written = digits.iter().fold(0, |number, digit| number * 10 + i16::from(digit - b'0'));
        let part = if (field, width) == (Field::Year, 2) { 2000 + written } else { written };
        // A field that stands twice, as in `{yyyyMM}:{yyyyMMdd}`, must say the same.
        if parts.get_mut(field as usize)?.replace(part).is_some_and(|earlier| earlier != part) {
            return None;
        }
        text = rest;
    }
    if is_dated(stretch) { Period::of(parts).map(Some) } else { Some(None) }
}
