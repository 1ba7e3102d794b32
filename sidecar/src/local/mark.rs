//! Local mode's mark: a time on disk that no issued ID has reached.
//!
//! The mark is synced before a tick below it is used. Under steady use the control thread keeps it ahead, so callers do not
//! wait for the disk; an idle server writes nothing. A lock on the folder keeps out a second process.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use snowlease_core::clock::IdClock;
use snowlease_core::id::generator::Window;
use snowlease_core::id::layout::Layout;
use snowlease_core::id::terms::Terms;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::issuer::Checkpoint;
use snowlease_core::time::UnixMs;
use tokio::sync::watch;

use crate::checksummed::Format;

const FORMAT: Format = Format { kind: "snowlease-mark", version: "1" };
/// How far ahead of use the mark is put, and so how far a crash moves timestamps ahead.
const AHEAD_MS: i64 = 2_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    layout: Layout,
    mark: UnixMs,
    /// Lets `--on-clock-rollback refuse` notice a step back across a restart.
    latest_wall: UnixMs,
}

pub struct MarkFile {
    path: PathBuf,
    layout: Layout,
    _locked_folder: File,
    /// Whether the last mark has been written. Held while writing.
    released: Mutex<bool>,
    synced: AtomicI64,
    wanted: watch::Sender<Stored>,
}

impl MarkFile {
    pub fn open(folder: &Path, worker: WorkerId, terms: Terms) -> anyhow::Result<(Arc<Self>, Checkpoint)> {
        let (path, layout) = (folder.join("mark"), terms.layout);
        let locked = lock(folder)?;
        let stored = match fs::read(&path) {
            Ok(bytes) => FORMAT.decode(&bytes).with_context(|| {
                format!(
                    "the mark in {} is damaged or unreadable, so IDs could repeat. If the clock is past the newest ID \
                     made here, delete the file; otherwise use a new folder with another --worker-id",
                    path.display()
                )
            })?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Stored { layout, mark: UnixMs(0), latest_wall: UnixMs(0) }
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
        };
        ensure!(
            stored.layout == layout,
            "{} has made IDs with the layout {}, and the layout {layout} could repeat them; use the same layout or a new folder",
            folder.display(),
            stored.layout
        );
        let (synced, wanted) = (AtomicI64::new(stored.mark.0), watch::Sender::new(stored));
        let file = Self { path, layout, _locked_folder: locked, released: Mutex::new(false), synced, wanted };
        file.write(stored, false).with_context(|| format!("cannot write {}", file.path.display()))?;
        let checkpoint = Checkpoint {
            window: Some(Window { worker, start: UnixMs(0), end: UnixMs(i64::MAX), terms }),
            point: stored.mark,
            clock: IdClock::after(stored.latest_wall),
            ..Checkpoint::default()
        };
        Ok((Arc::new(file), checkpoint))
    }

    /// Returns once the mark on disk is at or above the checkpoint's point.
    pub fn save(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        let room_ms = UnixMs(self.synced.load(Ordering::Acquire)) - checkpoint.point;
        let mark = checkpoint.point + AHEAD_MS;
        let ahead = Stored { layout: self.layout, mark, latest_wall: checkpoint.clock.latest_wall() };
        if room_ms < 0 {
            return self.write(ahead, false);
        }
        if room_ms < AHEAD_MS / 2 {
            self.wanted.send_replace(ahead);
        }
        Ok(())
    }

    pub async fn keep_ahead(self: Arc<Self>) -> anyhow::Result<()> {
        let mut wanted = self.wanted.subscribe();
        loop {
            wanted.changed().await?;
            let (file, stored) = (self.clone(), *wanted.borrow_and_update());
            // A failure is met again, and reported, by the request that reaches the mark.
            let _ = tokio::task::spawn_blocking(move || file.write(stored, false)).await?;
        }
    }

    /// Lowers the mark to what was really used. Nothing may be issued afterwards.
    pub fn release(&self, point: UnixMs, latest_wall: UnixMs) -> io::Result<()> {
        self.write(Stored { layout: self.layout, mark: point, latest_wall }, true)
    }

    fn write(&self, stored: Stored, is_last: bool) -> io::Result<()> {
        let mut released = self.released.lock().unwrap_or_else(PoisonError::into_inner);
        if *released || !is_last && stored.mark.0 < self.synced.load(Ordering::Acquire) {
            return Ok(());
        }
        FORMAT.write_durably(&self.path, &stored)?;
        self.synced.store(stored.mark.0, Ordering::Release);
        *released = is_last;
        Ok(())
    }
}

fn lock(folder: &Path) -> anyhow::Result<File> {
    let opened = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let file = opened.with_context(|| format!("cannot use {} as a folder", folder.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another snowlease is already using {}; stop it, or choose another folder and another --worker-id",
            folder.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", folder.display())),
    }
}
