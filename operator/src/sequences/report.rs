//! Tells people what a sequence's status says: in metrics while it lasts, and in an event when it changes.

use kube::ResourceExt;
use kube::runtime::events::EventType::{Normal, Warning};
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use snowlease_crds::{IdSequence, IdSequenceStatus};

use crate::events::Events;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Default)]
pub struct Metrics {
    unready: Family<Labels, Gauge>,
    running_out: Family<Labels, Gauge>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let help = "1 for each sequence that is not ready";
        registry.register("snowlease_sequence_unready", help, metrics.unready.clone());
        let help = "1 for each sequence that has used four fifths of its values, or of its period's";
        registry.register("snowlease_sequence_running_out", help, metrics.running_out.clone());
        metrics
    }

    /// Follows one sequence from one state to the next. `None` is a sequence that does not exist.
    pub fn replace(&self, old: Option<&IdSequence>, new: Option<&IdSequence>) {
        replace_series(&self.unready, old.and_then(unready_labels), new.and_then(unready_labels));
        replace_series(&self.running_out, old.and_then(running_out_labels), new.and_then(running_out_labels));
    }

    pub fn clear(&self) {
        self.unready.clear();
        self.running_out.clear();
    }
}

/// A series that stays is never removed in between, because one scrape without it would reset its alert.
fn replace_series(family: &Family<Labels, Gauge>, old: Option<Labels>, new: Option<Labels>) {
    if let Some(new) = &new {
        family.get_or_create(new).set(1);
    }
    if let Some(old) = old.filter(|old| Some(old) != new.as_ref()) {
        family.remove(&old);
    }
}

fn name_labels(sequence: &IdSequence) -> Labels {
    vec![("sequence_namespace", sequence.namespace().unwrap_or_default()), ("sequence", sequence.name_any())]
}

fn unready_labels(sequence: &IdSequence) -> Option<Labels> {
    let reason = sequence.status.as_ref()?.unready()?.reason.clone();
    Some([name_labels(sequence), vec![("reason", reason)]].concat())
}

fn running_out_labels(sequence: &IdSequence) -> Option<Labels> {
    sequence.status.as_ref()?.running_out().map(|_| name_labels(sequence))
}

/// For a status that was just written over `old`, so that each change is told once, whoever leads.
pub fn announce(events: &Events, sequence: &IdSequence, old: &IdSequenceStatus, new: &IdSequenceStatus) {
    let reason = |status: &IdSequenceStatus| status.ready().map(|ready| ready.reason.clone());
    if reason(old) != reason(new) {
        let (namespace, name) = (sequence.namespace(), sequence.name_any());
        tracing::info!(
            namespace,
            sequence = name,
            counter = new.counter,
            state = reason(new),
            "a sequence changed state"
        );
        match (old.unready(), new.unready()) {
            (_, Some(now)) => events.on_sequence(sequence, Warning, &now.reason, now.message.clone()),
            (Some(before), None) => {
                events.on_sequence(sequence, Normal, "Recovered", format!("Ready again after {}", before.reason));
            }
            (None, None) => {}
        }
    }
    match (old.running_out(), new.running_out()) {
        (None, Some(warning)) => events.on_sequence(sequence, Warning, "RunningOut", warning.message.clone()),
        // The warning also ends when nothing at all is left.
        (Some(_), None) if new.unready().is_none() => {
            events.on_sequence(sequence, Normal, "EnoughLeft", "It is no longer running out".into());
        }
        _ => {}
    }
}
