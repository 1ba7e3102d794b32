//! What goes into one round of the allocator, and what comes out.

use crate::id::workers::{WorkerId, WorkerSet};
use crate::lease::model::{Failure, Holder, Lease, Spec, Status, Version};
use crate::lease::pool::Pool;
use crate::time::UnixMs;

/// The most calls in one round. It bounds the worker IDs that cool needlessly if the operator dies in mid-round.
pub const ROUND_LIMIT: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    CreateLease {
        worker: WorkerId,
        spec: Spec,
    },
    ReadLease {
        worker: WorkerId,
    },
    WriteSpec {
        worker: WorkerId,
        version: Version,
        spec: Spec,
        change: Change,
    },
    WriteStatus {
        worker: WorkerId,
        version: Version,
        status: Status,
    },
    /// A live read, never from a cache.
    ReadPod {
        worker: WorkerId,
        holder: Holder,
    },
    /// A live read of the pool. The blanks were all seen before it is sent.
    ReadLedger {
        blanks: Vec<Blank>,
    },
    /// If it succeeds, it is the swap that first recorded each of `never_opened`.
    WriteLedger {
        ledger: Ledger,
        never_opened: Vec<Blank>,
    },
}

/// Why a lease's spec is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Assign,
    /// The holder is absent, replaced or finished, or uses another lease.
    Reclaim,
    GivenUp,
    /// The pool's range no longer has this worker ID.
    OutOfRange,
    Terms,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The lease as read or written, and the reply's `Date`.
    Lease(Box<Lease>, UnixMs),
    NoLease,
    /// Whether a pod with the holder's UID exists and has not finished.
    Pod {
        alive: bool,
    },
    Ledger(Ledger),
    Failed(Failure),
}

/// What the driver knows, from its caches.
pub struct Surroundings<'a> {
    pub pool: &'a Pool,
    /// A pool that is not ready takes no new holders.
    pub ready: bool,
    /// The scheduled, unfinished pods that ask for this pool, oldest first.
    pub pods: &'a [&'a Holder],
    pub admits_namespace: &'a dyn Fn(&str) -> bool,
    /// The operator's belief about the API server's clock.
    pub now: UnixMs,
}

#[derive(Debug, Default)]
#[must_use]
pub struct Plan {
    pub calls: Vec<Call>,
    /// Pods that can get no lease for now.
    pub waiting: Vec<(Holder, Wait)>,
    /// Leases whose mark is beyond any that the rules write.
    pub wild: Vec<WorkerId>,
    pub held: usize,
    pub cooling: usize,
    /// Those never opened included.
    pub free: usize,
    /// When time alone will give the allocator something to do.
    pub wake: Option<UnixMs>,
}

impl Plan {
    pub(super) fn wake_at(&mut self, time: UnixMs) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    pub(super) fn call(&mut self, call: impl FnOnce() -> Call) {
        if self.calls.len() < ROUND_LIMIT {
            self.calls.push(call());
        }
    }
}

/// Why a pod has no lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    PoolNotReady,
    NamespaceNotSelected,
    NamespaceAtCap { cap: usize },
    PoolFull { next_free: Option<UnixMs> },
}

/// What a pool's status remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub version: Version,
    pub opened: WorkerSet,
    pub fence: UnixMs,
}

/// A reply that showed a lease with no status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blank {
    pub(super) worker: WorkerId,
    pub(super) version: Version,
    pub(super) date: UnixMs,
}
