//! Carries out the plan for one key. Every write names the `resourceVersion` that it was computed from, and is a merge
//! patch, so that the fields of newer programs survive it.

mod statuses;

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::Edit;
use snowlease_core::sequence::pattern::{DESK_KEY, Step};
use snowlease_core::sequence::stored::CounterSpec;
use snowlease_core::time::UnixMs;
use snowlease_crds::api::ApiError;
use snowlease_crds::server_time::server_time;
use snowlease_crds::{COUNTER_ANNOTATION, IdCounter, IdCounterSpec, IdSequence};

use self::statuses::STATUS_INTERVAL;
use super::key::Key;
use super::patterns::{Namespaces, namespace_of};
use super::quota::Quota;
use super::work::Work;
use crate::client::bounded;
use crate::clock;
use crate::events::Events;

/// More than the longest plan, which is that of a namespace's first pattern, with a write for each page of the record.
const MAX_EDITS: usize = 64;

pub struct Writer {
    client: Client,
    counters: Api<IdCounter>,
    quota: Arc<Quota>,
    namespaces: Arc<Namespaces>,
    events: Events,
}

impl Writer {
    pub fn new(client: Client, quota: Arc<Quota>, namespaces: Arc<Namespaces>, events: Events) -> Self {
        Self { counters: Api::all(client.clone()), client, quota, namespaces, events }
    }

    /// Returns how soon the key needs another look, even if nothing changes.
    pub async fn settle(&self, key: &Key) -> Result<Option<Duration>, ApiError> {
        // A plan that was made without one of the objects could undo what that object says.
        let Ok((sequences, counter)) = key.objects() else { return Ok(None) };
        let name = key.name_any();
        let Some(patterns) = self.namespaces.patterns(namespace_of(&name)) else { return Ok(Some(STATUS_INTERVAL)) };
        let of_counter = counter.as_ref().map(|counter| counter.spec.settings.key.clone());
        let mentioned = key.mentioned.as_deref().map(String::from);
        let Some(text) = sequences.first().map(IdSequence::counter_key).or(of_counter).or(mentioned) else {
            return Ok(None);
        };
        let now = UnixMs(clock::wall().as_millisecond());
        let mut work = Work { name, text, sequences, counter, patterns, now };

        self.follow_plan(&mut work).await?;
        self.tend_desk(key, &work).await?;
        if work.sequences.is_empty() {
            return Ok(self.report_on_key(&work));
        }
        self.namespaces.set_report(&work.name, None);
        self.write_statuses(key, &work).await
    }

    async fn follow_plan(&self, work: &mut Work) -> Result<(), ApiError> {
        let mut has_checked_clock = false;
        for _ in 0..MAX_EDITS {
            let Some(step) = work.next_step() else { break };
            match step {
                // Keys are closed for good, so this node's clock does not decide it alone.
                Step::Own(Edit::WriteSpec(spec)) if !has_checked_clock && work.closes_keys(&spec) => {
                    work.now = work.now.min(server_time(&self.client).await?);
                    has_checked_clock = true;
                }
                Step::Own(Edit::CreateCounter(_)) if !self.has_room(&work.name, &work.sequences) => break,
                Step::Own(Edit::Remember(uid)) => {
                    let Some(sequence) = work.sequences.first_mut() else { break };
                    *sequence = self.remember(sequence, uid).await?;
                }
                Step::Own(edit) => {
                    let old = work.counter.as_ref().map(Counter::from);
                    work.counter = self.write(old.as_ref(), edit).await?;
                    work.see(work.counter.as_ref().map(Counter::from));
                }
                Step::Shared(old, edit) => {
                    let written = self.write(old.as_deref(), edit).await?;
                    work.see(written.as_ref().map(Counter::from));
                }
                Step::Drop => self.drop_counter(work.counter.take()).await?,
            }
        }
        Ok(())
    }

    /// Takes this key's request off the desk, and puts on it the keys that will be wanted next.
    async fn tend_desk(&self, key: &Key, work: &Work) -> Result<(), ApiError> {
        let ahead = work.counter.iter().flat_map(|counter| work.patterns.keys_ahead(&counter.into(), work.now));
        let answered = key.mentioned.as_deref().filter(|text| work.patterns.is_wanted(text));
        let changes = ahead.map(|key| (key, Value::Bool(true))).chain(answered.map(|key| (key.into(), Value::Null)));
        let wanted: serde_json::Map<_, _> = changes.collect();
        if !wanted.is_empty() {
            let desk = IdCounter::name_for(namespace_of(&work.name), DESK_KEY);
            let patch = Patch::Merge(json!({"status": {"wanted": wanted}}));
            bounded(self.counters.patch_status(&desk, &PatchParams::default(), &patch)).await?;
        }
        Ok(())
    }

    fn has_room(&self, name: &str, sequences: &[IdSequence]) -> bool {
        // The limit is for new keys. Unlike the annotation, the status is not the namespace's to write.
        let had_counter = |sequence: &IdSequence| sequence.status.as_ref().is_some_and(|s| s.counter_uid.is_some());
        // A key without a sequence is a pattern's, and the plan has kept to their limit.
        sequences.is_empty() || sequences.iter().any(had_counter) || self.quota.reserve(name)
    }

    /// Returns the counter as it is afterwards.
    async fn write(&self, old: Option<&Counter>, edit: Edit) -> Result<Option<IdCounter>, ApiError> {
        let params = PatchParams::default();
        Ok(Some(match (edit, old) {
            (Edit::CreateCounter(spec), _) => {
                self.create(&IdCounter::name_for(&spec.namespace, &spec.key), spec).await?
            }
            (Edit::WriteSpec(spec), Some(old)) => {
                bounded(self.counters.patch(&old.name, &params, &swap(&old.version, "spec", &old.spec, &spec)?)).await?
            }
            (Edit::WriteCount(count), Some(old)) => {
                let patch = swap(&old.version, "status", &old.status, &Some(count))?;
                bounded(self.counters.patch_status(&old.name, &params, &patch)).await?
            }
            // The plan writes only to objects that it was shown.
            (Edit::WriteSpec(_) | Edit::WriteCount(_), None) | (Edit::Remember(_), _) => return Ok(None),
        }))
    }

    async fn remember(&self, sequence: &IdSequence, uid: String) -> Result<IdSequence, ApiError> {
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": sequence.resource_version(),
            "annotations": {COUNTER_ANNOTATION: uid},
        }}));
        bounded(self.sequences(sequence).patch(&sequence.name_any(), &PatchParams::default(), &patch)).await
    }

    async fn drop_counter(&self, counter: Option<IdCounter>) -> Result<(), ApiError> {
        let Some(counter) = counter else { return Ok(()) };
        let unchanged = Preconditions { uid: counter.uid(), resource_version: counter.resource_version() };
        bounded(self.counters.delete(&counter.name_any(), &DeleteParams::default().preconditions(unchanged)))
            .await
            .map(drop)
    }

    async fn create(&self, name: &str, settings: CounterSpec) -> Result<IdCounter, ApiError> {
        let counter = IdCounter::new(name, IdCounterSpec { settings });
        let created = bounded(self.counters.create(&PostParams::default(), &counter)).await;
        // A counter that is there already, unseen by the watch, still takes its room.
        if created.as_ref().is_err_and(|error| !error.is_lost_race()) {
            self.quota.release(name);
        }
        created
    }

    fn sequences(&self, sequence: &IdSequence) -> Api<IdSequence> {
        Api::namespaced(self.client.clone(), &sequence.namespace().unwrap_or_default())
    }
}

/// The patch that turns one part of an object from `old` into `new`, unless the object has changed since `version`.
fn swap<T: Serialize>(version: &str, part: &str, old: &T, new: &T) -> serde_json::Result<Patch<Value>> {
    let mut patch = serde_json::to_value(new)?;
    mark_removals(&serde_json::to_value(old)?, &mut patch);
    Ok(Patch::Merge(json!({"metadata": {"resourceVersion": version}, part: patch})))
}

/// A merge patch keeps a field that it does not mention, so each one that `new` has dropped becomes a null.
fn mark_removals(old: &Value, new: &mut Value) {
    if let (Value::Object(old), Value::Object(new)) = (old, new) {
        for (field, value) in old {
            mark_removals(value, new.entry(field).or_insert(Value::Null));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_removes_the_fields_that_were_dropped_and_keeps_those_that_are_unknown() {
        let known = json!({"refusal": "no", "terms": {"floor": 5, "serial": {"digits": 4}, "step": 1}});
        let mut stored = known.clone();
        stored["terms"]["newer"] = true.into();
        let mut patch = json!({"terms": {"step": 2}});
        mark_removals(&known, &mut patch);
        json_patch::merge(&mut stored, &patch);
        assert_eq!(stored, json!({"terms": {"step": 2, "newer": true}}));
    }
}
