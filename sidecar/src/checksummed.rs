//! The format of the sidecar's files: one line with a kind, a format version, a checksum and JSON.
//!
//! ```text
//! snowlease-mark 1 0a1b2c3d {"mark":1798227705000,...}
//! ```

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is not a {0} file")]
    OtherKind(&'static str),
    #[error("it has format version {0}, which only a newer snowlease can read")]
    OtherVersion(String),
    #[error("its checksum does not match")]
    Checksum,
    #[error("its content does not fit its format: {0}")]
    Content(#[from] serde_json::Error),
}

#[derive(Clone, Copy)]
pub struct Format {
    pub kind: &'static str,
    pub version: &'static str,
}

impl Format {
    pub fn encode(self, value: &impl Serialize) -> serde_json::Result<String> {
        let json = serde_json::to_string(value)?;
        Ok(format!("{} {} {} {json}\n", self.kind, self.version, checksum(&json)))
    }

    /// Replaces the file at `path`. After a crash it holds the old value or the new, and once this returns, the new.
    pub fn write_durably(self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(self.encode(value)?.as_bytes())?;
        file.sync_all()?;
        std::fs::rename(draft, path)?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    }

    /// Reads the first line. What follows it is left over from a longer one.
    pub fn decode<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, FormatError> {
        let text = String::from_utf8_lossy(bytes);
        match text.lines().next().unwrap_or_default().splitn(4, ' ').collect::<Vec<_>>()[..] {
            [kind, version, ..] if kind == self.kind && version != self.version => {
                Err(FormatError::OtherVersion(version.to_owned()))
            }
            [kind, _, sum, json] if kind == self.kind && sum == checksum(json) => Ok(serde_json::from_str(json)?),
            [kind, ..] if kind == self.kind => Err(FormatError::Checksum),
            _ => Err(FormatError::OtherKind(self.kind)),
        }
    }
}

fn checksum(json: &str) -> String {
    format!("{:08x}", crc32fast::hash(json.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { kind: "snowlease-test", version: "1" };

    #[test]
    fn no_flipped_bit_and_no_cut_opens_as_another_value() {
        let line = FORMAT.encode(&1_798_227_705_000_i64).unwrap().trim_end().as_bytes().to_vec();
        assert_eq!(FORMAT.decode::<i64>(&line).unwrap(), 1_798_227_705_000);
        for at in 0..line.len() {
            assert!(FORMAT.decode::<i64>(&line[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut damaged = line.clone();
                damaged[at] ^= 1 << bit;
                assert!(FORMAT.decode::<i64>(&damaged).is_err(), "byte {at}, bit {bit}");
            }
        }
    }

    #[test]
    fn a_newer_version_is_named_as_such() {
        let line = Format { version: "2", ..FORMAT }.encode(&1).unwrap();
        assert!(
            matches!(FORMAT.decode::<i64>(line.as_bytes()), Err(FormatError::OtherVersion(version)) if version == "2")
        );
    }
}
