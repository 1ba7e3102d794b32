//! Shows in each sequence's status how its counter fares, and in a pattern's how its keys do.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::PatchParams;
use snowlease_core::time::UnixMs;
use snowlease_crds::api::ApiError;
use snowlease_crds::counter_plan::{status_expires, status_of, status_of_refused, status_with, status_without_room};
use snowlease_crds::{IdSequence, IdSequenceStatus};

use super::{Writer, swap};
use crate::client::bounded;
use crate::sequences::key::Key;
use crate::sequences::patterns::namespace_of;
use crate::sequences::report::announce;
use crate::sequences::work::Work;

/// A pod's trouble lapses and a period ends with no write to tell of it.
const REPORT_INTERVAL: Duration = Duration::from_secs(30);
/// A busy count changes many times a second. Its copy in the status is for people, and follows at this pace.
pub(super) const STATUS_INTERVAL: Duration = Duration::from_secs(2);
/// A timer does not follow the wall clock when that is stepped, so no wait for a time of day is longer.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

impl Writer {
    /// A pattern's key has no status of its own. What is wrong with it shows in its pattern's.
    pub(super) fn report_on_key(&self, work: &Work) -> Option<Duration> {
        let report = work.counter.as_ref().and_then(|counter| work.patterns.report_on(&counter.into(), work.now));
        let next_look = report.is_some().then_some(REPORT_INTERVAL);
        self.namespaces.set_report(&work.name, report);
        next_look
    }

    fn status_of(&self, sequence: &IdSequence, owner: &IdSequence, work: &Work) -> IdSequenceStatus {
        let Work { patterns, now, .. } = work;
        match (patterns.rivalry(&sequence.name_any()), &work.counter) {
            (Some(unready), _) => status_of_refused(sequence, unready, *now),
            (None, None) => status_without_room(sequence, self.quota.limit, *now),
            (None, Some(counter)) if sequence.spec.settings.key_pattern.is_none() => {
                status_of(sequence, owner, counter, *now)
            }
            (None, Some(counter)) => {
                let (namespace, text) = (namespace_of(&work.name), sequence.key());
                let with_keys = |own| self.namespaces.with_reports(namespace, |it| patterns.readiness(&text, own, it));
                let keys = i64::try_from(patterns.key_count(&text)).ok();
                IdSequenceStatus { keys, ..status_with(sequence, owner, counter, with_keys, *now) }
            }
        }
    }

    pub(super) async fn write_statuses(&self, key: &Key, work: &Work) -> Result<Option<Duration>, ApiError> {
        let Some(owner) = work.sequences.first() else { return Ok(None) };
        let pause = key.last_status_write.rest_of(STATUS_INTERVAL);
        let mut is_behind = false;
        for sequence in &work.sequences {
            let (old, new) = (sequence.status.clone().unwrap_or_default(), self.status_of(sequence, owner, work));
            if old == new {
                continue;
            }
            if pause.is_some() && can_wait(&old, &new) {
                is_behind = true;
                continue;
            }
            let patch = swap(&sequence.resource_version().unwrap_or_default(), "status", &old, &new)?;
            bounded(self.sequences(sequence).patch_status(&sequence.name_any(), &PatchParams::default(), &patch))
                .await?;
            key.last_status_write.note();
            announce(&self.events, sequence, &old, &new);
        }

        // A pattern follows its keys and the calendar, none of which brings it here.
        if owner.spec.settings.key_pattern.is_some() {
            return Ok(Some(STATUS_INTERVAL));
        }
        // Without a counter, it looks again in case the room was only taken by a creation that then failed.
        let now = work.now;
        let expires =
            work.counter.as_ref().map_or(Some(UnixMs(i64::MAX)), |counter| status_expires(owner, counter, now));
        let wait = expires.map(|time| Duration::from_millis((time - now).max(1).unsigned_abs()).min(LONGEST_WAIT));
        Ok(if is_behind { pause } else { wait })
    }
}

/// All that pods can change again and again can wait. The answer to an edit cannot, nor what guards later edits.
fn can_wait(old: &IdSequenceStatus, new: &IdSequenceStatus) -> bool {
    let generation = |status: &IdSequenceStatus| status.ready().and_then(|ready| ready.observed_generation);
    generation(old) == generation(new) && old.counter_uid == new.counter_uid && old.pinned == new.pinned
}
