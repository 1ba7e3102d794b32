//! Dated serials, such as `SO20261225000042`: the periods of a format that has a date.
//!
//! The date's finest field is the period, and every coarser field must be present, so no two periods print alike.
//! A period is numbered by its local date, as in 20261225, or by its ISO year and week, as in 202653. An hour that
//! daylight saving repeats is therefore one period, and its count runs on.

use jiff::civil::{DateTime, ISOWeekDate, Weekday};
use jiff::{Span, Timestamp, tz::TimeZone};

use super::label::Label;
use super::template::{self, Field, Part, Template};
use crate::time::UnixMs;

const MAX_TEXT_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SerialError {
    #[error("the pattern {pattern:?} has the unsupported part {part:?}; use yyyy, yy, MM, dd, HH, mm and - _ . / :")]
    Part { pattern: String, part: String },
    #[error("the pattern {pattern:?} cannot tell periods apart, because it has no {missing}; add it")]
    Ambiguous { pattern: String, missing: &'static str },
    #[error("the time zone {0:?} is unknown; use an IANA name such as Asia/Shanghai or UTC")]
    Zone(String),
    #[error("digits is {digits}, but this pattern leaves room for 1 to {most}")]
    Digits { digits: i32, most: u32 },
    #[error("the {0} may have at most {MAX_TEXT_BYTES} bytes, and no spaces or control characters")]
    Text(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serial {
    pub(super) template: Template,
    pub(super) zone: TimeZone,
    /// How many of a value's last digits are its count.
    digits: u32,
    /// The length of a period.
    unit: Field,
}

impl Serial {
    pub fn new(prefix: &str, pattern: &str, zone: &str, digits: i32) -> Result<Self, SerialError> {
        let (prefix, pattern) = (prefix.trim(), pattern.trim());
        if prefix.len() > MAX_TEXT_BYTES || prefix.chars().any(|c| c.is_whitespace() || c.is_control()) {
            return Err(SerialError::Text("prefix"));
        }
        if pattern.len() > MAX_TEXT_BYTES {
            return Err(SerialError::Text("pattern"));
        }
        let mut template = Template { before: prefix.chars().map(Part::Text).collect(), ..Template::default() };
        for word in template::words(pattern) {
            let unsupported = || SerialError::Part { pattern: pattern.into(), part: word.into() };
            template.before.push(template::date_part(word).ok_or_else(unsupported)?);
        }
        let lacks = |field: Field| SerialError::Ambiguous { pattern: pattern.into(), missing: field.name() };
        let unit = template.period().ok_or_else(|| lacks(Field::Year))?;
        if let Some(missing) = template.missing_field() {
            return Err(lacks(missing));
        }
        let most = template.most_digits();
        let width = u32::try_from(digits).ok().filter(|width| (1..=most).contains(width));
        template.width = Some(width.ok_or(SerialError::Digits { digits, most })?);
        Self::of(template, unit, zone)
    }

    /// `unit` is the template's period.
    pub(super) fn of(template: Template, unit: Field, zone: &str) -> Result<Self, SerialError> {
        // The bundled database, so that the operator and every sidecar know the same zones.
        let zone = jiff::tz::TimeZoneDatabase::bundled()
            .get(zone.trim())
            .ok()
            .filter(|zone| !zone.is_unknown())
            .ok_or_else(|| SerialError::Zone(zone.trim().into()))?;
        Ok(Self { digits: template.width.unwrap_or(template.most_digits()), template, zone, unit })
    }

    /// One more than the highest count of a period.
    pub fn capacity(&self) -> i64 {
        10_i64.pow(self.digits)
    }

    /// A count that was last moved in `period` under fewer digits, at this width. Any other count is returned as it is.
    pub fn widened(&self, next: i64, period: i64) -> i64 {
        let last = next.saturating_sub(1);
        let narrower = (1..self.digits).map(|digits| 10_i64.pow(digits)).find(|capacity| last / capacity == period);
        narrower.map_or(next, |capacity| period * self.capacity() + last % capacity + 1)
    }

    pub fn period_at(&self, time: UnixMs) -> Option<i64> {
        let local = self.zone.to_datetime(Timestamp::from_millisecond(time.0).ok()?);
        Some(self.number(|field| self.field_of(local, field)))
    }

    /// The label of `period`, unless the number is not a date that the pattern can print unmistakably.
    pub fn label(&self, period: i64) -> Option<Label> {
        let start = self.start_of(period)?;
        let has_short_year = self.template.parts().any(|part| part == Part::ShortYear);
        if has_short_year && !(2000..2100).contains(&self.field_of(start, Field::Year)) {
            return None;
        }
        Some(Label::new(&self.template, Some(period), |field| self.field_of(start, field)))
    }

    /// When the zone's clocks next pass the end of `period`.
    pub fn end_of(&self, period: i64, now: UnixMs) -> Option<UnixMs> {
        let one = Span::new();
        let length = match self.unit {
            Field::Year => one.years(1),
            Field::Month => one.months(1),
            Field::Week => one.weeks(1),
            Field::Day => one.days(1),
            Field::Hour => one.hours(1),
            Field::Minute => one.minutes(1),
        };
        let end = self.zone.to_ambiguous_timestamp(self.start_of(period)?.checked_add(length).ok()?);
        let first = end.compatible().ok()?.as_millisecond();
        Some(UnixMs(if first > now.0 { first } else { end.later().ok()?.as_millisecond() }))
    }

    /// The value that is printed as `text`.
    pub(super) fn read(&self, text: &str) -> Option<i64> {
        // The parts before the count have their places from the front, and the others from the back.
        let Template { before, after, .. } = &self.template;
        let after_begins = text.len().checked_sub(after.iter().map(|part| part.length()).sum())?;
        let mut date = [0; Field::Week as usize + 1];
        for (parts, mut place) in [(before, 0), (after, after_begins)] {
            for &part in parts {
                let printed = text.get(place..place + part.length())?;
                place += part.length();
                if let Some(field) = part.field() {
                    let century = if part == Part::ShortYear { 2000 } else { 0 };
                    date[field as usize] = century + printed.parse::<i64>().ok()?;
                }
            }
        }
        // The label then checks all else, such as the text and a field that is there twice.
        let period = self.number(|field| date[field as usize]);
        let count = self.label(period)?.read_count(text)?;
        Some(period * self.capacity() + count)
    }

    fn number(&self, date: impl Fn(Field) -> i64) -> i64 {
        self.unit.with_coarser().iter().fold(0, |number, &field| number * 100 + date(field))
    }

    fn field_of(&self, time: DateTime, field: Field) -> i64 {
        match field {
            // Around New Year, a week's year is not that of all its days.
            Field::Year if self.unit == Field::Week => time.iso_week_date().year().into(),
            Field::Year => time.year().into(),
            Field::Month => time.month().into(),
            Field::Week => time.iso_week_date().week().into(),
            Field::Day => time.day().into(),
            Field::Hour => time.hour().into(),
            Field::Minute => time.minute().into(),
        }
    }

    fn start_of(&self, mut period: i64) -> Option<DateTime> {
        let mut below_year = [1, 1, 0, 0];
        for field in below_year[..self.unit.with_coarser().len() - 1].iter_mut().rev() {
            *field = (period % 100) as i8;
            period /= 100;
        }
        let year = i16::try_from(period).ok().filter(|year| *year >= 1970)?;
        if self.unit == Field::Week {
            return Some(ISOWeekDate::new(year, below_year[0], Weekday::Monday).ok()?.date().into());
        }
        let [month, day, hour, minute] = below_year;
        DateTime::new(year, month, day, hour, minute, 0, 0).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn at(time: &str) -> UnixMs {
        UnixMs(time.parse::<Timestamp>().unwrap().as_millisecond())
    }

    fn refusal(pattern: &str) -> String {
        Serial::new("", pattern, "UTC", 6).unwrap_err().to_string()
    }

    #[test]
    fn the_date_is_that_of_the_named_zone() {
        let serial = Serial::new("SO", "yyyy-MM-dd-", "Asia/Shanghai", 6).unwrap();
        let now = at("2026-12-24T16:00:00Z");
        assert_eq!(serial.period_at(now), Some(20261225));
        assert_eq!(serial.period_at(UnixMs(now.0 - 1)), Some(20261224));
        assert_eq!(serial.label(20261225).unwrap().text, "SO2026-12-25-");
        assert_eq!(serial.end_of(20261225, now), Some(at("2026-12-25T16:00:00Z")));
    }

    #[test]
    fn other_spellings_of_a_pattern_or_zone_mean_the_same() {
        let clean = Serial::new("SO", "yyyyMMdd", "Asia/Shanghai", 6).unwrap();
        for pattern in ["YYYYMMDD", "%Y%m%d", " yyyyMMdd\r\n"] {
            assert_eq!(Serial::new("SO ", pattern, " asia/shanghai", 6).unwrap(), clean);
        }
    }

    #[test]
    fn a_pattern_that_cannot_tell_periods_apart_is_refused() {
        assert!(refusal("MMdd").contains("no year"));
        assert!(refusal("").contains("no year"));
        assert!(refusal("yyyymmdd").contains("no month"));
        assert!(refusal("yyyyMMddhh").contains("\"hh\""));
        assert!(refusal("yyyyMd").contains("\"M\""));
    }

    #[test]
    fn a_bad_zone_width_or_prefix_is_named() {
        assert_eq!(Serial::new("", "yyyy", "Mars/Olympus", 6), Err(SerialError::Zone("Mars/Olympus".into())));
        assert_eq!(Serial::new("", "yyyyMMdd", "UTC", 11), Err(SerialError::Digits { digits: 11, most: 10 }));
        assert_eq!(Serial::new("S\nO", "yyyy", "UTC", 6), Err(SerialError::Text("prefix")));
    }

    #[test]
    fn a_two_digit_year_ends_with_its_century() {
        let serial = Serial::new("", "yyMM", "UTC", 4).unwrap();
        assert_eq!(serial.label(209912).unwrap().text, "9912");
        assert_eq!(serial.label(210001), None);
    }

    #[test]
    fn an_hour_that_daylight_saving_repeats_is_one_period() {
        let serial = Serial::new("", "yyyyMMddHH", "America/New_York", 4).unwrap();
        let (first, second) = (at("2026-11-01T05:30:00Z"), at("2026-11-01T06:30:00Z"));
        assert_eq!([serial.period_at(first), serial.period_at(second)], [Some(2026110101); 2]);
        assert_eq!(serial.end_of(2026110101, first), Some(at("2026-11-01T07:00:00Z")));
    }

    #[test]
    fn a_day_whose_midnight_is_skipped_begins_at_the_change() {
        let serial = Serial::new("", "yyyyMMdd", "America/Havana", 4).unwrap();
        assert_eq!(serial.end_of(20260307, at("2026-03-07T20:00:00Z")), Some(at("2026-03-08T05:00:00Z")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_pattern_is_read_or_refused(pattern in "[yYMdDHm%/é -]{0,12}|\\PC{0,12}", period: i64) {
            if let Ok(serial) = Serial::new("", &pattern, "UTC", 4) {
                prop_assert!(serial.label(serial.period_at(at("2026-12-25T00:00:00Z")).unwrap()).is_some());
                prop_assert!(serial.label(period).is_some() || serial.end_of(period, UnixMs(0)).is_none()
                    || serial.template.before.contains(&Part::ShortYear));
            }
        }

        #[test]
        fn a_period_ends_in_the_future_and_a_later_one_follows(
            pattern in prop::sample::select(vec!["yyyy", "yyyyMM", "yyyyMMdd", "yyyyMMddHH", "yyyyMMddHHmm"]),
            // Around the two changes of daylight saving in New York.
            change in prop::sample::select(vec!["2026-03-08T07:00:00Z", "2026-11-01T06:00:00Z"]),
            shift_ms in -7_200_000_i64..7_200_000,
        ) {
            let serial = Serial::new("", pattern, "America/New_York", 4).unwrap();
            let now = UnixMs(at(change).0 + shift_ms);
            let period = serial.period_at(now).unwrap();
            let end = serial.end_of(period, now).unwrap();
            prop_assert!(end > now);
            prop_assert!(serial.period_at(end).unwrap() > period);
        }
    }
}
