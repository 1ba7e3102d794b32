//! Carries out the plan for one key. Every write names the `resourceVersion` that it was computed from.

use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use snowlease_core::time::UnixMs;
use snowlease_crds::api::ApiError;
use snowlease_crds::counter_plan::{Edit, next_edit, status_of};
use snowlease_crds::{COUNTER_ANNOTATION, IdCounter, IdCounterSpec, IdSequence, IdSequenceStatus};

use crate::client::bounded;
use crate::clock;

/// More than the longest plan: create, copy the spec, stop, remember and apply a floor.
const MAX_STEPS: usize = 8;

pub enum Outcome {
    Settled,
    Unfinished,
}

pub struct Writer {
    client: Client,
    counters: Api<IdCounter>,
}

impl Writer {
    pub fn new(client: Client) -> Self {
        Self { counters: Api::all(client.clone()), client }
    }

    /// The first of `sequences` owns the key. Unless `display` is set, a status in which only the count has moved waits.
    pub async fn settle(
        &self,
        name: &str,
        mut sequences: Vec<IdSequence>,
        mut counter: Option<IdCounter>,
        display: bool,
    ) -> Result<Outcome, ApiError> {
        let now = UnixMs(clock::wall().as_millisecond());
        for _ in 0..MAX_STEPS {
            match next_edit(sequences.first(), counter.as_ref(), now) {
                Some(step) => self.apply(step, name, sequences.first_mut(), &mut counter).await?,
                None => break,
            }
        }

        let mut outcome = Outcome::Settled;
        let Some((owner, counter)) = sequences.first().zip(counter) else { return Ok(outcome) };
        for sequence in &sequences {
            let (old, new) = (sequence.status.clone().unwrap_or_default(), status_of(sequence, owner, &counter, now));
            if old == new {
                continue;
            }
            if !display && old == (IdSequenceStatus { next: old.next.clone(), count: old.count, ..new.clone() }) {
                outcome = Outcome::Unfinished;
                continue;
            }
            let patch = json!({"metadata": {"resourceVersion": sequence.resource_version()}, "status": new});
            let (api, sequence) = (self.sequences(sequence), sequence.name_any());
            bounded(api.patch_status(&sequence, &PatchParams::default(), &Patch::Merge(patch))).await?;
            let reason = |status: &IdSequenceStatus| status.conditions.first().map(|ready| ready.reason.clone());
            if reason(&old) != reason(&new) {
                tracing::info!(counter = name, sequence, state = reason(&new), "a sequence changed state");
            }
        }
        Ok(outcome)
    }

    async fn apply(
        &self,
        step: Edit,
        name: &str,
        sequence: Option<&mut IdSequence>,
        counter: &mut Option<IdCounter>,
    ) -> Result<(), ApiError> {
        let params = PostParams::default();
        match (step, sequence, counter) {
            (Edit::CreateCounter(spec), _, counter) => {
                *counter = Some(
                    bounded(self.counters.create(&params, &IdCounter::new(name, IdCounterSpec { settings: spec })))
                        .await?,
                );
            }
            (Edit::WriteSpec(spec), _, Some(counter)) => {
                counter.spec.settings = spec;
                *counter = bounded(self.counters.replace(name, &params, counter)).await?;
            }
            (Edit::WriteCount(count), _, Some(counter)) => {
                counter.status = Some(count);
                *counter = bounded(self.counters.replace_status(name, &params, counter)).await?;
            }
            (Edit::Remember(uid), Some(sequence), _) => {
                let patch = Patch::Merge(json!({"metadata": {
                    "resourceVersion": sequence.resource_version(),
                    "annotations": {COUNTER_ANNOTATION: uid},
                }}));
                let api = self.sequences(sequence);
                *sequence = bounded(api.patch(&sequence.name_any(), &PatchParams::default(), &patch)).await?;
            }
            // The plan writes only to objects that it was shown.
            (Edit::WriteSpec(_) | Edit::WriteCount(_), _, None) | (Edit::Remember(_), None, _) => {}
        }
        Ok(())
    }

    fn sequences(&self, sequence: &IdSequence) -> Api<IdSequence> {
        Api::namespaced(self.client.clone(), &sequence.namespace().unwrap_or_default())
    }
}
