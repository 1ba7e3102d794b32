//! Whether an edit moves a pool to another cluster's name or worker IDs, and whether that was confirmed.
//!
//! The chart's policy `snowlease-pool-range` says the same in CEL, for when no operator answers. Change both together.

use std::fmt;

use super::pools::{StoredPool, WrittenPool};

/// Counts only on the pool as it is already stored, so no file that is applied by mistake can bring it along.
pub const CONFIRMATION_ANNOTATION: &str = "snowlease.dev/confirm-move";

/// Whether the one who gives a wider range has chosen it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Widening {
    Meant,
    /// A rollback brings back a range whose other part may have gone to another cluster since.
    Incidental,
}

/// Why an edit looks like an accident.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Suspicion {
    ClusterChanged { from: String, to: Option<String> },
    RangeDropped,
    RangeSwapped,
    NamedAndWidened,
    WidenedByRollback,
}

/// An edit that waits for its confirmation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{suspicion} (worker IDs {from} now, {to} afterwards). Two clusters with the same worker IDs issue the same IDs, so \
     check that these are this cluster's values, and complete. To make this change on purpose, run `kubectl annotate \
     --overwrite workeridpool {pool} {CONFIRMATION_ANNOTATION}={confirmation}` and try again"
)]
pub struct Move {
    pub suspicion: Suspicion,
    pub confirmation: String,
    pool: String,
    from: Range,
    to: Range,
}

impl fmt::Display for Suspicion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClusterChanged { from, to: Some(to) } => write!(f, "its cluster would change from {from} to {to}"),
            Self::ClusterChanged { from, to: None } => write!(f, "it would lose its cluster, {from}"),
            Self::RangeDropped => f.write_str("it would lose its range"),
            Self::RangeSwapped => f.write_str("it would move to another range"),
            Self::NamedAndWidened => f.write_str("it would get a cluster and a wider range at once"),
            Self::WidenedByRollback => f.write_str("it would get back worker IDs that it has given up"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Range {
    first: i64,
    last: i64,
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl Range {
    /// `None` for a pool that is too broken to have one.
    fn of(pool: &WrittenPool) -> Option<Self> {
        let (settings, layout) = (&pool.settings, pool.settings.layout().ok()?);
        if let Some(datacenter) = settings.datacenter {
            // Also for a datacenter that the layout lacks, so that the policy and this ask for the same confirmation.
            let size = i64::from(layout.datacenter_workers(0).map_or(layout.last_worker(), |(_, last)| last).0) + 1;
            let first = datacenter.checked_mul(size)?;
            return Some(Self { first, last: first.checked_add(size - 1)? });
        }
        let last = settings.max_worker.unwrap_or(layout.last_worker().0.into());
        Some(Self { first: settings.min_worker.unwrap_or(0), last })
    }

    fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }
}

/// Whether the pool would have a worker ID that it does not have now.
pub(super) fn gains(old: &WrittenPool, new: &WrittenPool) -> bool {
    Range::of(old).zip(Range::of(new)).is_some_and(|(from, to)| !from.covers(to))
}

pub(super) fn check(old: &StoredPool, new: &WrittenPool, widening: Widening) -> Result<(), Box<Move>> {
    let Some((from, to)) = Range::of(&old.written).zip(Range::of(new)) else { return Ok(()) };
    let Some(suspicion) = suspect(&old.written, new, from, to, widening) else { return Ok(()) };
    // It names the outcome and the present generation, so it lets in this one change, and only once.
    let cluster = new.cluster.as_ref().map(|cluster| format!("cluster:{cluster},")).unwrap_or_default();
    let confirmation = format!("{cluster}workers:{to},generation:{}", old.generation);
    if old.confirmation.as_ref() == Some(&confirmation) {
        return Ok(());
    }
    Err(Box::new(Move { suspicion, confirmation, pool: new.name.clone(), from, to }))
}

fn suspect(old: &WrittenPool, new: &WrittenPool, from: Range, to: Range, widening: Widening) -> Option<Suspicion> {
    if let Some(pinned) = old.cluster.as_ref().filter(|_| old.cluster != new.cluster) {
        return Some(Suspicion::ClusterChanged { from: pinned.clone(), to: new.cluster.clone() });
    }
    let settings = &new.settings;
    let grows_by_default = settings.datacenter.is_none()
        && ((to.first < from.first && settings.min_worker.is_none())
            || (to.last > from.last && settings.max_worker.is_none()));
    if from.covers(to) {
        None
    } else if grows_by_default {
        Some(Suspicion::RangeDropped)
    } else if !to.covers(from) {
        Some(Suspicion::RangeSwapped)
    } else if old.cluster != new.cluster {
        // A pool that has no name yet would otherwise take any plan's file whose range holds its own.
        Some(Suspicion::NamedAndWidened)
    } else {
        (widening == Widening::Incidental).then_some(Suspicion::WidenedByRollback)
    }
}
