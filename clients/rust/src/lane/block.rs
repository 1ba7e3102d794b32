//! Values that the sidecar has issued, and for how long they may be handed out.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value as Json;

use crate::clock;
use crate::error::{Error, Result};
use crate::value::{Scheme, Shape, Value, parse_number};

const MAX_DIGITS: u64 = 255;
/// Nothing is held for longer, whatever a reply says.
const LONGEST_LIFE: Duration = Duration::from_secs(10);
const LEAST_TO_FETCH_AHEAD: u64 = 64;

/// The moment just before a request was sent.
#[derive(Clone, Copy)]
pub struct Sent {
    pub at: Instant,
    pub wall: SystemTime,
}

impl Sent {
    pub fn now() -> Self {
        Self { at: clock::now(), wall: clock::wall() }
    }
}

pub struct Block {
    values: Values,
    size: u64,
    left: u64,
    prefix: String,
    digits: usize,
    ends: Instant,
    /// Only for dated serials: the monotonic clock stands still while a machine sleeps.
    ends_by_wall: Option<SystemTime>,
    /// False if no value of this scheme may be held.
    pub is_holdable: bool,
    pub has_asked_ahead: bool,
}

enum Values {
    Runs(VecDeque<Run>),
    Listed(VecDeque<String>),
}

struct Run {
    next: i64,
    left: u64,
    stride: i64,
}

impl Run {
    fn read(json: &Json) -> Option<Self> {
        let next = parse_number(json["first"].as_str()?)?;
        let count = json["count"].as_i64().filter(|&count| count > 0)?;
        let stride = json["stride"].as_i64().filter(|&stride| stride > 0)?;
        let last = stride.checked_mul(count - 1).and_then(|span| span.checked_add(next));
        last.map(|_| Self { next, left: count.unsigned_abs(), stride })
    }
}

impl Block {
    /// `None` unless it is a block of this scheme with at least one value.
    pub fn read(json: &Json, scheme: &Scheme, sent: Sent) -> Option<Self> {
        let (values, size) = if let Some(runs) = json["runs"].as_array() {
            let runs: VecDeque<_> = runs.iter().map(Run::read).collect::<Option<_>>()?;
            let size = runs.iter().try_fold(0, |size: u64, run| size.checked_add(run.left))?;
            (Values::Runs(runs), size)
        } else {
            let texts = json["values"].as_array()?.iter().map(|value| value.as_str().filter(|text| !text.is_empty()));
            let listed: VecDeque<_> = texts.map(|text| text.map(str::to_owned)).collect::<Option<_>>()?;
            let size = listed.len() as u64;
            (Values::Listed(listed), size)
        };
        let life = Duration::from_millis(json["validMs"].as_u64()?).min(LONGEST_LIFE);
        let is_dated = optional(&json["dated"], Json::as_bool)?;
        let block = Self {
            values,
            size,
            left: size,
            prefix: optional(&json["prefix"], Json::as_str)?.to_owned(),
            digits: optional(&json["digits"], |json| json.as_u64().filter(|&digits| digits <= MAX_DIGITS))? as usize,
            ends: sent.at.checked_add(life)?,
            ends_by_wall: if is_dated { Some(sent.wall.checked_add(life)?) } else { None },
            is_holdable: !life.is_zero(),
            has_asked_ahead: false,
        };
        let fits_scheme = !matches!(scheme, Scheme::Snowflake) || block.holds_only_numbers();
        (size > 0 && fits_scheme).then_some(block)
    }

    fn holds_only_numbers(&self) -> bool {
        self.prefix.is_empty()
            && match &self.values {
                Values::Runs(_) => true,
                Values::Listed(texts) => texts.iter().all(|text| parse_number(text).is_some()),
            }
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    #[inline]
    pub fn is_live(&self, now: Instant) -> bool {
        now < self.ends && self.ends_by_wall.is_none_or(|ends| clock::wall() < ends)
    }

    #[inline]
    pub fn is_running_low(&self) -> bool {
        self.left <= self.size / 2 && self.size >= LEAST_TO_FETCH_AHEAD
    }

    /// The next value, or `None` if none is left. A refusal uses up nothing.
    #[inline]
    pub fn take(&mut self, shape: Shape) -> Option<Result<Value>> {
        if shape == Shape::Number && !self.prefix.is_empty() {
            return Some(Err(Error::not_a_number()));
        }
        let (prefix, digits) = (&self.prefix, self.digits);
        let value = match &mut self.values {
            Values::Runs(runs) => {
                let run = runs.front_mut()?;
                let number = run.next;
                if shape == Shape::Number && digits > 0 && number.to_string().len() < digits {
                    return Some(Err(Error::not_a_number()));
                }
                // It can wrap only past the run's last value.
                run.next = number.wrapping_add(run.stride);
                run.left -= 1;
                if run.left == 0 {
                    runs.pop_front();
                }
                match shape {
                    Shape::Number => Value::Number(number),
                    Shape::Text => Value::Text(format!("{prefix}{number:0digits$}")),
                }
            }
            Values::Listed(texts) => {
                if shape == Shape::Number && parse_number(texts.front()?).is_none() {
                    return Some(Err(Error::not_a_number()));
                }
                Value::Text(format!("{prefix}{:0>digits$}", texts.pop_front()?))
            }
        };
        self.left -= 1;
        Some(Ok(value))
    }
}

/// The default if the field is missing, and `None` if it is there and wrong.
fn optional<'a, T: Default>(json: &'a Json, read: impl FnOnce(&'a Json) -> Option<T>) -> Option<T> {
    if json.is_null() { Some(T::default()) } else { read(json) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(json: &Json) -> Option<Block> {
        Block::read(json, &Scheme::Uuid7, Sent::now())
    }

    #[test]
    fn runs_give_exactly_their_numbers_or_are_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..3_000 {
            let mut any = || random.choice([-1, 0, 1, 2, 7, 4096, i64::MAX / 2, i64::MAX - 1, i64::MAX]).unwrap();
            let runs = [(any(), any().min(5), any()), (any(), any().min(5), any())];
            let json = runs.map(|run| json!({"first": run.0.to_string(), "count": run.1, "stride": run.2}));
            let spread = |&(first, count, stride): &(i64, i64, i64)| {
                (0..count).map(move |index| i128::from(first) + i128::from(index) * i128::from(stride))
            };
            let numbers: Vec<_> = runs.iter().flat_map(spread).collect();
            let is_sound = runs.iter().all(|&(first, count, stride)| first >= 0 && count > 0 && stride > 0)
                && numbers.iter().all(|&number| number <= i64::MAX.into());

            let block = read(&json!({"validMs": 100, "prefix": "SO", "digits": 3, "runs": json, "unknown": 1}));
            assert_eq!(block.is_some(), is_sound, "{runs:?}");
            let Some(mut block) = block else { continue };
            accepted += 1;
            let taken: Vec<_> = std::iter::from_fn(|| block.take(Shape::Text)).map(Result::unwrap).collect();
            assert_eq!(taken, numbers.iter().map(|number| Value::Text(format!("SO{number:03}"))).collect::<Vec<_>>());
        }
        assert!(accepted > 100);
    }

    #[test]
    fn a_block_without_values_or_with_a_wrong_field_is_refused() {
        for json in [
            json!({"validMs": 1, "runs": []}),
            json!({"validMs": 1, "values": [""]}),
            json!({"values": ["1"]}),
            json!({"validMs": -1, "values": ["1"]}),
            json!({"validMs": 1, "values": ["1"], "digits": 100_000}),
            json!({"validMs": 1, "values": ["1"], "prefix": 7}),
            json!([1]),
        ] {
            assert!(read(&json).is_none(), "{json}");
        }
        assert!(Block::read(&json!({"validMs": 1, "values": ["OK"]}), &Scheme::Snowflake, Sent::now()).is_none());
    }

    #[test]
    fn a_listed_value_that_is_no_number_is_kept_for_a_caller_who_wants_text() {
        for text in ["-1", "004711", "42-SO"] {
            let mut block = read(&json!({"validMs": 1, "values": [text]})).unwrap();
            assert_eq!(block.take(Shape::Number).unwrap().unwrap_err().code(), "wrong-sequence-shape");
            assert_eq!(block.take(Shape::Text).unwrap().unwrap(), Value::Text(text.to_owned()));
        }
    }

    #[test]
    fn a_padded_value_of_a_run_is_no_number() {
        let json = json!({"validMs": 1, "prefix": "", "digits": 6, "runs": [{"first": "42", "count": 1, "stride": 1}]});
        let mut block = read(&json).unwrap();
        assert_eq!(block.take(Shape::Number).unwrap().unwrap_err().code(), "wrong-sequence-shape");
        assert_eq!(block.take(Shape::Text).unwrap().unwrap(), Value::Text("000042".to_owned()));
    }

    #[test]
    fn only_a_dated_block_ends_while_the_machine_sleeps() {
        let before_sleep = Sent { at: clock::now(), wall: clock::wall() - Duration::from_secs(3_600) };
        for dated in [true, false] {
            let json = json!({"validMs": 5_000, "dated": dated, "values": ["1"]});
            assert_eq!(Block::read(&json, &Scheme::Uuid7, before_sleep).unwrap().is_live(before_sleep.at), !dated);
        }
    }
}
