//! The date in a key. It is compared as local time, never as an instant, so no change of zone can reopen a closed key.

use jiff::civil::DateTime;
use jiff::{Span, Timestamp, tz::TimeZone};

use crate::sequence::template::Field;
use crate::time::UnixMs;

/// The start of the period that a key names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(DateTime);

impl Period {
    /// The one in which `time` lies, for a date whose finest field is `finest`.
    pub(super) fn at(time: UnixMs, zone: &TimeZone, finest: Field) -> Option<Self> {
        let parts = Self(zone.to_datetime(Timestamp::from_millisecond(time.0).ok()?)).parts();
        Self::of(std::array::from_fn(|place| (place <= finest as usize).then_some(parts[place])))
    }

    /// From year, month, day, hour and minute, if that is a date.
    pub(super) fn of([year, month, day, hour, minute]: [Option<i16>; 5]) -> Option<Self> {
        let small = |part: Option<i16>, first| i8::try_from(part.unwrap_or(first)).ok();
        DateTime::new(year?, small(month, 1)?, small(day, 1)?, small(hour, 0)?, small(minute, 0)?, 0, 0).ok().map(Self)
    }

    pub(super) fn parts(self) -> [i16; 5] {
        let time = self.0;
        [time.year(), time.month().into(), time.day().into(), time.hour().into(), time.minute().into()]
    }

    pub(super) fn next(self, finest: Field) -> Option<Self> {
        let one = Span::new();
        let lengths = [one.years(1), one.months(1), one.days(1), one.hours(1), one.minutes(1)];
        self.0.checked_add(lengths.get(finest as usize)?).ok().map(Self)
    }

    /// As it is stored: 202612250000.
    pub fn number(self) -> i64 {
        self.parts().iter().fold(0, |number, &part| number * 100 + i64::from(part))
    }
}
