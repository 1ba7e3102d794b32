//! Carries out the plan for one key. Every write names the `resourceVersion` that it was computed from, and is a merge
//! patch, so that the fields of newer programs survive it.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use snowlease_core::sequence::stored::CounterSpec;
use snowlease_core::time::UnixMs;
use snowlease_crds::api::ApiError;
use snowlease_crds::counter_plan::{Edit, next_edit, status_expires, status_of, status_without_room};
use snowlease_crds::{COUNTER_ANNOTATION, IdCounter, IdCounterSpec, IdSequence, IdSequenceStatus};

use super::key::Key;
use super::quota::Quota;
use super::report::announce;
use crate::client::bounded;
use crate::clock;
use crate::events::Events;

/// More than the longest plan: create, copy the spec, stop, remember and apply a floor.
const MAX_EDITS: usize = 8;
/// A busy count changes many times a second. Its copy in the status is for people, and follows at this pace.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
/// A timer does not follow the wall clock when that is stepped, so no wait for a time of day is longer.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct Writer {
    client: Client,
    counters: Api<IdCounter>,
    quota: Arc<Quota>,
    events: Events,
}

impl Writer {
    pub fn new(client: Client, quota: Arc<Quota>, events: Events) -> Self {
        Self { counters: Api::all(client.clone()), client, quota, events }
    }

    /// Returns how soon the key needs another look, even if nothing changes.
    pub async fn settle(&self, key: &Key) -> Result<Option<Duration>, ApiError> {
        // A plan that was made without one of the objects could undo what that object says.
        let Ok((mut sequences, mut counter)) = key.objects() else { return Ok(None) };
        let (name, now) = (key.name_any(), UnixMs(clock::wall().as_millisecond()));
        for _ in 0..MAX_EDITS {
            match next_edit(sequences.first(), counter.as_ref(), now) {
                Some(Edit::CreateCounter(_)) if !self.has_room(&name, &sequences) => break,
                Some(edit) => self.apply(edit, &name, sequences.first_mut(), &mut counter).await?,
                None => break,
            }
        }

        let Some(owner) = sequences.first() else { return Ok(None) };
        let pause = key.last_status_write.rest_of(STATUS_INTERVAL);
        let mut is_behind = false;
        for sequence in &sequences {
            let old = sequence.status.clone().unwrap_or_default();
            let new = match &counter {
                Some(counter) => status_of(sequence, owner, counter, now),
                None => status_without_room(sequence, self.quota.limit, now),
            };
            if old == new {
                continue;
            }
            if pause.is_some() && can_wait(&old, &new) {
                is_behind = true;
                continue;
            }
            let (api, patch) = (self.sequences(sequence), swap(sequence, "status", &old, &new)?);
            bounded(api.patch_status(&sequence.name_any(), &PatchParams::default(), &patch)).await?;
            key.last_status_write.note();
            announce(&self.events, sequence, &old, &new);
        }

        // Without a counter, it looks again in case the room was only taken by a creation that then failed.
        let expires = counter.map_or(Some(UnixMs(i64::MAX)), |counter| status_expires(owner, &counter, now));
        let wait = expires.map(|time| Duration::from_millis((time - now).max(1).unsigned_abs()).min(LONGEST_WAIT));
        Ok(if is_behind { pause } else { wait })
    }

    fn has_room(&self, name: &str, sequences: &[IdSequence]) -> bool {
        // The limit is for new keys. Unlike the annotation, the status is not the namespace's to write.
        let had_counter = |sequence: &IdSequence| sequence.status.as_ref().is_some_and(|s| s.counter_uid.is_some());
        sequences.iter().any(had_counter) || self.quota.reserve(name)
    }

    async fn apply(
        &self,
        edit: Edit,
        name: &str,
        sequence: Option<&mut IdSequence>,
        counter: &mut Option<IdCounter>,
    ) -> Result<(), ApiError> {
        let params = PatchParams::default();
        match (edit, sequence, counter) {
            (Edit::CreateCounter(spec), _, counter) => *counter = Some(self.create(name, spec).await?),
            (Edit::WriteSpec(spec), _, Some(counter)) => {
                let patch = swap(counter, "spec", &counter.spec.settings, &spec)?;
                *counter = bounded(self.counters.patch(name, &params, &patch)).await?;
            }
            (Edit::WriteCount(count), _, Some(counter)) => {
                let patch = swap(counter, "status", &counter.status, &Some(count))?;
                *counter = bounded(self.counters.patch_status(name, &params, &patch)).await?;
            }
            (Edit::Remember(uid), Some(sequence), _) => {
                let patch = Patch::Merge(json!({"metadata": {
                    "resourceVersion": sequence.resource_version(),
                    "annotations": {COUNTER_ANNOTATION: uid},
                }}));
                *sequence = bounded(self.sequences(sequence).patch(&sequence.name_any(), &params, &patch)).await?;
            }
            // The plan writes only to objects that it was shown.
            (Edit::WriteSpec(_) | Edit::WriteCount(_), _, None) | (Edit::Remember(_), None, _) => {}
        }
        Ok(())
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

/// All that pods can change again and again can wait. The answer to an edit cannot, nor what guards later edits.
fn can_wait(old: &IdSequenceStatus, new: &IdSequenceStatus) -> bool {
    let generation = |status: &IdSequenceStatus| status.ready().and_then(|ready| ready.observed_generation);
    generation(old) == generation(new) && old.counter_uid == new.counter_uid && old.pinned == new.pinned
}

/// The patch that turns one part of `object` from `old` into `new`, unless the object has changed since it was read.
fn swap<T: Serialize>(object: &impl ResourceExt, part: &str, old: &T, new: &T) -> serde_json::Result<Patch<Value>> {
    let mut patch = serde_json::to_value(new)?;
    mark_removals(&serde_json::to_value(old)?, &mut patch);
    Ok(Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version()}, part: patch})))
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
