//! Gives a mark to a lease that has none.
//!
//! A blank lease is either new or has lost its mark, and only the pool's record of worker IDs ever opened tells which.
//! The order is what makes this safe: first a reply shows the lease blank, then the record is read. The reply's plain date
//! is used only if this operator's own swap, after that, added the worker ID to the record. Otherwise the mark goes beyond
//! every window that could be out. Either way it is written against the version that was seen blank.

use std::collections::BTreeMap;

use super::round::{Blank, Call, Ledger, Plan, Surroundings};
use crate::id::workers::{WorkerId, WorkerSet};
use crate::lease::model::{Lease, Status, beyond_every_window};
use crate::time::UnixMs;

/// Another operator's new lease is left alone this long. Finding it already recorded would cool it for nothing.
const GRACE_MS: i64 = 3_000;

/// How far a blank lease has come on its way to a mark.
#[derive(Clone, Copy, Debug)]
enum Progress {
    /// Known only from the watch, which gives no date.
    Noticed { at: UnixMs },
    /// A reply has shown it blank. The record is to be read next.
    Seen(Blank),
    /// The record, read after that reply, has told whether it is new. The mark is to be written next.
    Judged { blank: Blank, fence: UnixMs, never_opened: bool },
}

#[derive(Clone, Debug, Default)]
pub(super) struct FirstMarks {
    ledger: Ledger,
    /// Worker IDs seen with a status, and the highest fence seen on a lease: what a pool that was made again must relearn.
    found: WorkerSet,
    found_fence: UnixMs,
    progress: BTreeMap<WorkerId, Progress>,
}

impl FirstMarks {
    pub fn fence(&self) -> UnixMs {
        self.ledger.fence.max(self.found_fence)
    }

    pub fn recorded(&self) -> &WorkerSet {
        &self.ledger.opened
    }

    pub fn was_opened(&self, worker: WorkerId) -> bool {
        self.ledger.opened.contains(worker) || self.found.contains(worker)
    }

    pub fn handle_ledger(&mut self, ledger: Ledger) {
        if ledger.version >= self.ledger.version {
            self.ledger = ledger;
        }
    }

    pub fn handle_lease(&mut self, lease: &Lease) {
        self.found_fence = self.found_fence.max(lease.spec.fence);
        if lease.status.is_some() {
            self.found.insert(lease.worker);
        }
    }

    pub fn handle_lease_reply(&mut self, lease: &Lease, date: UnixMs) {
        if lease.status.is_none() && self.seen(lease.worker).is_none_or(|blank| blank.version != lease.version) {
            let blank = Blank { worker: lease.worker, version: lease.version, date };
            self.progress.insert(lease.worker, Progress::Seen(blank));
        }
    }

    fn seen(&self, worker: WorkerId) -> Option<Blank> {
        match self.progress.get(&worker)? {
            Progress::Noticed { .. } => None,
            Progress::Seen(blank) | Progress::Judged { blank, .. } => Some(*blank),
        }
    }

    pub fn plan(&mut self, leases: &BTreeMap<WorkerId, Lease>, around: &Surroundings<'_>, plan: &mut Plan) {
        self.progress.retain(|worker, _| leases.get(worker).is_some_and(|lease| lease.status.is_none()));
        let mut blanks = Vec::new();
        for lease in leases.values().filter(|lease| lease.status.is_none()) {
            let worker = lease.worker;
            match *self.progress.entry(worker).or_insert(Progress::Noticed { at: around.now }) {
                Progress::Noticed { at } if (at..at + GRACE_MS).contains(&around.now) => plan.wake_at(at + GRACE_MS),
                Progress::Seen(blank) if blank.version == lease.version => blanks.push(blank),
                Progress::Judged { blank, fence, never_opened } if blank.version == lease.version => {
                    let mark = if never_opened {
                        blank.date.max(fence)
                    } else {
                        beyond_every_window(blank.date, fence, around.pool.terms.max_window_ms)
                    };
                    let mut status = Status { start: mark, mark, token: String::new(), phase: None, given_up_by: None };
                    let marked = Lease { status: Some(status.clone()), ..lease.clone() };
                    status.phase = Some(marked.phase_at(around.now, fence));
                    plan.call(|| Call::WriteStatus { worker, version: blank.version, status });
                }
                // The grace is over, or the lease has changed since it was seen: start again from a reply.
                _ => plan.call(|| Call::ReadLease { worker }),
            }
        }
        // The record is also read when the leases know more than it does, as after the pool was made again.
        if !blanks.is_empty() || !self.ledger.opened.contains_all(&self.found) || self.ledger.fence < self.found_fence {
            plan.calls.push(Call::ReadLedger { blanks });
        }
    }

    /// Takes a live read of the record, and returns the swap that adds what it lacks.
    #[must_use]
    pub fn handle_ledger_read(&mut self, blanks: Vec<Blank>, read: Ledger) -> Option<Call> {
        self.ledger = read.clone();
        let mut ledger = Ledger { fence: self.fence(), ..read.clone() };
        ledger.opened.insert_all(&self.found);
        let (opened_before, never_opened): (Vec<_>, Vec<_>) =
            blanks.into_iter().partition(|blank| ledger.opened.contains(blank.worker));
        // The cautious verdict is safe at once. The other waits until this operator's swap has succeeded.
        self.judge(opened_before, false);
        never_opened.iter().for_each(|blank| ledger.opened.insert(blank.worker));
        (ledger != read).then_some(Call::WriteLedger { ledger, never_opened })
    }

    pub fn handle_ledger_written(&mut self, never_opened: Vec<Blank>, ledger: Ledger) {
        self.handle_ledger(ledger);
        self.judge(never_opened, true);
    }

    fn judge(&mut self, blanks: Vec<Blank>, never_opened: bool) {
        let fence = self.fence();
        for blank in blanks {
            self.progress.insert(blank.worker, Progress::Judged { blank, fence, never_opened });
        }
    }
}
