//! Sequences without a cluster. The manifests and the rules are the same, and this does what the operator would.
//!
//! `DIR/known-counters` stands in for the annotation by which a sequence remembers its counter, so a deleted file is
//! noticed as a lost count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, bail, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use kube::ResourceExt;
use snowlease_core::sequence::client::{CounterCall, CounterError, CounterReply};
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::{Edit, Sequence};
use snowlease_core::sequence::pattern::{MOST_KEYS, Patterns, Role, Step, verdict_on};
use snowlease_core::sequence::readiness::{Readiness, Reason};
use snowlease_core::sequence::stored::SequenceSpec;
use snowlease_core::time::UnixMs;
use snowlease_crds::{IdCounter, IdSequence};

use super::counter_files::{CounterFiles, NAMESPACE, load, save};
use super::lock::FolderLock;
use crate::checksummed::Format;
use crate::clock;
use crate::sequence::Counters;

const MEMORY: Format = Format { kind: "snowlease-sequences", version: "1" };
/// How the files of patterns' roots and of the record's pages begin. So may those of plain keys.
const PATTERN_FILES: [&str; 2] = [".pattern", ".record-"];

/// The counters of one folder.
pub struct Folder(Mutex<State>);

struct State {
    files: CounterFiles,
    /// By each counter's name, the UID that its sequence has noted. And a checksum of its scramble, if it has one.
    memory: BTreeMap<String, String>,
    /// By the key of each one's counter.
    sequences: BTreeMap<String, Sequence>,
    /// The keys of the patterns' roots among them.
    roots: Vec<String>,
    /// The counters of plain sequences. Those of patterns' keys can be many, and are read from their files.
    kept: BTreeMap<String, Counter>,
    patterns: Patterns,
}

impl Folder {
    pub fn open(lock: &Arc<FolderLock>, manifests: &[PathBuf]) -> anyhow::Result<Self> {
        let mut state = State {
            files: CounterFiles::new(lock),
            memory: BTreeMap::new(),
            sequences: BTreeMap::new(),
            roots: Vec::new(),
            kept: BTreeMap::new(),
            patterns: Patterns::new(NAMESPACE, MOST_KEYS),
        };
        if !manifests.is_empty() {
            let memory_path = lock.path().join("known-counters");
            let stored: BTreeMap<_, _> = load(&memory_path, MEMORY, "delete it")?.unwrap_or_default();
            state.memory = stored.clone();
            for path in manifests {
                super::manifests::read(path)?.iter().try_for_each(|manifest| state.declare(manifest))?;
            }
            let started = state.start();
            // Once for all sequences. That is still before any of their counts is used.
            if state.memory != stored {
                save(&memory_path, MEMORY, &state.memory)?;
            }
            started?;
        }
        Ok(Self(state.into()))
    }
}

impl State {
    fn declare(&mut self, manifest: &IdSequence) -> anyhow::Result<()> {
        let (shown, key) = (manifest.key(), manifest.counter_key());
        ensure!(!self.sequences.contains_key(&key), "two sequences have the key {shown:?}; remove one");
        manifest.resolve().with_context(|| format!("cannot use the sequence {shown:?}"))?;
        let (name, spec) = (manifest.name_any(), manifest.spec.settings.clone());
        if spec.key_pattern.is_some() {
            let is_taken = self.roots.iter().filter_map(|root| self.sequences.get(root)).any(|it| it.name == name);
            ensure!(!is_taken, "two patterns have the name {name:?}; rename one");
            self.patterns.declare(&name, Some((&spec, UnixMs(0))));
            self.roots.push(key.clone());
        }
        let uid = IdCounter::name_for(NAMESPACE, &key);
        let noted_counter = self.memory.get(&uid).cloned();
        // In a cluster the sequence itself pins it. Here only the counter's file would, and that may be what is lost.
        let is_lost = noted_counter.is_some() && !self.files.path(&key).exists();
        ensure!(
            !is_lost || self.memory.get(&scramble_entry(&uid)) == scramble_checksum(&spec).as_ref(),
            "cannot use the sequence {shown:?}: its count is lost, and under another scramble no floor would keep its \
             values from repeating; restore the scramble that it had, or choose another key"
        );
        let sequence = Sequence { namespace: NAMESPACE.into(), name, uid, spec, noted_counter, ..Sequence::default() };
        self.sequences.insert(key, sequence);
        Ok(())
    }

    /// Roots come first, also those of patterns that are gone, as every other key depends on them.
    fn start(&mut self) -> anyhow::Result<()> {
        let mut roots = BTreeSet::from_iter(self.roots.clone());
        for counter in self.files.read_named(&PATTERN_FILES)? {
            let key = counter.spec.key.clone();
            roots.extend(matches!(Role::of(&key), Role::Root(_)).then(|| key.clone()));
            self.patterns.see(&key, Some(counter.into()));
        }
        let plain: Vec<_> = self.sequences.keys().filter(|key| !roots.contains(*key)).cloned().collect();
        for root in &roots {
            self.settle(root, false)?;
        }
        // Before a pattern refuses to start, so that the floor which it then gets is new to each of its keys too.
        let keys: Vec<_> =
            self.patterns.keys().filter(|it| !self.sequences.contains_key(*it)).map(String::from).collect();
        for key in keys {
            self.settle(&key, false)?;
        }
        for key in self.roots.clone().iter().chain(&plain) {
            let shown = if let Role::Root(pattern) = Role::of(key) { pattern } else { key };
            self.serve(key).with_context(|| format!("cannot use the sequence {shown:?}"))?;
        }
        Ok(())
    }

    fn serve(&mut self, key: &str) -> anyhow::Result<()> {
        let counter = self.settle(key, false)?;
        let sequence = self.sequences.get(key).context("it is not declared")?;
        if let Some(unready) = sequence.spec.key_pattern.as_ref().and_then(|_| self.patterns.rivalry(&sequence.name)) {
            bail!(unready.message);
        }
        let counter = counter.context("no counter was planned")?;
        let hindrance = sequence.spec.key_pattern.as_ref().and_then(|pattern| self.patterns.hindrance(pattern));
        let unready = Readiness::of(sequence, sequence, &counter, clock::read().wall).next.err().or(hindrance);
        if let Some(unready) = unready.filter(|it| !matches!(it.reason, Reason::Exhausted | Reason::TooManyCounters)) {
            bail!("{} (its count is in {})", unready.message, self.files.path(key).display());
        }
        match scramble_checksum(&sequence.spec) {
            Some(checksum) => self.memory.insert(scramble_entry(&sequence.uid), checksum),
            None => self.memory.remove(&scramble_entry(&sequence.uid)),
        };
        if Role::of(key) == Role::Count {
            self.kept.insert(key.into(), counter);
        }
        Ok(())
    }

    /// Makes every write that the plan has for this key, and returns its counter.
    fn settle(&mut self, key: &str, is_wanted: bool) -> anyhow::Result<Option<Counter>> {
        let (mut counter, now) = (self.files.read(key)?, clock::read().wall);
        while let Some(step) = self.patterns.next_step(key, self.sequences.get(key), counter.as_ref(), is_wanted, now) {
            match step {
                Step::Own(Edit::Remember(uid)) => self.remember(key, uid)?,
                Step::Own(edit) => counter = self.write(counter, edit)?,
                Step::Shared(old, edit) => drop(self.write(old.map(Arc::unwrap_or_clone), edit)?),
                Step::Drop => {
                    self.files.remove(key)?;
                    counter = None;
                }
            }
        }
        Ok(counter)
    }

    fn write(&mut self, old: Option<Counter>, edit: Edit) -> anyhow::Result<Option<Counter>> {
        let counter = match (edit, old) {
            (Edit::CreateCounter(spec), _) => self.files.create(spec)?,
            (Edit::WriteSpec(spec), Some(old)) => self.files.write(Counter { spec, ..old })?,
            (Edit::WriteCount(count), Some(old)) => self.files.write(Counter { status: Some(count), ..old })?,
            (edit, _) => bail!("{edit:?} was planned for no counter"),
        };
        self.patterns.see(&counter.spec.key, Some(counter.clone().into()));
        Ok(Some(counter))
    }

    fn remember(&mut self, key: &str, uid: String) -> anyhow::Result<()> {
        let sequence = self.sequences.get_mut(key).context("a note was planned for no sequence")?;
        self.memory.insert(sequence.uid.clone(), uid.clone());
        sequence.noted_counter = Some(uid);
        Ok(())
    }

    /// The counter of a key that a pattern serves, which is opened if it is new.
    fn open_key(&mut self, key: &str) -> anyhow::Result<Option<Counter>> {
        if self.patterns.member(key, None).is_none() {
            return Ok(None);
        }
        // A new key is the sign that a period may have ended, and that older keys are due to be closed.
        if !self.patterns.has_opened(key) {
            self.close_old_keys()?;
        }
        Ok(self.settle(key, true)?.filter(|counter| counter.spec.sequence.is_some()))
    }

    fn close_old_keys(&mut self) -> anyhow::Result<()> {
        let before = self.patterns.clone();
        for root in self.roots.clone() {
            self.settle(&root, false)?;
        }
        if !self.patterns.has_terms_of(&before) {
            let closed: Vec<_> =
                self.patterns.keys().filter(|key| self.patterns.is_closed(key)).map(String::from).collect();
            closed.iter().try_for_each(|key| self.settle(key, false).map(drop))?;
        }
        Ok(())
    }

    fn answer(&mut self, key: &str, call: CounterCall) -> CounterReply {
        let disk = |error: anyhow::Error| CounterError::Disk(format!("{error:#}"));
        let found = match self.kept.get(key) {
            Some(counter) => Some(counter.clone()),
            None => self.open_key(key).map_err(disk)?,
        };
        let Some(mut counter) = found else {
            let verdict = verdict_on(key, &self.patterns.offers());
            return Err(verdict.map_or(CounterError::NotFound, |verdict| CounterError::Withheld(verdict.into())));
        };
        if let CounterCall::Swap { version, advance } = call {
            let count = counter.status.as_ref().filter(|_| counter.version == version).ok_or(CounterError::Conflict)?;
            counter = self.files.write(Counter { status: Some(advance.applied_to(count)), ..counter }).map_err(disk)?;
            match self.kept.get_mut(key) {
                Some(kept) => kept.clone_from(&counter),
                // The first value of a pattern's key pins the pattern.
                None => drop(self.settle(key, false).map_err(disk)?),
            }
        }
        Ok((counter, clock::read().wall))
    }
}

fn scramble_entry(counter_name: &str) -> String {
    format!("{counter_name} scramble")
}

fn scramble_checksum(spec: &SequenceSpec) -> Option<String> {
    spec.scramble.as_ref().map(|scramble| format!("{:08x}", crc32fast::hash(scramble.key.trim().as_bytes())))
}

impl Counters for Folder {
    fn call<'a>(&'a self, key: &'a str, call: CounterCall) -> BoxFuture<'a, CounterReply> {
        async move { self.0.lock().unwrap_or_else(PoisonError::into_inner).answer(key, call) }.boxed()
    }
}
