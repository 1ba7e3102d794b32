//! The files that stand in for the API server: one for each counter in `DIR/counters`, synced before it is relied on.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::stored::CounterSpec;
use snowlease_crds::{IdCounter, IdCounterSpec};

use super::lock::FolderLock;
use crate::checksummed::{Format, FormatError};

pub const NAMESPACE: &str = "local";
const COUNTER: Format = Format { kind: "snowlease-counter", version: "1" };

pub struct CounterFiles {
    lock: Arc<FolderLock>,
    folder: PathBuf,
}

impl CounterFiles {
    pub fn new(lock: &Arc<FolderLock>) -> Self {
        Self { lock: lock.clone(), folder: lock.path().join("counters") }
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{}.count", IdCounter::name_for(NAMESPACE, key)))
    }

    pub fn read(&self, key: &str) -> anyhow::Result<Option<Counter>> {
        read_counter(&self.path(key))
    }

    /// The counters whose files' names begin so.
    pub fn read_named(&self, beginnings: &[&str]) -> anyhow::Result<Vec<Counter>> {
        std::fs::create_dir_all(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))?;
        let mut counters = Vec::new();
        for entry in self.folder.read_dir().with_context(|| format!("cannot list {}", self.folder.display()))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let rest = name.strip_prefix(NAMESPACE).unwrap_or_default();
            if name.ends_with(".count") && beginnings.iter().any(|beginning| rest.starts_with(beginning)) {
                counters.extend(read_counter(&self.folder.join(name))?);
            }
        }
        Ok(counters)
    }

    pub fn create(&self, spec: CounterSpec) -> anyhow::Result<Counter> {
        let (name, uid) = (IdCounter::name_for(NAMESPACE, &spec.key), uuid::Uuid::new_v4().to_string());
        self.write(Counter { name, uid, spec, ..Counter::default() })
    }

    /// Returns it with its new version.
    pub fn write(&self, counter: Counter) -> anyhow::Result<Counter> {
        let mut object = IdCounter::new(&counter.name, IdCounterSpec { settings: counter.spec });
        object.metadata.uid = Some(counter.uid);
        object.metadata.resource_version = Some(fastrand::u64(..).to_string());
        object.status = counter.status;
        self.lock.check().map_err(|loss| anyhow!("{loss}"))?;
        save(&self.path(&object.spec.settings.key), COUNTER, &object)?;
        Ok(Counter::from(&object))
    }

    pub fn remove(&self, key: &str) -> anyhow::Result<()> {
        std::fs::remove_file(self.path(key)).with_context(|| format!("cannot delete {}", self.path(key).display()))
    }
}

fn read_counter(path: &Path) -> anyhow::Result<Option<Counter>> {
    let object: Option<IdCounter> = load(path, COUNTER, "delete it, then give the sequence a floor")?;
    Ok(object.as_ref().map(Counter::from))
}

pub fn load<T: DeserializeOwned>(path: &Path, format: Format, remedy: &str) -> anyhow::Result<Option<T>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    format.decode(&bytes).map(Some).map_err(|error| match error {
        FormatError::OtherVersion(_) => anyhow!("cannot use {}: {error}", path.display()),
        _ => anyhow!("{} is damaged: {error}; {remedy}", path.display()),
    })
}

pub fn save(path: &Path, format: Format, content: &impl Serialize) -> anyhow::Result<()> {
    format.write_durably(path, content).with_context(|| format!("cannot write {}", path.display()))
}
