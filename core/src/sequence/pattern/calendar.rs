//! Which of a dated pattern's keys are too old, and which will be wanted next.

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::date::Period;
use super::plan::Patterns;
use super::roots::Root;
use super::syntax::{KeyPattern, PatternError};
use crate::sequence::counter::Counter;
use crate::sequence::stored::SequenceSpec;
use crate::time::{UnixMs, parse_typed_duration_ms};

const DAY_MS: i64 = 86_400_000;
const DEFAULT_RETENTION_MS: i64 = 35 * DAY_MS;
/// Less would close a key under a caller whose clock is a little behind.
const LEAST_RETENTION_MS: i64 = 60_000;
const MOST_RETENTION_MS: i64 = 36_525 * DAY_MS;
/// Keys with nothing but a date are opened this far ahead, so that pods do not need the operator for them.
const AHEAD_MS: i64 = 30 * DAY_MS;
const MOST_KEYS_AHEAD: usize = 120;
/// For each text of a star, there can be thousands.
const PERIODS_AHEAD_FOR_A_STAR: usize = 2;

/// The settings of a pattern that has a date.
struct Calendar {
    zone: TimeZone,
    retention_ms: i64,
}

impl SequenceSpec {
    /// Checks the fields that only a pattern has.
    pub(crate) fn check_pattern(&self) -> Result<(), PatternError> {
        let pattern = self.key_pattern.as_deref().map(KeyPattern::parse).transpose()?;
        match pattern {
            Some(_) if self.key.is_some() => Err(PatternError::WithKey),
            Some(pattern) if pattern.has_date() => self.calendar().map(drop),
            _ if self.retention.is_some() => Err(PatternError::IdleRetention),
            _ => Ok(()),
        }
    }

    fn calendar(&self) -> Result<Calendar, PatternError> {
        let name = self.zone.as_deref().unwrap_or("UTC").trim();
        let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
        let given = self.retention.as_deref().map(parse_typed_duration_ms).transpose();
        let retention_ms = given.map_err(|error| PatternError::Retention(error.to_string()))?;
        if retention_ms.is_some_and(|ms| !(LEAST_RETENTION_MS..=MOST_RETENTION_MS).contains(&ms)) {
            return Err(PatternError::Retention("it must be from a minute to 100 years".into()));
        }
        Ok(Calendar {
            zone: zone.ok_or_else(|| PatternError::Zone(name.into()))?,
            retention_ms: retention_ms.unwrap_or(DEFAULT_RETENTION_MS),
        })
    }
}

impl Root {
    pub(super) fn oldest_open_period(&self, now: UnixMs) -> Option<Period> {
        self.period_at(|calendar| now - calendar.retention_ms)
    }

    fn period_at(&self, time: impl FnOnce(&Calendar) -> UnixMs) -> Option<Period> {
        let calendar = self.counter.spec.terms.calendar().ok()?;
        Period::at(time(&calendar), &calendar.zone, self.pattern.finest?)
    }
}

impl Patterns {
    /// The keys of coming periods that should be asked for now, in view of this counter.
    pub fn keys_ahead(&self, counter: &Counter, now: UnixMs) -> Vec<String> {
        let text = counter.spec.terms.key_pattern.as_deref().unwrap_or_default().trim();
        let Some(root) = self.roots.get(text).filter(|root| root.is_serving()) else { return Vec::new() };
        let Some((current, finest)) = root.period_at(|_| now).zip(root.pattern.finest) else { return Vec::new() };
        let periods = std::iter::successors(Some(current), |period| period.next(finest));
        let key = counter.spec.key.as_str();
        let keys: Vec<_> = if counter.uid == root.counter.uid {
            let last = root.period_at(|_| now + AHEAD_MS).max(current.next(finest));
            let periods = periods.take_while(|period| Some(*period) <= last).take(MOST_KEYS_AHEAD);
            periods.filter_map(|period| root.pattern.key_in(period, None)).collect()
        } else {
            let is_current = root.pattern.matches(key).is_some_and(|found| found.period == Some(current));
            let is_in_use = root.pattern.has_star() && is_current && counter.count().is_some_and(|count| count.used);
            let periods = periods.skip(1).take(if is_in_use { PERIODS_AHEAD_FOR_A_STAR } else { 0 });
            periods.filter_map(|period| root.pattern.key_in(period, Some(key))).collect()
        };
        let is_new = |key: &String| !self.has_opened(key) && !self.is_wanted(key) && !self.is_closed(key);
        let can_open = !keys.is_empty() && self.hindrance(text).is_none();
        keys.into_iter().filter(|key| can_open && is_new(key)).collect()
    }
}
