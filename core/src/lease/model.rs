//! One worker ID's lease, as the rules see it.
//!
//! A lease grants its worker ID for a *window* of ID timestamps, not for a while. Windows of one worker ID never overlap:
//! every write is a compare-and-swap, and a new token must start at or above the old mark.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::terms::Terms;
use crate::id::workers::WorkerId;
use crate::time::UnixMs;

/// A sidecar opens a lease whose mark is at most this far ahead, and gives up any other.
pub const OPENABLE_AHEAD_MS: i64 = 5_000;
/// Covers skew between API servers when a lost mark is replaced.
pub const SKEW_MARGIN_MS: i64 = 60_000;
/// How many past holders a lease remembers.
pub const HISTORY_LIMIT: usize = 16;

/// An object's `resourceVersion`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

/// A pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Holder {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// The pod's UID, which tells it from any other pod of that name.
    pub uid: String,
    /// The node on which the pod runs.
    #[serde(default)]
    pub node: String,
}

/// A past holder, and the ID timestamps that were its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenure {
    /// The pod that held the lease.
    pub holder: Holder,
    /// The first timestamp that it could use, in Unix milliseconds.
    pub from_ms: UnixMs,
    /// The first timestamp that it could not use, in Unix milliseconds.
    pub until_ms: UnixMs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Held,
    Cooling,
    Free,
}

/// The operator's half of a lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    pub holder: Option<Holder>,
    pub terms: Option<Terms>,
    /// The time that `kubectl snowlease fence` set, stored as `floorMs`. No window granted from now on is used below it.
    pub fence: UnixMs,
    /// The mark that the holder found. `None` if the lease was made for it.
    pub held_since: Option<UnixMs>,
    /// Oldest first.
    pub history: Vec<Tenure>,
}

/// The current window. No ID of this worker ID has a timestamp at or above `mark`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub start: UnixMs,
    pub mark: UnixMs,
    /// Chosen at random by whoever opened the window. Empty on a first mark, which nobody may use.
    pub token: String,
    pub phase: Option<Phase>,
    /// The UID of a holder that wants another lease.
    pub given_up_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub worker: WorkerId,
    pub version: Version,
    pub spec: Spec,
    pub status: Option<Status>,
}

/// A time beyond every mark that a sidecar can have written by `date`. It replaces a lost mark, and it is where a new
/// fence goes.
pub fn beyond_every_window(date: UnixMs, fence: UnixMs, max_window_ms: i64) -> UnixMs {
    date.max(fence) + max_window_ms + SKEW_MARGIN_MS
}

impl Lease {
    pub fn is_held_by(&self, uid: &str) -> bool {
        self.spec.holder.as_ref().is_some_and(|holder| holder.uid == uid)
    }

    pub fn is_given_up(&self) -> bool {
        self.status.as_ref().and_then(|status| status.given_up_by.as_deref()).is_some_and(|uid| self.is_held_by(uid))
    }

    /// Whether the mark lies beyond any that the rules write. Something other than a sidecar put it there.
    pub fn has_wild_mark(&self, now: UnixMs, fence: UnixMs, max_window_ms: i64) -> bool {
        let furthest = beyond_every_window(now, fence.max(self.spec.fence), max_window_ms) + OPENABLE_AHEAD_MS;
        self.status.as_ref().is_some_and(|status| status.mark > furthest)
    }

    /// The phase that the lease is in at `now`, whatever its status says.
    pub fn phase_at(&self, now: UnixMs, fence: UnixMs) -> Phase {
        // Pods serve from a fence rather than wait for it, so a mark at the fence counts as passed.
        let passed = now.max(fence.max(self.spec.fence) + OPENABLE_AHEAD_MS);
        match &self.status {
            _ if self.spec.holder.is_some() => Phase::Held,
            Some(status) if status.mark <= passed => Phase::Free,
            _ => Phase::Cooling,
        }
    }

    /// The timestamps that are known to be the present holder's. What lay below a fence may have been another's.
    pub fn present_tenure(&self) -> Option<Tenure> {
        let (holder, status) = self.spec.holder.clone().zip(self.status.as_ref())?;
        let from_ms = self.spec.held_since.unwrap_or(status.start).max(self.spec.fence);
        (from_ms < status.mark).then_some(Tenure { holder, from_ms, until_ms: status.mark })
    }

    /// A holder that moved the mark and shows no window below it is still the one who left the lease cooling.
    fn empty_tenure(&self) -> Option<Tenure> {
        let (holder, mark) = self.spec.holder.clone().zip(self.status.as_ref().map(|status| status.mark))?;
        (self.spec.held_since < Some(mark)).then_some(Tenure { holder, from_ms: mark, until_ms: mark })
    }

    /// Who made the IDs with this timestamp, if the lease still knows.
    pub fn tenure_at(&self, time: UnixMs) -> Option<Tenure> {
        let mut newest_first = self.present_tenure().into_iter().chain(self.spec.history.iter().rev().cloned());
        newest_first.find(|tenure| (tenure.from_ms..tenure.until_ms).contains(&time))
    }

    /// The spec with its holder moved into the history.
    pub fn vacated(&self) -> Spec {
        let mut history = self.spec.history.clone();
        // A pod that got its own lease back may have released it below the end of its earlier tenure.
        if let Some(status) = &self.status {
            history.iter_mut().for_each(|tenure| tenure.until_ms = tenure.until_ms.min(status.mark));
        }
        history.extend(self.present_tenure().or_else(|| self.empty_tenure()));
        history.drain(..history.len().saturating_sub(HISTORY_LIMIT));
        Spec { holder: None, held_since: None, history, ..self.spec.clone() }
    }
}

/// Why a call to the API server gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The object changed, vanished or already exists. Nothing was written.
    Conflict,
    /// Anything else. A write may have landed, or may yet land.
    Unknown,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_past_holder_is_not_named_for_timestamps_that_were_released() {
        let holder = Holder { uid: "pod".into(), ..Holder::default() };
        let earlier = Tenure { holder: holder.clone(), from_ms: UnixMs(0), until_ms: UnixMs(900) };
        let spec =
            Spec { holder: Some(holder), held_since: Some(UnixMs(900)), history: vec![earlier], ..Spec::default() };
        let released =
            Status { start: UnixMs(0), mark: UnixMs(400), token: "t".into(), phase: None, given_up_by: None };
        let mut lease = Lease { worker: WorkerId(0), version: Version(1), spec, status: Some(released) };
        lease.spec = lease.vacated();
        assert_eq!([399, 400].map(|time| lease.tenure_at(UnixMs(time)).is_some()), [true, false]);
    }
}
