//! Decides whether a count may be started or raised in a store that an older generator may be counting in.
//!
//! A sequence that is meant to share a count, but looks in the wrong place, would start a second one and repeat the
//! first one's values. A floor that is not a count at all would raise the live one for good. Both show in the first look
//! at the store, which changes no count. So they are checked while the counter is unused, before our own first raise
//! makes the key. A count that is restarted or moved with a floor is used, and so is no join.

use super::pattern::KeyPattern;
use super::rules::Rules;
use super::store::{Glob, Search, Sighting};
use super::stored::{Count, SequenceSpec, StoreKind};
use crate::time::UnixMs;

/// A floor may be twice the live count and this much more. A date before a count makes it far larger than that.
const FLOOR_SLACK: i64 = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JoinError {
    #[error("it is to join a count in its store, which has no such key")]
    NoKey,
    #[error("it is to join counts in its store, which has none whose key matches its keyPattern")]
    NoMatch,
    #[error("its floor, start or date would take the count to {first}, far above the store's own, which is at {live}")]
    FarAbove { first: i64, live: i64 },
    #[error(
        "its table has no row for this key and its IdCounter was lost, so it is not known which values were issued"
    )]
    RowAndCounterLost,
    #[error(
        "it scrambles its values, but its store has already counted to {0}, and they could equal those issued so far"
    )]
    Scrambled(i64),
}

impl JoinError {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoKey | Self::NoMatch => {
                "check the key, the database in the Secret's url, and for Spring's RedisTemplate store.keyEncoding: \
                 Java; to start a new count, set store.joins: false"
            }
            Self::FarAbove { .. } => {
                "set spec.floor to the count alone, without a date or prefix that the old generator prints; if the \
                 leap is meant, also for the old generator, set store.joins: false"
            }
            Self::RowAndCounterLost => "restore the row, or set spec.floor above every value ever issued",
            Self::Scrambled(_) => {
                "give it a key of its own; if nothing else draws from this one, and no earlier value looks like the \
                 format's, set store.joins: false"
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    /// Ask again with a sighting from this search.
    Search(Glob),
    Refuse(JoinError),
}

/// What one version of a counter requires of its store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Joining {
    needs_count: bool,
    /// The keys that may stand in for an absent one.
    pattern: Option<Glob>,
    /// Where the count would be raised to, if that is to be checked.
    first: Option<i64>,
    /// Whether a missing row must stay so, as the ceiling may lie below values that were issued.
    forbids_insertion: bool,
    /// For a scrambled sequence, which must have its count to itself.
    own_start: Option<OwnStart>,
}

/// Where a sequence's own pods may have put the count before its first value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct OwnStart {
    start: i64,
    floor: i64,
    /// Each period has the start again, this far on.
    capacity: i64,
}

impl OwnStart {
    fn explains(self, live: i64) -> bool {
        // A new row holds 0 or 1, and in some conventions that is the last value and not the next.
        live <= 2 || live == self.floor || live % self.capacity == self.start
    }
}

impl Joining {
    pub fn of(terms: &SequenceSpec, rules: &Rules, count: &Count, now: UnixMs) -> Self {
        if count.used {
            // After a loss the ceiling is put above the floor of that time, so a floor that reaches it is newer.
            let awaits_floor = count.succeeds.is_some() && count.floor < count.next;
            let forbids_insertion = rules.store.kind.is_sql() && awaits_floor;
            return Self { forbids_insertion, ..Self::default() };
        }
        if terms.store.as_ref().and_then(|store| store.joins) == Some(false) {
            return Self::default();
        }
        // The count keeps a floor that was removed from the spec, and gets a new one a moment after it.
        let floor = count.floor.max(terms.floor.unwrap_or(0));
        let needs_count = terms.joins() || (rules.store.kind == StoreKind::Redis && floor > 0);
        let first = if needs_count { rules.room(floor, now).map_or(floor, |room| room.from) } else { floor };
        let pattern = terms.key_pattern.as_deref().and_then(|text| Some(KeyPattern::parse(text).ok()?.glob()));
        let capacity = rules.serial.as_ref().map_or(i64::MAX, |serial| serial.capacity());
        let own_start = rules.is_scrambled().then_some(OwnStart { start: rules.start, floor, capacity });
        Self { needs_count, pattern, first: Some(first), forbids_insertion: false, own_start }
    }

    pub fn judge(&self, sighting: &Sighting) -> Verdict {
        let live = match (&self.pattern, sighting.search) {
            _ if !sighting.is_absent => sighting.next,
            _ if self.forbids_insertion => return Verdict::Refuse(JoinError::RowAndCounterLost),
            _ if !self.needs_count => return Verdict::Proceed,
            (None, _) => return Verdict::Refuse(JoinError::NoKey),
            // A new day or tenant has no key yet, but the store must know others like it.
            (Some(pattern), Search::NotMade) => return Verdict::Search(pattern.clone()),
            (Some(_), Search::FoundNone) => return Verdict::Refuse(JoinError::NoMatch),
            (Some(_), Search::Found { highest }) => highest,
        };
        if !sighting.is_absent && self.own_start.is_some_and(|own| !own.explains(live)) {
            return Verdict::Refuse(JoinError::Scrambled(live));
        }
        match self.first {
            Some(first) if first > live.saturating_mul(2).saturating_add(FLOOR_SLACK) => {
                Verdict::Refuse(JoinError::FarAbove { first, live })
            }
            _ => Verdict::Proceed,
        }
    }
}

/// Takes back the part of a floor that the spec no longer asks for, so that one which was refused can be corrected.
/// Nothing was issued under it, and the store was at most raised.
pub fn with_corrected_floor(count: Count, spec: &SequenceSpec) -> Count {
    match spec.floor {
        Some(floor) if floor < count.floor && !count.used && spec.store_kind() != StoreKind::Cluster => {
            Count { floor, next: floor.max(count.seen), ..count }
        }
        _ => count,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: UnixMs = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z
    const ABSENT: Option<i64> = None;

    fn spec(kind: &str, mut spec: Value) -> SequenceSpec {
        (spec["store"]["type"], spec["store"]["secret"]) = (kind.into(), "db".into());
        serde_json::from_value(spec).unwrap()
    }

    fn judge(terms: &SequenceSpec, count: &Count, next: Option<i64>, search: Search) -> Verdict {
        let sighting = Sighting { next: next.unwrap_or(1), is_absent: next.is_none(), search, ..Sighting::default() };
        Joining::of(terms, &terms.resolve().unwrap(), count, NOW).judge(&sighting)
    }

    #[test]
    fn only_an_unused_counter_is_checked_against_the_live_count() {
        let far = |first, live| Some(JoinError::FarAbove { first, live });
        for (kind, terms, live, refusal) in [
            ("Redis", json!({}), ABSENT, None),
            ("Redis", json!({"start": 5_000_000}), Some(7), None),
            ("Redis", json!({"floor": 5}), ABSENT, Some(JoinError::NoKey)),
            ("Redis", json!({"store": {"joins": true}}), ABSENT, Some(JoinError::NoKey)),
            ("Redis", json!({"floor": 5_000_000, "store": {"joins": false}}), ABSENT, None),
            ("Redis", json!({"floor": 100_020}), Some(10), None),
            ("Redis", json!({"floor": 100_021}), Some(10), far(100_021, 10)),
            ("Redis", json!({"floor": 5}), Some(i64::MAX), None),
            ("Redis", json!({"serial": {}, "store": {"joins": true}}), Some(10), far(20261225000001, 10)),
            ("MySQL", json!({"serial": {}}), Some(1), None),
            ("MySQL", json!({"floor": 5_000_000}), Some(1), far(5_000_000, 1)),
            ("MySQL", json!({"floor": 5_000_000, "store": {"joins": false}}), Some(1), None),
        ] {
            let terms = spec(kind, terms);
            let verdict = |used| judge(&terms, &Count { used, ..Count::default() }, live, Search::NotMade);
            assert_eq!(verdict(false), refusal.map_or(Verdict::Proceed, Verdict::Refuse), "{terms:?}");
            assert_eq!(verdict(true), Verdict::Proceed, "{terms:?}");
        }
    }

    #[test]
    fn an_absent_key_of_a_pattern_is_judged_by_the_others() {
        let terms = spec("Redis", json!({"keyPattern": "a:*:{yyyy:MM}", "floor": 500_000, "store": {"joins": true}}));
        let verdict = |search| judge(&terms, &Count::default(), ABSENT, search);
        assert_eq!(verdict(Search::NotMade), Verdict::Search(Glob(["a:", ":", ":", ""].map(Into::into).into())));
        assert_eq!(verdict(Search::FoundNone), Verdict::Refuse(JoinError::NoMatch));
        assert!(matches!(verdict(Search::Found { highest: 9 }), Verdict::Refuse(JoinError::FarAbove { .. })));
        assert_eq!(verdict(Search::Found { highest: 400_000 }), Verdict::Proceed);
    }

    #[test]
    fn after_a_lost_counter_a_row_is_inserted_only_under_a_floor_that_reaches_the_ceiling() {
        let terms = spec("MySQL", json!({"keyPattern": "*", "store": {"insertRows": true}}));
        let known = Count { used: true, next: 500, ..Count::default() };
        let heir = Count { succeeds: Some("lost".into()), ..known.clone() };
        for (count, inserts) in [
            (known, true),
            (heir.clone(), false),
            (Count { floor: 100, ..heir.clone() }, false),
            (Count { floor: 500, ..heir }, true),
        ] {
            assert_eq!(judge(&terms, &count, ABSENT, Search::NotMade) == Verdict::Proceed, inserts, "{count:?}");
            assert_eq!(judge(&terms, &count, Some(500), Search::NotMade), Verdict::Proceed);
        }
    }

    #[test]
    fn a_floor_can_be_lowered_only_before_the_first_value() {
        let terms = spec("Redis", json!({"floor": 7}));
        let high = Count { floor: 900, next: 900, ..Count::default() };
        assert_eq!(with_corrected_floor(high.clone(), &terms), Count { floor: 7, next: 7, ..Count::default() });
        let used = Count { used: true, ..high };
        assert_eq!(with_corrected_floor(used.clone(), &terms), used);
    }
}
