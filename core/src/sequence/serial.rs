//! Dated serials, such as `SO20261225000042`.
//!
//! The pattern's finest field is the period, and every coarser field must be present, so no two periods print alike.
//! A period is numbered by its local date, as in 20261225. An hour that daylight saving repeats is therefore one
//! period, and its count runs on.

use std::fmt::Write;

use jiff::{Span, Timestamp, civil::DateTime, tz::TimeZone};

use crate::time::UnixMs;

/// A period's number and its count share one `i64`.
const MAX_DIGITS: u32 = 18;
const MAX_TEXT_BYTES: usize = 32;
const FIELD_NAMES: [&str; 5] = ["year (yyyy)", "month (MM)", "day (dd)", "hour (HH)", "minute (mm)"];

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    ShortYear,
    /// An index into [`FIELD_NAMES`].
    Field(usize),
    Separator(char),
}

/// What turns a number into a serial: the text before the count, and the count's width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub text: String,
    pub digits: u32,
}

impl Label {
    pub fn count_of(&self, value: i64) -> i64 {
        value % 10_i64.pow(self.digits)
    }

    /// Whether the serial is `value` in decimal, and nothing else.
    pub fn prints_number(&self, value: i64) -> bool {
        self.text == (value / 10_i64.pow(self.digits)).to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serial {
    prefix: String,
    parts: Vec<Part>,
    zone: TimeZone,
    digits: u32,
    /// How many of [`FIELD_NAMES`] make up a period's number.
    fields: usize,
}

impl Serial {
    pub fn new(prefix: &str, pattern: &str, zone: &str, digits: i32) -> Result<Self, SerialError> {
        let (prefix, pattern, zone) = (prefix.trim(), pattern.trim(), zone.trim());
        if prefix.len() > MAX_TEXT_BYTES || prefix.chars().any(|c| c.is_whitespace() || c.is_control()) {
            return Err(SerialError::Text("prefix"));
        }
        if pattern.len() > MAX_TEXT_BYTES {
            return Err(SerialError::Text("pattern"));
        }
        let parts = parse(pattern)?;
        let has = |field| parts.contains(&Part::Field(field)) || (field == 0 && parts.contains(&Part::ShortYear));
        let fields = (0..FIELD_NAMES.len()).rfind(|&field| has(field)).unwrap_or(0) + 1;
        if let Some(missing) = (0..fields).find(|&field| !has(field)) {
            return Err(SerialError::Ambiguous { pattern: pattern.into(), missing: FIELD_NAMES[missing] });
        }
        let most = MAX_DIGITS - 2 - 2 * fields as u32;
        let digits = u32::try_from(digits)
            .ok()
            .filter(|d| (1..=most).contains(d))
            .ok_or(SerialError::Digits { digits, most })?;
        // The bundled database, so that the operator and every sidecar know the same zones.
        let zone = jiff::tz::TimeZoneDatabase::bundled()
            .get(zone)
            .ok()
            .filter(|zone| !zone.is_unknown())
            .ok_or_else(|| SerialError::Zone(zone.into()))?;
        Ok(Self { prefix: prefix.into(), parts, zone, digits, fields })
    }

    /// One more than the highest count of a period.
    pub fn capacity(&self) -> i64 {
        10_i64.pow(self.digits)
    }

    /// Whether it prints as `earlier` does, with at least as many digits. Serials of two widths are never equal.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.digits >= earlier.digits && *earlier == Self { digits: earlier.digits, ..self.clone() }
    }

    /// A count that was last moved in `period` under fewer digits, at this width. Any other count is returned as it is.
    pub fn widened(&self, next: i64, period: i64) -> i64 {
        let last = next.saturating_sub(1);
        let narrower = (1..self.digits).map(|digits| 10_i64.pow(digits)).find(|capacity| last / capacity == period);
        narrower.map_or(next, |capacity| period * self.capacity() + last % capacity + 1)
    }

    pub fn period_at(&self, time: UnixMs) -> Option<i64> {
        let local = self.zone.to_datetime(Timestamp::from_millisecond(time.0).ok()?);
        let below_year = [local.month(), local.day(), local.hour(), local.minute()];
        Some(below_year[..self.fields - 1].iter().fold(local.year().into(), |n, &field| n * 100 + i64::from(field)))
    }

    /// The label of `period`, unless the number is not a date that the pattern can print unmistakably.
    pub fn label(&self, period: i64) -> Option<Label> {
        let start = self.start_of(period)?;
        let below_year = [start.month(), start.day(), start.hour(), start.minute()];
        let mut text = self.prefix.clone();
        for part in &self.parts {
            match *part {
                Part::ShortYear if !(2000..2100).contains(&start.year()) => return None,
                Part::ShortYear => write!(text, "{:02}", start.year() % 100),
                Part::Field(0) => write!(text, "{:04}", start.year()),
                Part::Field(field) => write!(text, "{:02}", below_year[field - 1]),
                Part::Separator(separator) => text.write_char(separator),
            }
            .ok()?;
        }
        Some(Label { text, digits: self.digits })
    }

    /// When the zone's clocks next pass the end of `period`.
    pub fn end_of(&self, period: i64, now: UnixMs) -> Option<UnixMs> {
        let one = Span::new();
        let length = [one.years(1), one.months(1), one.days(1), one.hours(1), one.minutes(1)][self.fields - 1];
        let end = self.zone.to_ambiguous_timestamp(self.start_of(period)?.checked_add(length).ok()?);
        let first = end.compatible().ok()?.as_millisecond();
        Some(UnixMs(if first > now.0 { first } else { end.later().ok()?.as_millisecond() }))
    }

    fn start_of(&self, mut period: i64) -> Option<DateTime> {
        let mut below_year = [1, 1, 0, 0];
        for field in below_year[..self.fields - 1].iter_mut().rev() {
            *field = (period % 100) as i8;
            period /= 100;
        }
        let [month, day, hour, minute] = below_year;
        let year = i16::try_from(period).ok().filter(|year| *year >= 1970)?;
        DateTime::new(year, month, day, hour, minute, 0, 0).ok()
    }
}

/// Reads the spellings of Java, JavaScript and strftime. `YYYY` and `DD` mean what their writers intend, the calendar
/// year and the day of the month, and not Java's week-based year and day of the year.
fn parse(pattern: &str) -> Result<Vec<Part>, SerialError> {
    let mut parts = Vec::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '%' => rest.chars().take(2).map(char::len_utf8).sum(),
            '-' | '_' | '.' | '/' | ':' => 1,
            _ => rest.len() - rest.trim_start_matches(first).len(),
        };
        let (part, after) = rest.split_at(length);
        parts.push(match part {
            "yy" | "YY" | "%y" => Part::ShortYear,
            "yyyy" | "YYYY" | "uuuu" | "%Y" => Part::Field(0),
            "MM" | "%m" => Part::Field(1),
            "dd" | "DD" | "%d" => Part::Field(2),
            "HH" | "%H" => Part::Field(3),
            "mm" | "%M" => Part::Field(4),
            "-" | "_" | "." | "/" | ":" => Part::Separator(first),
            _ => return Err(SerialError::Part { pattern: pattern.into(), part: part.into() }),
        });
        rest = after;
    }
    Ok(parts)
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
                    || serial.parts.contains(&Part::ShortYear));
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
