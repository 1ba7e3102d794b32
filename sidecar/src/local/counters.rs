//! Sequences without a cluster. The manifests and the rules are the same; files stand in for the API server.
//!
//! Each counter is a file in `DIR/counters`, synced before its values are used. `DIR/known-counters` stands in for the
//! annotation by which a sequence remembers its counter, so a deleted file is noticed as a lost count.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, anyhow, bail, ensure};
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use snowlease_core::sequence::stored::Count as IdCounterStatus;
use snowlease_crds::api::Dated;
use snowlease_crds::counter_plan::{Edit, next_edit, status_of};
use snowlease_crds::{COUNTER_ANNOTATION, IdCounter, IdSequence};

use crate::checksummed::{Format, FormatError};
use crate::sequence::{SequenceError, clocks};

const NAMESPACE: &str = "local";
const COUNTER: Format = Format { kind: "snowlease-counter", version: "1" };
const MEMORY: Format = Format { kind: "snowlease-sequences", version: "1" };

/// The counters of one folder, which the caller has locked against other processes.
pub struct Folder {
    files: PathBuf,
    counters: Mutex<BTreeMap<String, IdCounter>>,
}

impl Folder {
    pub fn open(folder: &Path, manifests: &[PathBuf]) -> anyhow::Result<Self> {
        let mut this = Self { files: folder.join("counters"), counters: Mutex::default() };
        let mut counters = BTreeMap::new();
        for path in manifests {
            for mut sequence in super::manifests::read(path)? {
                sequence.metadata.namespace = Some(NAMESPACE.into());
                let key = sequence.key();
                ensure!(!counters.contains_key(&key), "two sequences have the key {key:?}; remove one");
                let counter =
                    this.settle(folder, sequence).with_context(|| format!("cannot use the sequence {key:?}"))?;
                counters.insert(key, counter);
            }
        }
        this.counters = counters.into();
        Ok(this)
    }

    pub fn read(&self, key: &str) -> Result<Dated<IdCounter>, SequenceError> {
        let counter = self.counters.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned();
        Ok(Dated { value: counter.ok_or(SequenceError::Unknown)?, date: clocks().wall })
    }

    pub fn swap(&self, key: &str, version: &str, count: IdCounterStatus) -> Result<Dated<IdCounter>, SequenceError> {
        let mut counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = counters.get_mut(key).filter(|kept| kept.resource_version().unwrap_or_default() == version);
        let kept = kept.ok_or(SequenceError::Contended)?;
        let mut counter = IdCounter { status: Some(count), ..kept.clone() };
        counter.metadata.resource_version = Some(fastrand::u64(..).to_string());
        save(&self.path(&counter.name_any()), COUNTER, &counter)
            .map_err(|error| SequenceError::Disk(format!("{error:#}")))?;
        kept.clone_from(&counter);
        Ok(Dated { value: counter, date: clocks().wall })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.files.join(format!("{name}.count"))
    }

    /// Does for one sequence what the operator would.
    fn settle(&self, folder: &Path, mut sequence: IdSequence) -> anyhow::Result<IdCounter> {
        sequence.resolve()?;
        std::fs::create_dir_all(&self.files).with_context(|| format!("cannot create {}", self.files.display()))?;
        let name = IdCounter::name_for(NAMESPACE, &sequence.key());
        let (counter_path, memory_path) = (self.path(&name), folder.join("known-counters"));
        let mut counter: Option<IdCounter> = load(&counter_path, COUNTER, "delete it, then give the sequence a floor")?;
        let mut memory: BTreeMap<String, String> = load(&memory_path, MEMORY, "delete it")?.unwrap_or_default();
        sequence.metadata.uid = Some(name.clone());
        sequence.annotations_mut().extend(memory.get(&name).map(|uid| (COUNTER_ANNOTATION.into(), uid.clone())));

        let now = clocks().wall;
        while let Some(step) = next_edit(Some(&sequence), counter.as_ref(), now) {
            let counter = counter.get_or_insert_with(|| IdCounter::new(&name, Default::default()));
            counter.metadata.uid.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
            match step {
                Edit::CreateCounter(spec) | Edit::WriteSpec(spec) => counter.spec.settings = spec,
                Edit::WriteCount(count) => counter.status = Some(count),
                Edit::Remember(uid) => {
                    memory.insert(name.clone(), uid.clone());
                    save(&memory_path, MEMORY, &memory)?;
                    sequence.annotations_mut().insert(COUNTER_ANNOTATION.into(), uid);
                }
            }
            save(&counter_path, COUNTER, counter)?;
        }

        let counter = counter.context("no counter was planned")?;
        let status = status_of(&sequence, &sequence, &counter, now);
        match status.conditions.into_iter().take(1).find(|ready| ready.status == "False" && ready.reason != "Exhausted")
        {
            Some(unready) => bail!("{} (its count is in {})", unready.message, counter_path.display()),
            None => Ok(counter),
        }
    }
}

fn load<T: DeserializeOwned>(path: &Path, format: Format, remedy: &str) -> anyhow::Result<Option<T>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    format.decode(&bytes).map(Some).map_err(|error| match error {
        FormatError::OtherVersion(_) => anyhow!("cannot use {}: {error}", path.display()),
        _ => anyhow!("{} is damaged: {error}; {remedy}", path.display()),
    })
}

fn save(path: &Path, format: Format, content: &impl Serialize) -> anyhow::Result<()> {
    format.write_durably(path, content).with_context(|| format!("cannot write {}", path.display()))
}
