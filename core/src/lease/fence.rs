//! Where a fence goes, when the cluster no longer knows every window that could be out.
//!
//! No sidecar writes a mark beyond `max(now, floor) + maxWindow`, so nothing granted so far reaches the new floor. It
//! goes on the pool first and on the pool's leases after: a lease that the later list misses gets its first mark from a
//! read of the pool that already has the floor.
//!
//! The cluster may have forgotten a whole pool, or that worker IDs moved from one to another. So a fence of all pools
//! gives one floor to those that keep their IDs apart, and notes it in the record for those that are made later.

use super::model::{Lease, beyond_every_window};
use super::record::Record;
use crate::time::UnixMs;

/// A floor can never come down, so a mistyped year must not get through.
const FURTHEST_ALLOWANCE_MS: i64 = 30 * 24 * 3_600_000;

/// The two figures that bound every window which a pool has granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// The time from which windows were granted, where that was ahead of the clock.
    pub floor: UnixMs,
    pub max_window_ms: i64,
}

impl Bounds {
    pub fn of_lease(lease: &Lease) -> Self {
        Self { floor: lease.spec.fence, max_window_ms: lease.spec.terms.map_or(0, |terms| terms.max_window_ms) }
    }

    /// Of every pool that shares the record's floor, deleted ones included.
    pub fn of_record(record: &Record) -> Self {
        let sharing = record.entries.iter().filter(|entry| !entry.allow_overlap);
        let each =
            sharing.map(|entry| Self { floor: record.fence_of(&entry.key.name), max_window_ms: entry.max_window_ms });
        each.fold(Self { floor: record.fence, max_window_ms: 0 }, Self::with)
    }

    /// Bounds that cover both.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self { floor: self.floor.max(other.floor), max_window_ms: self.max_window_ms.max(other.max_window_ms) }
    }

    /// A time beyond every window that was granted by `now`, on the API server's clock.
    pub fn end(self, now: UnixMs) -> UnixMs {
        beyond_every_window(now, self.floor, self.max_window_ms)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the floor would move over 30 days further, to {0}, and it can never come down")]
pub struct TooFar(pub UnixMs);

/// The next floor of a pool, or of several that share one. `allowance` is somebody's word for windows of which this cluster has no record.
pub fn new_floor(now: UnixMs, pool: Bounds, leases: &[Lease], allowance: Bounds) -> Result<UnixMs, TooFar> {
    // A backup tool drops the pool's status but keeps the leases' specs, which hold copies of both figures.
    let recorded = leases.iter().map(Bounds::of_lease).fold(pool, Bounds::with);
    let floor = recorded.with(allowance).end(now);
    if floor - recorded.end(now) > FURTHEST_ALLOWANCE_MS { Err(TooFar(floor)) } else { Ok(floor) }
}

/// A pool's fence is complete once a list of its leases, made after the pool got the floor, has none of these.
pub fn still_below(leases: &[Lease], floor: UnixMs) -> impl Iterator<Item = &Lease> {
    leases.iter().filter(move |lease| lease.spec.fence < floor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::workers::WorkerId;
    use crate::lease::model::{Spec, Version};
    use crate::lease::pool::Settings;
    use crate::lease::record::{Entry, EntryKey};

    const NOW: UnixMs = UnixMs(1_800_000_000_000);
    const MINUTE: i64 = 60_000;
    const DAY: i64 = 24 * 60 * MINUTE;

    fn window(minutes: i64) -> Bounds {
        Bounds { max_window_ms: minutes * MINUTE, ..Bounds::default() }
    }

    /// Of a pool whose `maxWindow` is an hour.
    fn lease(fence: UnixMs) -> Lease {
        let terms = Some(Settings::default().check(NOW).unwrap().terms);
        Lease { worker: WorkerId(0), version: Version(1), spec: Spec { terms, fence, ..Spec::default() }, status: None }
    }

    fn minutes_ahead(pool: Bounds, leases: &[Lease], allowance: Bounds) -> i64 {
        (new_floor(NOW, pool, leases, allowance).unwrap() - NOW) / MINUTE
    }

    #[test]
    fn the_floor_is_the_longest_window_and_a_margin_ahead() {
        assert_eq!(minutes_ahead(window(60), &[], Bounds::default()), 61);
        assert_eq!(minutes_ahead(window(5), &[], window(1)), 6);
        assert_eq!(minutes_ahead(window(5), &[], window(120)), 121);
        assert_eq!(minutes_ahead(window(5), &[lease(UnixMs(0))], Bounds::default()), 61);
    }

    #[test]
    fn windows_granted_from_an_earlier_floor_are_passed_wherever_that_is_recorded() {
        let earlier = Bounds { floor: NOW + 30 * MINUTE, max_window_ms: 0 };
        assert_eq!(minutes_ahead(window(60).with(earlier), &[], Bounds::default()), 91);
        assert_eq!(minutes_ahead(window(60), &[lease(earlier.floor)], Bounds::default()), 91);
        assert_eq!(minutes_ahead(window(60), &[], earlier), 91);
        assert_eq!(minutes_ahead(window(60), &[], Bounds { floor: NOW - DAY, ..earlier }), 61);
    }

    #[test]
    fn the_record_bounds_deleted_pools_but_not_those_that_allow_overlap() {
        let mut record = Record::default();
        for (name, minutes, allow_overlap) in [("deleted", 90, false), ("apart", 600, true)] {
            let key = EntryKey { name: name.into(), layout: Settings::default().check(NOW).unwrap().terms.layout };
            record.entries.push(Entry { max_window_ms: minutes * MINUTE, allow_overlap, ..Entry::new(key, NOW) });
            record.raise_fence(Some(name), NOW + minutes * MINUTE);
        }
        assert_eq!(minutes_ahead(window(5).with(Bounds::of_record(&record)), &[], Bounds::default()), 181);
    }

    #[test]
    fn a_mistyped_year_is_refused() {
        let late = Bounds { floor: NOW + 31 * DAY, max_window_ms: 0 };
        for allowance in [late, Bounds { max_window_ms: 365 * DAY, ..Bounds::default() }] {
            assert!(new_floor(NOW, window(60), &[], allowance).is_err());
        }
    }
}
