//! Sequences in `/v1/status` and the metrics.

use serde::Serialize;
use snowlease_core::sequence::client::KeyStatus;

/// One sequence's entry in `/v1/status`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SequenceStatus {
    /// For a pattern, how many of its keys are in use here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<usize>,
    pub held: i64,
    pub issued: u64,
    pub fetches: u64,
    pub conflicts: u64,
    pub failed_fetches: u64,
    /// Why the last fetch failed, if it did.
    pub problem: Option<String>,
    /// Whether that will not pass by itself, or has not for a while.
    pub failing: bool,
    /// Whether the app's start waits for it.
    pub awaited: bool,
    /// Whether it has a counter. Other entries are soon forgotten.
    #[serde(skip)]
    pub is_found: bool,
}

impl SequenceStatus {
    pub(super) fn of(status: &KeyStatus, holds_the_app: bool) -> Self {
        Self {
            keys: status.keys,
            held: status.held,
            issued: status.tally.issued,
            fetches: status.tally.fetches,
            conflicts: status.tally.conflicts,
            failed_fetches: status.tally.failed_fetches,
            problem: status.problem.as_ref().map(ToString::to_string),
            failing: status.is_failing,
            awaited: holds_the_app && status.is_warming,
            is_found: status.is_found,
        }
    }
}
