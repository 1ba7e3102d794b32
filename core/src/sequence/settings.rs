//! Checks a sequence's spec, and fills in its defaults.

use super::pattern::{KeyPattern, PatternError};
use super::rules::Rules;
use super::serial::{Serial, SerialError};
use super::store::Share;
use super::stored::{Mode, SequenceSpec, SerialSpec, StoreKind};
use super::table::TableError;
use super::template::{FormatError, Template};

/// The longest name of an object, so that every name can be a key.
pub const MAX_KEY_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSequence {
    #[error("a key must have 1 to {MAX_KEY_BYTES} bytes, and no spaces or control characters")]
    Key,
    #[error("the key snowflake is reserved, because INCR snowflake returns an ID; choose another")]
    ReservedKey,
    #[error("{field} is {value}, but must be from {least} to {most}")]
    Range { field: &'static str, value: i64, least: i64, most: i64 },
    #[error("stride is above 1, so offset must say which share is this sequence's: 1 for 1, 4, 7 or 2 for 2, 5, 8")]
    NoOffset,
    #[error(
        "offset has no effect without stride, so every cluster would count 1, 2, 3; set stride to the number of \
         shares, or use start for the first value"
    )]
    NoStride,
    #[error(
        "floor is {0}, but under a date a floor is a date's digits and a count, as in 20261225004300 for days of six digits; \
         `kubectl snowlease count` works it out"
    )]
    UndatedFloor(i64),
    #[error(
        "floor is {0}, which is more than the format's width holds; give the count alone, which \
         `kubectl snowlease count` works out"
    )]
    WideFloor(i64),
    #[error("floor is {0}, whose date is in the future; give one of the current period")]
    FutureFloor(i64),
    #[error("store.secret must be the name of the Secret that holds the url of {0:?}")]
    Secret(StoreKind),
    #[error("store.{0} does not apply to the store type {1:?}; remove it or set store.type")]
    Inapplicable(&'static str, StoreKind),
    #[error("store.insertRows needs a keyPattern; insert a single key's row yourself, so that a mistyped key shows")]
    InsertWithoutPattern,
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Serial(#[from] SerialError),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Pattern(#[from] PatternError),
}

pub fn check_key(key: &str) -> Result<(), InvalidSequence> {
    if key.is_empty() || key.len() > MAX_KEY_BYTES || key.chars().any(|c| c.is_whitespace() || c.is_control()) {
        return Err(InvalidSequence::Key);
    }
    if key.eq_ignore_ascii_case("snowflake") { Err(InvalidSequence::ReservedKey) } else { Ok(()) }
}

fn within(field: &'static str, value: i64, least: i64, most: i64) -> Result<i64, InvalidSequence> {
    if (least..=most).contains(&value) { Ok(value) } else { Err(InvalidSequence::Range { field, value, least, most }) }
}

impl SequenceSpec {
    pub fn store_kind(&self) -> StoreKind {
        self.store.as_ref().and_then(|store| store.kind).unwrap_or_default()
    }

    pub fn resolve(&self) -> Result<Rules, InvalidSequence> {
        self.check_pattern()?;
        let (serial, undated) = self.resolve_format()?;
        let by_width = undated.as_ref().and_then(|template| template.width).map(|width| 10_i64.pow(width));
        let capacity = serial.as_ref().map(Serial::capacity).or(by_width).unwrap_or(Rules::MAX_VALUE + 1);
        let max = within("max", self.max.unwrap_or(capacity - 1), 1, capacity - 1)?;
        let start = within("start", self.start.unwrap_or(1), 1, max)?;
        let stride = within("stride", self.stride.unwrap_or(1), 1, Rules::MAX_STRIDE)?;
        if stride > 1 && self.offset.is_none() {
            return Err(InvalidSequence::NoOffset);
        }
        let offset = within("offset", self.offset.unwrap_or(0), 0, stride)? % stride;

        // A segment that a pod takes with it is lost, so the defaults stay small beside all that there is.
        let share = |parts: i64| ((max + 1) / stride / parts).max(1);
        let first_step = share(10_000).min(1000).min(self.max_step.unwrap_or(i64::MAX));
        let step = within("step", self.step.unwrap_or(first_step), 1, Rules::MAX_STEP)?;
        let grown = (step * 10_000).min(share(1000)).clamp(step, Rules::MAX_STEP);
        let max_step = within("maxStep", self.max_step.unwrap_or(grown), step, Rules::MAX_STEP)?;

        if let Some(floor) = self.floor {
            within("floor", floor, 1, Rules::MAX_VALUE)?;
            if serial.as_ref().is_some_and(|serial| serial.label(floor / capacity).is_none()) {
                return Err(InvalidSequence::UndatedFloor(floor));
            }
            // Most likely a whole printed value, and it would use up the count for good.
            if serial.is_none() && floor > capacity {
                return Err(InvalidSequence::WideFloor(floor));
            }
        }

        let store = self.store.clone().unwrap_or_default();
        let headroom = store.headroom.map(|given| within("store.headroom", given, 1, Rules::MAX_STEP)).transpose()?;
        let store = self.resolve_store(Share { stride, offset })?;
        let strict = self.mode == Some(Mode::Strict);
        let rules = Rules { start, max, offset, stride, step, max_step, strict, serial, undated, store, headroom };
        self.check_scramble(&rules)?;
        Ok(rules)
    }

    /// The format, in the first place if it has a date and else in the second.
    fn resolve_format(&self) -> Result<(Option<Serial>, Option<Template>), InvalidSequence> {
        let serial = self.serial.as_ref().map(SerialSpec::resolve).transpose()?;
        let mut template = match (&serial, &self.format) {
            (Some(_), Some(_)) => return Err(FormatError::WithSerial.into()),
            (Some(serial), None) => serial.template.clone(),
            (None, Some(format)) => Template::parse(format)?,
            (None, None) => Template::default(),
        };
        if let Some(scramble) = &self.scramble {
            template = template.scrambled(&scramble.key)?;
        }
        let has_dated_keys =
            self.key_pattern.as_deref().is_some_and(|text| KeyPattern::parse(text).is_ok_and(|it| it.has_date()));
        let has_dated_format = self.format.is_some() && template.period().is_some();
        if self.zone.is_some() && !has_dated_format && !has_dated_keys {
            return Err(FormatError::IdleZone.into());
        }
        Ok(match (serial, template.period()) {
            (Some(mut serial), _) => {
                serial.template = template;
                (Some(serial), None)
            }
            (None, Some(unit)) => (Some(Serial::of(template, unit, self.zone.as_deref().unwrap_or("UTC"))?), None),
            // A bare {seq} is no format at all.
            (None, None) => (None, Some(template).filter(|template| *template != Template::default())),
        })
    }

    /// A stride and a joined store both leave some counts to others, who print them in their own way.
    fn check_scramble(&self, rules: &Rules) -> Result<(), FormatError> {
        if !rules.is_scrambled() {
            return Ok(());
        }
        if rules.stride > 1 {
            return Err(FormatError::ScrambleStride);
        }
        if self.joins() { Err(FormatError::ScrambleJoins) } else { Ok(()) }
    }
}

impl SerialSpec {
    fn resolve(&self) -> Result<Serial, SerialError> {
        Serial::new(
            self.prefix.as_deref().unwrap_or(""),
            self.pattern.as_deref().unwrap_or("yyyyMMdd"),
            self.zone.as_deref().unwrap_or("UTC"),
            self.digits.unwrap_or(6),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolve(spec: Value) -> Result<Rules, InvalidSequence> {
        serde_json::from_value::<SequenceSpec>(spec).unwrap().resolve()
    }

    #[test]
    fn no_field_is_required() {
        assert_eq!(resolve(json!({})).unwrap(), Rules::default());
    }

    #[test]
    fn a_serials_default_steps_are_small_beside_its_period() {
        let rules = resolve(json!({"serial": {}})).unwrap();
        assert_eq!((rules.step, rules.max_step), (100, 1000));
    }

    #[test]
    fn an_impossible_spec_is_refused_with_its_cause() {
        for (spec, cause) in [
            (json!({"stride": 3}), "offset must say"),
            (json!({"stride": 3, "offset": 4}), "offset is 4, but must be from 0 to 3"),
            (json!({"step": 100, "maxStep": 10}), "maxStep is 10"),
            (json!({"start": 1000, "serial": {"digits": 3}}), "start is 1000, but must be from 1 to 999"),
            (json!({"floor": 43, "serial": {}}), "a date's digits and a count"),
            (json!({"store": {"type": "Redis"}}), "store.secret must be"),
            (json!({"store": {"type": "Redis", "secret": "../token"}}), "store.secret must be"),
            (json!({"store": {"secret": "db"}}), "set store.type"),
            (json!({"store": {"trustRestarts": true}}), "store.trustRestarts does not apply"),
        ] {
            let error = resolve(spec).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
