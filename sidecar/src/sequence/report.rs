//! Sequences in `/v1/status` and the metrics.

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
    pub proven: bool,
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
