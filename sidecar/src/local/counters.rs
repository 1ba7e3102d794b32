//! Sequences without a cluster. The manifests and the rules are the same; files stand in for the API server.
//!
//! Each counter is a file in `DIR/counters`, synced before its values are used. `DIR/known-counters` stands in for the
//! annotation by which a sequence remembers its counter, so a deleted file is noticed as a lost count.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, anyhow, bail, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use snowlease_core::sequence::client::{CounterCall, CounterError, CounterReply};
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::{Edit, Sequence, next_edit};
use snowlease_core::sequence::readiness::{Readiness, Reason};
use snowlease_crds::{IdCounter, IdSequence};

use super::lock::FolderLock;
use crate::checksummed::{Format, FormatError};
use crate::clock;
use crate::sequence::Counters;

const NAMESPACE: &str = "local";
const COUNTER: Format = Format { kind: "snowlease-counter", version: "1" };
const MEMORY: Format = Format { kind: "snowlease-sequences", version: "1" };

/// The counters of one folder.
pub struct Folder {
    lock: Arc<FolderLock>,
    files: PathBuf,
    counters: Mutex<BTreeMap<String, IdCounter>>,
}

impl Folder {
    pub fn open(lock: &Arc<FolderLock>, manifests: &[PathBuf]) -> anyhow::Result<Self> {
        let folder = lock.path();
        let mut this = Self { lock: lock.clone(), files: folder.join("counters"), counters: Mutex::default() };
        let mut counters = BTreeMap::new();
        for path in manifests {
            for sequence in super::manifests::read(path)? {
                let key = sequence.key();
                ensure!(!counters.contains_key(&key), "two sequences have the key {key:?}; remove one");
                let counter =
                    this.settle(folder, &sequence).with_context(|| format!("cannot use the sequence {key:?}"))?;
                counters.insert(key, counter);
            }
        }
        this.counters = counters.into();
        Ok(this)
    }

    fn answer(&self, key: &str, call: CounterCall) -> CounterReply {
        let mut counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = counters.get_mut(key).ok_or(CounterError::NotFound)?;
        if let CounterCall::Swap { version, advance } = call {
            let count = kept.status.as_ref().filter(|_| kept.resource_version().unwrap_or_default() == version);
            let count = advance.applied_to(count.ok_or(CounterError::Conflict)?);
            let mut counter = IdCounter { status: Some(count), ..kept.clone() };
            counter.metadata.resource_version = Some(fastrand::u64(..).to_string());
            self.lock.check().map_err(|loss| CounterError::Disk(loss.to_string()))?;
            save(&self.path(&counter.name_any()), COUNTER, &counter)
                .map_err(|error| CounterError::Disk(format!("{error:#}")))?;
            *kept = counter;
        }
        Ok((Counter::from(&*kept), clock::read().wall))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.files.join(format!("{name}.count"))
    }

    /// Does for one sequence what the operator would.
    fn settle(&self, folder: &Path, manifest: &IdSequence) -> anyhow::Result<IdCounter> {
        manifest.resolve()?;
        std::fs::create_dir_all(&self.files).with_context(|| format!("cannot create {}", self.files.display()))?;
        let name = IdCounter::name_for(NAMESPACE, &manifest.key());
        let (counter_path, memory_path) = (self.path(&name), folder.join("known-counters"));
        let mut counter: Option<IdCounter> = load(&counter_path, COUNTER, "delete it, then give the sequence a floor")?;
        let mut memory: BTreeMap<String, String> = load(&memory_path, MEMORY, "delete it")?.unwrap_or_default();
        let mut sequence = Sequence {
            namespace: NAMESPACE.into(),
            name: manifest.name_any(),
            uid: name.clone(),
            spec: manifest.spec.settings.clone(),
            noted_counter: memory.get(&name).cloned(),
            ..Sequence::default()
        };

        let now = clock::read().wall;
        while let Some(edit) = next_edit(Some(&sequence), counter.as_ref().map(Counter::from).as_ref(), now) {
            let counter = counter.get_or_insert_with(|| IdCounter::new(&name, Default::default()));
            counter.metadata.uid.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
            match edit {
                Edit::CreateCounter(spec) | Edit::WriteSpec(spec) => counter.spec.settings = spec,
                Edit::WriteCount(count) => counter.status = Some(count),
                Edit::Remember(uid) => {
                    memory.insert(name.clone(), uid.clone());
                    save(&memory_path, MEMORY, &memory)?;
                    sequence.noted_counter = Some(uid);
                }
            }
            save(&counter_path, COUNTER, counter)?;
        }

        let counter = counter.context("no counter was planned")?;
        match Readiness::of(&sequence, &sequence, &Counter::from(&counter), now).next {
            Err(unready) if unready.reason != Reason::Exhausted => {
                bail!("{} (its count is in {})", unready.message, counter_path.display())
            }
            _ => Ok(counter),
        }
    }
}

impl Counters for Folder {
    fn call<'a>(&'a self, key: &'a str, call: CounterCall) -> BoxFuture<'a, CounterReply> {
        async move { self.answer(key, call) }.boxed()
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
