//! A pattern's root: whether it may open keys, which it has closed, and what pods are told of it.

use std::sync::Arc;

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::date::Period;
use super::desk::DESK_KEY;
use super::plan::{Declared, Patterns, Step};
use super::syntax::{KeyPattern, PatternError};
use crate::sequence::counter::Counter;
use crate::sequence::life::{self, Edit, Sequence};
use crate::sequence::readiness::{Reason, Unready};
use crate::sequence::stored::{Count, CounterSpec, Offer, SequenceSpec, Stop, StopReason};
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
/// In one namespace. The desk lists them all.
const MOST_PATTERNS: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Root {
    pub pattern: Arc<KeyPattern>,
    pub counter: Arc<Counter>,
}

/// Whether a key without a counter can be taken for new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trust {
    /// The root has yet to be checked against the record.
    Undecided,
    /// Only from a floor of at least `least_floor`.
    Stopped {
        stop: Stop,
        least_floor: i64,
    },
    Sound,
}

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
    pub fn is_serving(&self) -> bool {
        self.counter.spec.sequence.is_some() && self.counter.spec.objection().is_none()
    }

    pub fn floor(&self) -> i64 {
        self.counter.status.as_ref().map_or(0, |count| count.floor)
    }

    pub fn has_closed(&self, key: &str) -> bool {
        let period = self.pattern.matches(key).and_then(|found| found.period);
        period.is_some_and(|period| Some(period.number()) < self.counter.spec.closed_before)
    }

    /// All of it that its keys depend on.
    pub fn terms(&self) -> (&str, &CounterSpec, Option<(i64, Option<Stop>, bool)>) {
        let count = self.counter.count().map(|count| (count.floor, count.stopped, count.used));
        (&self.counter.uid, &self.counter.spec, count)
    }

    fn period_at(&self, time: impl FnOnce(&Calendar) -> UnixMs) -> Option<Period> {
        let calendar = self.counter.spec.terms.calendar().ok()?;
        Period::at(time(&calendar), &calendar.zone, self.pattern.finest?)
    }

    fn trust(&self, record: Option<&String>) -> Trust {
        let (counter, noted) = (&self.counter, self.counter.spec.record.as_ref());
        match counter.count() {
            Some(count @ Count { stopped: Some(stop), .. }) => {
                Trust::Stopped { stop: *stop, least_floor: count.least_floor(*stop) }
            }
            // It has never opened a key, so it has nothing to say of another pattern's.
            _ if noted.is_none() && counter.spec.created_for.is_some() && !self.is_serving() => Trust::Sound,
            Some(_) if noted.is_some() && noted == record => Trust::Sound,
            _ => Trust::Undecided,
        }
    }
}

impl Patterns {
    /// What `roots` together say, to keys that start at `floor`. A retired root gets no floor of its own any more, so a
    /// later pattern's stands in for it.
    pub(super) fn trust_of<'a>(&self, roots: impl Iterator<Item = &'a Root>, floor: i64) -> Trust {
        let record = self.record.name();
        let is_answered = |root: &Root, trust: &Trust| {
            !root.is_serving() && matches!(trust, Trust::Stopped { least_floor, .. } if *least_floor <= floor)
        };
        let doubts = roots.map(|root| (root, root.trust(record.as_ref()))).filter(|(root, it)| !is_answered(root, it));
        let weight = |trust: &Trust| match trust {
            Trust::Sound => 0,
            Trust::Stopped { least_floor, .. } => *least_floor,
            Trust::Undecided => i64::MAX,
        };
        doubts.map(|(_, trust)| trust).max_by_key(weight).unwrap_or(Trust::Sound)
    }

    fn trust_in(&self, own: &Root) -> Trust {
        let is_concerned = |root: &&Root| root.counter.uid == own.counter.uid || !root.is_serving();
        self.trust_of(
            self.roots.values().filter(is_concerned).filter(|it| it.pattern.overlaps(&own.pattern)),
            own.floor(),
        )
    }

    /// Why the sequence with this name may not have its pattern, if so. One that serves already keeps it, else the oldest.
    pub fn rivalry(&self, name: &str) -> Option<Unready> {
        let is_serving = |text: &String| self.roots.get(text).is_some_and(|root| root.counter.spec.sequence.is_some());
        let mut ranked: Vec<_> = self.declared.iter().collect();
        ranked.sort_by_key(|(_, it)| (!is_serving(&it.text), it.created));
        let mut accepted: Vec<(&String, &KeyPattern, &String)> = Vec::new();
        for (candidate, Declared { pattern, text, .. }) in ranked {
            // The same text is the same root, which the two then compete for as for any counter.
            let rival = accepted.iter().find(|(_, other, other_text)| *other_text != text && other.overlaps(pattern));
            let refusal = match rival {
                Some((rival, _, rival_text)) => Some(Unready {
                    reason: Reason::DuplicateKey,
                    message: format!(
                        "the sequence {rival} has the pattern {rival_text}, which can match the same keys; delete one \
                         of them, or make them differ"
                    ),
                }),
                None => (accepted.len() >= MOST_PATTERNS).then(|| Unready {
                    reason: Reason::TooManyCounters,
                    message: format!("a namespace may have {MOST_PATTERNS} patterns; delete one, or widen one with *"),
                }),
            };
            match refusal {
                _ if candidate == name => return refusal,
                None => accepted.push((candidate, pattern, text)),
                Some(_) => {}
            }
        }
        None
    }

    /// Why the pattern with this text opens no key, beyond what its own root's readiness says.
    pub fn hindrance(&self, text: &str) -> Option<Unready> {
        let (reason, message) = match self.trust_in(self.roots.get(text.trim())?) {
            Trust::Undecided => (Reason::Opening, "its record of keys is being set up".into()),
            Trust::Stopped { stop, least_floor } => return Some(Unready::stopped(stop.reason, least_floor)),
            Trust::Sound if self.is_full() => (
                Reason::TooManyCounters,
                format!(
                    "the patterns of this namespace have {} keys, so no new one opens; lower a retention, or ask an \
                     administrator to raise the chart's sequences.maxKeysPerNamespace",
                    self.limit
                ),
            ),
            Trust::Sound => return None,
        };
        Some(Unready { reason, message })
    }

    pub(super) fn root_step(
        &self,
        sequence: Option<&Sequence>,
        counter: Option<&Counter>,
        now: UnixMs,
    ) -> Option<Step> {
        let sequence = sequence.filter(|sequence| self.rivalry(&sequence.name).is_none());
        if let Some(edit) = life::next_edit(sequence, counter, now) {
            return Some(Step::Own(edit));
        }
        let counter = counter?;
        let pattern = KeyPattern::parse(counter.spec.terms.key_pattern.as_deref()?).ok()?;
        let root = Root { pattern: pattern.into(), counter: counter.clone().into() };
        if !root.is_serving() && root.trust(None) == Trust::Sound {
            return None;
        }
        let Some(record) = self.record.name() else {
            return self.record.key_of_missing_page().map(|key| self.create(key));
        };

        // Stopped before it notes the new record. A database has the counts themselves, and needs no record of them.
        let has_lost_record = counter.spec.record.as_ref().is_some_and(|noted| *noted != record);
        let is_unaware = counter.count().is_none_or(|count| count.stopped.is_none() && has_lost_record);
        if is_unaware && (counter.count().is_none() || !counter.spec.terms.store_kind().is_sql()) {
            let floor = counter.spec.terms.floor.max(sequence.and_then(|sequence| sequence.spec.floor));
            let stopped = counter.stopped(StopReason::CountLost, floor);
            return Some(Step::Own(Edit::WriteCount(Count { next: stopped.next.max(1), ..stopped })));
        }
        let due = root.period_at(|calendar| now - calendar.retention_ms).filter(|_| root.is_serving());
        let closed_before = counter.spec.closed_before.max(due.map(Period::number));
        let spec = CounterSpec { record: Some(record), closed_before, ..counter.spec.clone() };
        (spec != counter.spec).then_some(Step::Own(Edit::WriteSpec(spec)))
    }

    /// What pods are to be told.
    pub fn offers(&self) -> Vec<Offer> {
        let offer = |(text, root): (&String, &Root)| {
            let spec = &root.counter.spec;
            let stopped = match self.trust_in(root) {
                Trust::Stopped { stop, least_floor } => Some((stop.reason, least_floor)),
                Trust::Undecided | Trust::Sound => None,
            };
            Offer {
                pattern: text.clone(),
                retired: spec.sequence.is_none(),
                closed_before: spec.closed_before,
                refusal: spec.objection().map(Into::into),
                stopped: stopped.map(|(reason, _)| reason),
                least_floor: stopped.map(|(_, floor)| floor),
                full_at: self.is_full().then_some(self.limit as i64),
            }
        };
        let matters = |root: &Root| root.counter.spec.sequence.is_some() || root.counter.spec.closed_before.is_some();
        self.roots.iter().filter(|(_, root)| matters(root)).map(offer).collect()
    }

    /// The next write that brings the desk up to date.
    #[must_use]
    pub fn desk_step(&self) -> Option<Step> {
        let offers = self.offers();
        let Some(desk) = &self.desk else { return (!offers.is_empty()).then(|| self.create(DESK_KEY.into())) };
        let edit = match &desk.status {
            // A pod can add its wish to a status, but not make one.
            None => Edit::WriteCount(Count { uid: desk.uid.clone(), next: 1, ..Count::default() }),
            Some(_) if desk.spec.offers != offers => Edit::WriteSpec(CounterSpec { offers, ..desk.spec.clone() }),
            Some(_) => return None,
        };
        Some(Step::Shared(Some(desk.clone()), edit))
    }

    pub fn is_wanted(&self, key: &str) -> bool {
        self.desk.as_ref().and_then(|desk| desk.status.as_ref()).is_some_and(|status| status.wanted.contains_key(key))
    }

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
