//! Failures as callers see them: a stable code, the cause and the remedy.

use std::fmt;

use http::StatusCode;
use snowlease_core::id::generator::{LONGEST_BATCH_MS, Refusal};
use snowlease_core::id::shard::{DecodeError, ShardError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub status: StatusCode,
    /// Programs match on it, so it never changes.
    pub code: &'static str,
    pub cause: String,
    pub remedy: &'static str,
    /// In seconds. Present only where waiting helps.
    pub retry_after: Option<u32>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, cause: impl ToString, remedy: &'static str) -> Self {
        Self { status, code, cause: cause.to_string(), remedy, retry_after: None }
    }

    pub fn bad_request(code: &'static str, cause: impl ToString, remedy: &'static str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, cause, remedy)
    }

    /// A failure that may pass.
    pub fn unavailable(code: &'static str, cause: impl ToString, remedy: &'static str) -> Self {
        Self { retry_after: Some(1), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, code, cause, remedy) }
    }

    /// RFC 9457.
    pub fn to_json(&self) -> String {
        let problem = serde_json::json!({
            "type": format!("urn:snowlease:problem:{}", self.code),
            "title": self.code.replace('-', " "),
            "status": self.status.as_u16(),
            "code": self.code,
            "detail": self.cause,
            "remedy": self.remedy,
        });
        format!("{problem}\n")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Problem {}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Wait { .. } => Self::unavailable(
                "busy",
                "IDs are being drawn faster than the layout can make them",
                "retry, or spread the load over more pods",
            ),
            Refusal::NoWindow => Self::unavailable(
                "no-lease",
                "this pod has no worker ID yet",
                "retry; `kubectl describe pod` says what it is waiting for",
            ),
            Refusal::WindowSpent => Self::unavailable(
                "window-spent",
                "the lease's window has ended or has too few IDs left, and has not been renewed",
                "retry; /v1/status says why the lease is not renewed",
            ),
            Refusal::LayoutRunOut { at } => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "layout-run-out",
                format!("the layout's time field runs out at {at}"),
                "move to a pool with another layout, whose IDs cannot equal these",
            ),
            Refusal::ClockRolledBack { ms } => Self {
                retry_after: Some(u32::try_from(ms / 1_000 + 1).unwrap_or(u32::MAX)),
                ..Self::unavailable(
                    "clock-rolled-back",
                    format!("the clock stepped back and is still {ms} ms behind"),
                    "wait for it to catch up, or set onClockRollback to Continue",
                )
            },
            Refusal::BatchTooSlow { most } => Self::bad_request(
                "bad-count",
                format!("this layout makes only {most} such IDs in {} s", LONGEST_BATCH_MS / 1_000),
                "ask for fewer at a time",
            ),
            Refusal::Unrecorded => Self::unavailable(
                "checkpoint-failed",
                "the checkpoint cannot be written, so an ID could repeat after a restart",
                "see the sidecar's log, and free the volume or disk",
            ),
            Refusal::Stopping => Self::unavailable("stopping", "the sidecar is stopping", "reconnect and retry"),
        }
    }
}

impl From<ShardError> for Problem {
    fn from(error: ShardError) -> Self {
        match error {
            ShardError::BadKey(_) => Self::bad_request("bad-key", error, "pass the number that you shard on"),
            ShardError::BadShards { .. } => Self::bad_request("bad-shards", error, "use fewer shards, or a suffix"),
            ShardError::SequenceNotLowest(_) => Self::bad_request("gene-unsupported", error, "use a suffix instead"),
        }
    }
}

impl From<DecodeError> for Problem {
    fn from(error: DecodeError) -> Self {
        Self::bad_request("bad-id", error, "pass an ID of this layout, with suffixed=true if it has a suffix")
    }
}
