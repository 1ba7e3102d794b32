//! What to take from a count: the decision between the read and the compare-and-swap.

use std::sync::Arc;

use super::label::Label;
use super::serial::Serial;
use super::store::Store;
use super::template::Template;
use crate::block::Segment;
use crate::time::UnixMs;

/// A sequence's checked settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// The lowest value; for a dated serial, the lowest count of each period. At least 1.
    pub start: i64,
    /// The highest value, at most [`Rules::MAX_VALUE`].
    pub max: i64,
    /// Values leave this remainder when divided by `stride`.
    pub offset: i64,
    pub stride: i64,
    pub step: i64,
    pub max_step: i64,
    pub strict: bool,
    /// How values are printed, if that has a date.
    pub serial: Option<Serial>,
    /// How values are printed, if that has no date and is more than their number.
    pub undated: Option<Template>,
    pub store: Store,
    /// In values, if the spec gives it.
    pub headroom: Option<i64>,
}

/// Values that are the caller's once the count has moved to `next`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub next: i64,
    pub segment: Segment,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    #[error("too few values are left below its maximum, {0}")]
    Max(i64),
    #[error("too few of the {digits}-digit counts are left for {label}")]
    Period { label: String, digits: u32, lasts_ms: i64 },
    #[error("its pattern cannot print the current date")]
    Calendar,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            start: 1,
            max: Self::MAX_VALUE,
            offset: 0,
            stride: 1,
            step: 1000,
            max_step: 10_000_000,
            strict: false,
            serial: None,
            undated: None,
            store: Store::default(),
            headroom: None,
        }
    }
}

impl Rules {
    /// Far enough below `i64::MAX` that a stride past the last value still fits.
    pub const MAX_VALUE: i64 = 9_000_000_000_000_000_000;
    pub const MAX_STRIDE: i64 = 1_000_000;
    pub const MAX_STEP: i64 = 1_000_000_000;

    /// The step after demand has doubled it so often.
    pub fn grown_step(&self, doublings: u32) -> i64 {
        self.step.saturating_mul(1 << doublings.min(40)).min(self.max_step)
    }

    /// Whether a value's text is its number, as the store has it.
    pub fn prints_values(&self, now: UnixMs) -> bool {
        self.has_label_that(now, Label::prints_values)
    }

    /// Whether every value's text is an integer, though perhaps another than the store has.
    pub fn prints_integers(&self, now: UnixMs) -> bool {
        self.has_label_that(now, Label::prints_integers)
    }

    /// Whether those integers lie as far apart as their counts.
    pub fn prints_runs(&self, now: UnixMs) -> bool {
        self.has_label_that(now, Label::prints_runs)
    }

    /// True as well of a sequence with no format.
    fn has_label_that(&self, now: UnixMs, test: fn(&Label) -> bool) -> bool {
        match &self.serial {
            Some(serial) => serial.period_at(now).and_then(|period| serial.label(period)).is_some_and(|l| test(&l)),
            None => self.undated_label().is_none_or(|label| test(&label)),
        }
    }

    fn undated_label(&self) -> Option<Label> {
        self.undated.as_ref().map(Label::undated)
    }

    pub(super) fn template(&self) -> Option<&Template> {
        self.serial.as_ref().map(|serial| &serial.template).or(self.undated.as_ref())
    }

    pub fn is_scrambled(&self) -> bool {
        self.template().is_some_and(|template| template.scramble.is_some())
    }

    /// The value that is printed as `text`, in the form that a floor has. `None` if none is printed so.
    pub fn read(&self, text: &str) -> Option<i64> {
        match &self.serial {
            Some(serial) => serial.read(text),
            None => Label::undated(self.template().unwrap_or(&Template::default())).read_count(text),
        }
    }

    /// The lowest floor above `value`. After a period's last count, that is the next period's first.
    pub fn floor_above(&self, value: i64) -> Option<i64> {
        let above = value.checked_add(1).filter(|above| *above <= Self::MAX_VALUE)?;
        match &self.serial {
            Some(serial) if above % serial.capacity() == 0 => {
                let end = serial.end_of(value / serial.capacity(), UnixMs(0))?;
                Some(serial.period_at(end)? * serial.capacity() + 1)
            }
            _ => Some(above),
        }
    }

    /// What is left of a count that stands at `next`. `now` is the API server's time.
    pub fn room(&self, next: i64, now: UnixMs) -> Result<Room, Exhausted> {
        let mut next = next.max(0);
        let (mut base, mut last) = (0, self.max);
        let mut period = self.undated_label().map(|label| Period { label: Arc::new(label), lasts_ms: i64::MAX });
        if let Some(serial) = &self.serial {
            let current = serial.period_at(now).ok_or(Exhausted::Calendar)?;
            next = serial.widened(next, current);
            // A count already in a later period stays there: periods only advance.
            let number = current.max((next - 1) / serial.capacity());
            let (label, end) = serial.label(number).zip(serial.end_of(number, now)).ok_or(Exhausted::Calendar)?;
            base = number * serial.capacity();
            last = last.min(serial.capacity() - 1);
            period = Some(Period { label: Arc::new(label), lasts_ms: end - now });
        }
        let from = (next - base).max(self.start).min(last + 1);
        let first = from + (self.offset - from).rem_euclid(self.stride);
        let left = (last - first).div_euclid(self.stride) + 1;
        Ok(Room { from: base + from, first: base + first, left, end: base + last + 1, stride: self.stride, period })
    }
}

/// The values that are left, up to the maximum or the end of the period.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    /// The count, moved up to the start and the current period.
    pub from: i64,
    pub first: i64,
    pub left: i64,
    /// The number after the last.
    pub end: i64,
    pub stride: i64,
    pub period: Option<Period>,
}

/// The time for which values have one label. A format with no date has one period, which never ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    pub label: Arc<Label>,
    /// How long the label's date stays true.
    pub lasts_ms: i64,
}

impl Room {
    /// The first `count` values, which must be from 1 to all that are left.
    pub fn claim(&self, count: i64) -> Claim {
        // Whole strides, so that the amount is the same wherever a shared count happens to stand.
        let next = (self.from + count * self.stride).min(self.end);
        Claim { next, segment: Segment { first: self.first, count, stride: self.stride } }
    }

    pub fn label(&self) -> Option<&Arc<Label>> {
        self.period.as_ref().map(|period| &period.label)
    }

    /// What to tell a caller who wants more than is left.
    pub fn exhausted(&self) -> Exhausted {
        match &self.period {
            Some(Period { label, lasts_ms }) if label.period.is_some() => {
                Exhausted::Period { label: label.outline(), digits: label.digits, lasts_ms: *lasts_ms }
            }
            _ => Exhausted::Max(self.end - 1),
        }
    }

    /// The first value, as a caller would see it.
    pub fn describe_first(&self) -> Result<String, Exhausted> {
        match &self.period {
            _ if self.left < 1 => Err(self.exhausted()),
            None => Ok(self.first.to_string()),
            Some(Period { label, .. }) => Ok(label.print(self.first)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MIDNIGHT: UnixMs = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z

    fn dated(digits: i32) -> Rules {
        Rules { serial: Some(Serial::new("SO", "yyyyMMdd", "UTC", digits).unwrap()), ..Rules::default() }
    }

    fn first(rules: &Rules, next: i64, now: UnixMs) -> Result<String, Exhausted> {
        rules.room(next, now)?.describe_first()
    }

    #[test]
    fn offset_and_stride_interleave_two_counts() {
        let segment =
            |offset| Rules { offset, stride: 3, ..Rules::default() }.room(0, MIDNIGHT).unwrap().claim(3).segment;
        assert_eq!([segment(1), segment(2)], [1, 2].map(|first| Segment { first, count: 3, stride: 3 }));
    }

    #[test]
    fn lowering_start_does_not_lower_the_count() {
        assert_eq!(first(&Rules { start: 5, ..Rules::default() }, 900, MIDNIGHT).unwrap(), "900");
    }

    #[test]
    fn the_count_restarts_with_the_date_and_never_returns_to_an_earlier_one() {
        let (rules, before) = (dated(6), UnixMs(MIDNIGHT.0 - 1));
        assert_eq!(first(&rules, 20261224000042, before).unwrap(), "SO20261224000042");
        let today = rules.room(20261224000042, MIDNIGHT).unwrap();
        assert_eq!((today.first, today.period.as_ref().unwrap().lasts_ms), (20261225000001, 86_400_000));
        assert_eq!(first(&rules, today.claim(10).next, before).unwrap(), "SO20261225000011");
    }

    #[test]
    fn a_full_period_is_an_error_until_the_next() {
        let rules = dated(2);
        let last = rules.room(2026122595, MIDNIGHT).unwrap();
        assert_eq!((last.first, last.left), (2026122595, 5));
        assert!(matches!(first(&rules, last.claim(5).next, MIDNIGHT), Err(Exhausted::Period { .. })));
        assert_eq!(first(&rules, last.claim(5).next, MIDNIGHT + 86_400_000).unwrap(), "SO2026122601");
    }

    #[test]
    fn more_digits_continue_todays_count_and_no_other() {
        assert_eq!(first(&dated(4), 2026122543, MIDNIGHT).unwrap(), "SO202612250043");
        assert_eq!(first(&dated(4), 2026122600, MIDNIGHT).unwrap(), "SO202612250100");
        assert_eq!(first(&dated(4), 2026122443, MIDNIGHT).unwrap(), "SO202612250001");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_claim_lies_between_the_old_count_and_the_new(
            next in prop_oneof![0_i64..2000, 20261224998..20261226002_i64, Rules::MAX_VALUE - 50..=i64::MAX],
            stride in prop_oneof![1_i64..9, Just(Rules::MAX_STRIDE)],
            offset in 0_i64..9,
            count in prop_oneof![1_i64..2000, Just(Rules::MAX_STEP)],
            is_dated: bool,
        ) {
            let rules = if is_dated { dated(3) } else { Rules::default() };
            let rules = Rules { stride, offset: offset % stride, ..rules };
            if let Some(room) = rules.room(next, MIDNIGHT).ok().filter(|room| room.left > 0) {
                let Claim { next: new, segment } = room.claim(count.min(room.left));
                let (first, last) = (segment.first, segment.end() - stride);
                prop_assert!(next <= first && first <= last && last < new && last <= Rules::MAX_VALUE);
                prop_assert_eq!(room.label().map_or(first, |label| label.count_of(first)) % stride, rules.offset);
                prop_assert!(!is_dated || first / 1000 == last / 1000);
            }
        }
    }
}
