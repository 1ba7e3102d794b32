//! Keeps a folder to one server.
//!
//! A lock on the folder keeps out a second process, until the folder is deleted or moved and another is made in its place.
//! So a server checks that its path still leads to the folder that it locked, and stops if not. It also holds a name that
//! stands for the path and cannot be deleted, on which a server that comes after it waits.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};

use crate::clock;

/// Longer than a server takes to notice that its folder is gone, and to end.
const LONGEST_SUCCESSION_MS: i64 = 8_000;
const SUCCESSION_POLL: Duration = Duration::from_millis(25);

pub struct FolderLock {
    path: PathBuf,
    locked: File,
    _name: Option<UnixDatagram>,
}

impl FolderLock {
    pub fn take(path: &Path) -> anyhow::Result<Self> {
        let opened = fs::create_dir_all(path).and_then(|()| File::open(path));
        let locked = opened.with_context(|| format!("cannot use {} as a folder", path.display()))?;
        match locked.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), locked, _name: await_name(path) }),
            Err(TryLockError::WouldBlock) => bail!(
                "another snowlease is already using {}; stop it, or choose another folder and another --worker-id",
                path.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if the folder is gone from its path. Any other trouble with it is left for a write to meet.
    pub fn check(&self) -> io::Result<()> {
        let is_gone = match (fs::metadata(&self.path), self.locked.metadata()) {
            (Ok(there), Ok(ours)) => (there.dev(), there.ino()) != (ours.dev(), ours.ino()),
            (Err(error), _) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
            (Ok(_), Err(_)) => false,
        };
        if is_gone {
            return Err(io::Error::other(format!("the folder {} was deleted or moved", self.path.display())));
        }
        Ok(())
    }
}

/// The name is an abstract socket's. It is only waited for, and never required: containers that share a network may each
/// have a folder of their own at one path.
fn await_name(path: &Path) -> Option<UnixDatagram> {
    let hash = crc32fast::hash(path.canonicalize().ok()?.as_os_str().as_encoded_bytes());
    let name = SocketAddr::from_abstract_name(format!("snowlease-folder-{hash:08x}")).ok()?;
    let deadline = clock::mono() + LONGEST_SUCCESSION_MS;
    loop {
        match UnixDatagram::bind_addr(&name) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && clock::mono() < deadline => {
                std::thread::sleep(SUCCESSION_POLL);
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                tracing::warn!("another snowlease has a different folder at this path, and needs its own --worker-id");
                return None;
            }
            bound => return bound.ok(),
        }
    }
}
