//! The controller's unit of work: a counter's name, and all that is stored for it.
//!
//! Neither object could stand for it. A new sequence has no counter, a counter outlives its sequence, and several
//! sequences may claim one key.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use snowlease_crds::{IdCounter, IdSequence};

use crate::clock;

/// An object that does not fit this program's types, as when a newer release wrote it.
#[derive(Clone, Copy, Debug)]
pub struct Undecodable;

pub type Decoded<K> = Result<Arc<K>, Undecodable>;

/// `Controller` asks that it can be deserialized, though it never is.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = IdCounter)]
pub struct Key {
    metadata: ObjectMeta,
    /// By name.
    #[serde(skip)]
    pub sequences: BTreeMap<String, Decoded<IdSequence>>,
    #[serde(skip)]
    pub counter: Option<Decoded<IdCounter>>,
    /// The key's text, while a pod asks for it or the record of opened keys has it.
    #[serde(skip)]
    pub mentioned: Option<Arc<str>>,
    #[serde(skip)]
    pub last_status_write: LastTime,
    #[serde(skip)]
    pub last_failure: LastTime,
}

impl Key {
    pub fn named(name: &str) -> Self {
        Self { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty() && self.counter.is_none() && self.mentioned.is_none()
    }

    /// Copies of the sequences, with the key's owner first, and of the counter.
    pub fn objects(&self) -> Result<(Vec<IdSequence>, Option<IdCounter>), Undecodable> {
        let counter = self.counter.clone().transpose()?.map(Arc::unwrap_or_clone);
        let sequences = self.sequences.values().map(|sequence| sequence.clone().map(Arc::unwrap_or_clone));
        let mut sequences = sequences.collect::<Result<Vec<_>, _>>()?;
        // The oldest owns the key. But ages have whole seconds, so the sequence that already has the counter keeps it.
        let owner = counter.as_ref().and_then(|counter| counter.spec.settings.sequence.as_ref());
        sequences.sort_by_key(|sequence| (sequence.metadata.name.as_ref() != owner, sequence.creation_timestamp()));
        Ok((sequences, counter))
    }
}

/// When something last happened. All copies of a key share it.
#[derive(Clone, Debug, Default)]
pub struct LastTime(Arc<Mutex<Option<Instant>>>);

impl LastTime {
    pub fn note(&self) {
        *self.lock() = Some(clock::monotonic());
    }

    pub fn forget(&self) {
        *self.lock() = None;
    }

    pub fn has_happened(&self) -> bool {
        self.lock().is_some()
    }

    /// What is left of a pause that began then, if anything.
    pub fn rest_of(&self, pause: Duration) -> Option<Duration> {
        pause.checked_sub(clock::monotonic().saturating_duration_since((*self.lock())?))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
