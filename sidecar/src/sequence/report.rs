//! Sequences in `/v1/status` and the metrics.

use std::collections::BTreeMap;

use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::slot::Slot;

/// One sequence's entry in `/v1/status`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SequenceStatus {
    pub held: i64,
    pub issued: u64,
    pub fetches: u64,
    pub conflicts: u64,
    pub failed_fetches: u64,
    /// Why the last fetch failed, if it did.
    pub problem: Option<String>,
    /// Whether it has ever had a segment. Other entries are soon forgotten.
    #[serde(skip)]
    proven: bool,
}

impl SequenceStatus {
    pub(super) fn of(slot: &Slot) -> Self {
        Self {
            held: slot.dispenser.held(),
            issued: slot.issued,
            fetches: slot.fetches,
            conflicts: slot.conflicts,
            failed_fetches: slot.failures,
            problem: slot.trouble.as_ref().map(ToString::to_string),
            proven: slot.form.is_some(),
        }
    }
}

pub fn register_metrics(registry: &mut Registry, sequences: &BTreeMap<String, SequenceStatus>) {
    let (issued, held) = (Family::<_, Counter>::default(), Family::<_, Gauge>::default());
    let fetches = Family::<_, Counter>::default();
    // A caller can make up any name, and each would be a new series.
    for (key, sequence) in sequences.iter().filter(|(_, sequence)| sequence.proven) {
        issued.get_or_create(&[("key", key.clone())]).inc_by(sequence.issued);
        held.get_or_create(&[("key", key.clone())]).set(sequence.held);
        for (outcome, count) in
            [("ok", sequence.fetches), ("conflict", sequence.conflicts), ("error", sequence.failed_fetches)]
        {
            fetches.get_or_create(&[("key", key.clone()), ("outcome", outcome.into())]).inc_by(count);
        }
    }
    registry.register("sequence_values_issued", "Sequence values issued", issued);
    registry.register("sequence_values_held", "Sequence values in hand", held);
    registry.register("sequence_fetches", "Attempts to take a segment from a store", fetches);
}
