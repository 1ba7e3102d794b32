//! A pod's checkpoint file.
//!
//! It lives on a private in-memory volume, so it outlasts the container but never the node's memory, and needs no sync. The
//! lock keeps two processes from resuming at one point.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use snowlease_core::lease::issuer::Checkpoint;

use crate::checksummed::Format;

const FORMAT: Format = Format { kind: "snowlease-checkpoint", version: "1" };

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored<C> {
    /// A pod restored from another's volume must not resume its window.
    pod_uid: String,
    #[serde(flatten)]
    checkpoint: C,
}

pub struct CheckpointFile {
    file: File,
    pod_uid: String,
}

impl CheckpointFile {
    /// Waits for the lock. A missing or damaged checkpoint gives the default, which holds no window.
    pub fn open(folder: &Path, pod_uid: &str) -> anyhow::Result<(Self, Checkpoint)> {
        let path = folder.join("checkpoint");
        let mut bytes = Vec::new();
        let mut open = || -> io::Result<File> {
            let mut file =
                File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
            file.lock()?;
            file.read_to_end(&mut bytes)?;
            Ok(file)
        };
        let file = open().with_context(|| format!("cannot use {}; mount a writable volume there", path.display()))?;
        let checkpoint = match FORMAT.decode::<Stored<Checkpoint>>(&bytes) {
            Ok(stored) if stored.pod_uid == pod_uid => stored.checkpoint,
            _ if bytes.is_empty() => Checkpoint::default(),
            unusable => {
                let cause = unusable.map_or_else(|error| error.to_string(), |_| "it is another pod's".to_owned());
                tracing::warn!(cause, "the checkpoint is unusable, so the old window counts as spent");
                Checkpoint::default()
            }
        };
        Ok((Self { file, pod_uid: pod_uid.to_owned() }, checkpoint))
    }

    pub fn save(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        let line = FORMAT.encode(&Stored { pod_uid: self.pod_uid.clone(), checkpoint })?;
        self.file.write_all_at(line.as_bytes(), 0)
    }
}

#[cfg(test)]
mod tests {
    use snowlease_core::time::UnixMs;

    use super::*;

    fn saved_by(uid: &str) -> (tempfile::TempDir, Checkpoint) {
        let folder = tempfile::tempdir().unwrap();
        let checkpoint = Checkpoint { point: UnixMs(7), ..Checkpoint::default() };
        let (file, _) = CheckpointFile::open(folder.path(), uid).unwrap();
        file.save(&Checkpoint { point: UnixMs(1_000_000), ..checkpoint.clone() }).unwrap();
        file.save(&checkpoint).unwrap();
        (folder, checkpoint)
    }

    #[test]
    fn the_same_pod_resumes_from_the_last_save_even_if_that_was_shorter() {
        let (folder, checkpoint) = saved_by("a");
        assert_eq!(CheckpointFile::open(folder.path(), "a").unwrap().1, checkpoint);
    }

    #[test]
    fn a_checkpoint_of_format_1_opens_whole() {
        let (folder, sample) = (tempfile::tempdir().unwrap(), include_str!("../../../tests/formats/1/checkpoint"));
        let path = folder.path().join("checkpoint");
        std::fs::write(&path, sample).unwrap();
        let (file, checkpoint) = CheckpointFile::open(folder.path(), "1d68b71a-2d64-4609-b872-b7d106e7180b").unwrap();
        assert_eq!(checkpoint.window.unwrap().end, UnixMs(1_798_233_112_613));
        file.save(&checkpoint).unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap(), sample);
    }

    #[test]
    fn another_pod_resumes_nothing() {
        let (folder, _) = saved_by("a");
        assert_eq!(CheckpointFile::open(folder.path(), "b").unwrap().1, Checkpoint::default());
    }

    #[test]
    fn a_damaged_checkpoint_resumes_nothing() {
        let (folder, _) = saved_by("a");
        let path = folder.path().join("checkpoint");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(":7,", ":6,")).unwrap();
        assert_eq!(CheckpointFile::open(folder.path(), "a").unwrap().1, Checkpoint::default());
    }
}
