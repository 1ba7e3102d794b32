//! A counter: the count of one key, and the settings that it is drawn from under.
//!
//! Both are in one object, so one compare-and-swap covers the count and the settings that it was computed from.

use super::stored::{Count, CounterSpec, Stop, StopReason, Trouble};
use crate::time::UnixMs;

/// A pod whose calls go on failing says so again this often.
pub const TROUBLE_REPEAT_MS: i64 = 60_000;
/// Trouble that nobody has repeated for this long is that of a pod that has gone.
pub const TROUBLE_LIFE_MS: i64 = 3 * TROUBLE_REPEAT_MS;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub name: String,
    pub uid: String,
    /// Changes with every write, and is only ever compared.
    pub version: String,
    pub spec: CounterSpec,
    pub status: Option<Count>,
}

impl Counter {
    /// The status, unless it is missing or was copied from another object. Backup tools drop a status; for those that
    /// do not, it names its own object's UID.
    pub fn count(&self) -> Option<&Count> {
        self.status.as_ref().filter(|status| status.uid == self.uid)
    }

    /// The status that stops this counter until its sequence, whose floor is now `floor`, is given a higher one.
    pub fn stopped(&self, reason: StopReason, floor: Option<i64>) -> Count {
        let old = self.status.clone().unwrap_or_default();
        let stale_floor = old.floor.max(floor.unwrap_or(0)).max(old.stopped.map_or(0, |stop| stop.stale_floor));
        Count { uid: self.uid.clone(), used: true, stopped: Some(Stop { reason, stale_floor }), ..old }
    }
}

impl Count {
    /// The lowest floor that would restart a stopped count.
    pub fn least_floor(&self, stop: Stop) -> i64 {
        self.next.max(stop.stale_floor.saturating_add(1))
    }

    /// No pod holds a lower value, or will take one.
    pub fn lowest_held(&self) -> i64 {
        self.held_from.unwrap_or(1)
    }

    pub fn trouble_at(&self, now: UnixMs) -> Option<&Trouble> {
        // Either way, as a pod writes the time, and one far ahead would otherwise never pass.
        self.trouble.as_ref().filter(|trouble| (now - trouble.at).saturating_abs() < TROUBLE_LIFE_MS)
    }
}

impl StopReason {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::CountLost => "its count was deleted or restored, so it is not known which values were issued",
            Self::Fenced => "it was fenced, so it is not known which values were issued",
        }
    }
}
