//! How an operator that outlives a restore of etcd notices it, and what it then owes.
//!
//! Every replica keeps raising its own number in one [`Heartbeat`], by compare-and-swap. No pod may write that object,
//! so only a restore can show a replica a lower number than it was told is stored. Marks would be no evidence: a pod
//! can lower its own, and could then fence everyone.
//!
//! The fence is written into the heartbeat as a debt before it is made. So it is made once however many replicas
//! notice, and is finished by another if the first dies. The heartbeat is stored as JSON, so these names cannot change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fence::Bounds;
use crate::time::UnixMs;

/// Beyond this many, the replica that has been silent for longest is dropped.
pub const MOST_REPLICAS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    /// Each replica's last beat. With one number for all, a replica that started after a restore would count past what
    /// a survivor remembers, and hide the restore from it.
    beats: BTreeMap<String, u64>,
    /// The highest beat of a replica that was dropped.
    dropped: u64,
    /// When the last fence that stopped the sequences began.
    #[serde(rename = "sequencesStoppedMs")]
    sequences_stopped: UnixMs,
    /// The last one that was noticed.
    restore: Option<Restore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// The restore came after this.
    #[serde(rename = "lastContactMs")]
    pub last_contact: UnixMs,
    #[serde(rename = "noticedMs")]
    pub noticed: UnixMs,
    /// Beyond every window that the restore can have forgotten.
    #[serde(rename = "floorMs")]
    pub floor: UnixMs,
    /// Whether some pool or lease may still lack the floor.
    pub owes_floors: bool,
    /// Whether the sequences are still to be stopped.
    pub owes_stops: bool,
    /// An administrator's word that the steps which no program can see are done.
    acknowledged: bool,
}

impl Restore {
    pub fn is_fenced(&self) -> bool {
        !self.owes_floors && !self.owes_stops
    }
}

/// What one run of the fence completed, whoever ran it.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub began: UnixMs,
    /// A floor that every pool and lease now has. `None` if some pool was left out or failed.
    pub common_floor: Option<UnixMs>,
    pub has_stopped_sequences: bool,
}

impl Heartbeat {
    /// The restore that still needs an administrator.
    pub fn open_restore(&self) -> Option<Restore> {
        self.restore.filter(|restore| !restore.acknowledged)
    }

    pub fn note_fence(&mut self, Progress { began, common_floor, has_stopped_sequences }: Progress) {
        if has_stopped_sequences {
            self.sequences_stopped = self.sequences_stopped.max(began);
        }
        if let Some(restore) = &mut self.restore {
            restore.owes_floors &= common_floor < Some(restore.floor);
            restore.owes_stops &= !(has_stopped_sequences && began >= restore.noticed);
        }
    }

    /// Closes the open restore, unless its fence is incomplete. Returns that restore either way.
    pub fn acknowledge(&mut self) -> Option<Restore> {
        let open = self.open_restore()?;
        self.restore = Some(Restore { acknowledged: open.is_fenced(), ..open });
        Some(open)
    }

    fn last_beat(&self) -> u64 {
        self.beats.values().copied().max().unwrap_or(0)
    }

    /// The replica's last beat. For one that is not listed, the highest that it can have had.
    fn beat_of(&self, replica: &str) -> u64 {
        self.beats.get(replica).copied().unwrap_or(self.dropped)
    }

    fn set_beat(&mut self, replica: &str, beat: u64) {
        self.beats.insert(replica.to_owned(), beat);
        if self.beats.len() > MOST_REPLICAS {
            self.dropped = self.beats.values().copied().min().unwrap_or(0).max(self.dropped);
            self.beats.retain(|_, beat| *beat > self.dropped);
        }
    }
}

/// The heartbeat in a reply from the API server, never from a cache.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// Of the object that holds it. One that was deleted and made again proves nothing.
    pub uid: String,
    pub heartbeat: Heartbeat,
    /// The API server's time.
    pub now: UnixMs,
}

/// One replica's memory, which is all that a restore does not take back.
#[derive(Clone, Debug)]
pub struct Lookout {
    replica: String,
    /// The success reply to its last write.
    last: Option<Sighting>,
    /// Of all pools together, at that time.
    bounds: Bounds,
    /// Beyond the windows of pools that have been deleted.
    past_windows_end: UnixMs,
}

impl Lookout {
    pub fn new(replica: String) -> Self {
        Self { replica, last: None, bounds: Bounds::default(), past_windows_end: UnixMs(0) }
    }

    pub fn has_gone_back(&self, read: &Sighting) -> bool {
        self.last.as_ref().is_some_and(|last| {
            last.uid == read.uid && read.heartbeat.beat_of(&self.replica) < last.heartbeat.beat_of(&self.replica)
        })
    }

    /// What to swap in for `read`. `pools` are the bounds of all pools, listed before it.
    #[must_use]
    pub fn next_beat(&self, read: &Sighting, pools: Bounds) -> Heartbeat {
        let mut next = read.heartbeat.clone();
        if let Some(last) = self.last.as_ref().filter(|_| self.has_gone_back(read)) {
            next.restore = Some(self.restore(last, read, pools));
        }
        // Numbers from before a restore are not used again, so that a second one to an older snapshot shows too.
        let remembered = self.last.as_ref().map_or(0, |last| last.heartbeat.last_beat());
        next.set_beat(&self.replica, next.last_beat().max(remembered).saturating_add(1));
        next
    }

    /// Takes the success reply to the swap, and the `pools` that went into it.
    pub fn handle_written(&mut self, written: Sighting, pools: Bounds) {
        if self.bounds.with(pools) != pools {
            self.past_windows_end = self.past_windows_end.max(self.bounds.end(written.now));
        }
        self.bounds = pools;
        self.last = Some(written);
    }

    fn restore(&self, last: &Sighting, read: &Sighting, pools: Bounds) -> Restore {
        // The snapshot is older than `last`. So whatever is newer than `last` was written since the restore.
        let last_noticed = last.heartbeat.restore.map(|restore| restore.noticed);
        let noticed_by_another = read.heartbeat.restore.filter(|restore| Some(restore.noticed) > last_noticed);
        let restore = noticed_by_another.unwrap_or(Restore {
            last_contact: last.now,
            noticed: read.now,
            floor: UnixMs(0),
            owes_floors: true,
            // Stopping them again would void the floors that the administrator has given since.
            owes_stops: read.heartbeat.sequences_stopped <= last.heartbeat.sequences_stopped,
            acknowledged: false,
        });
        // Not the pools' present floors: those may be this restore's fence already.
        let bounds = self.bounds.with(Bounds { floor: UnixMs(0), ..pools });
        let floor = bounds.end(restore.noticed).max(self.past_windows_end);
        if floor > restore.floor {
            Restore { floor, owes_floors: true, acknowledged: false, ..restore }
        } else {
            restore
        }
    }
}
