//! The terms on which IDs are made. Leases and checkpoints store them, so their names cannot change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::layout::Layout;

/// What a sidecar does when it cannot renew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnExpiry {
    #[default]
    Reserve,
    Refuse,
}

/// What a sidecar does when its node's clock steps back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnClockRollback {
    #[default]
    Continue,
    Refuse,
}

/// The pool's settings, as a sidecar needs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// The layout of the IDs.
    pub layout: Layout,
    /// How far ahead of the API server's clock a renewal puts the mark, in milliseconds.
    pub window_ms: i64,
    /// How much of the window's end is kept for outages, in milliseconds.
    pub reserve_ms: i64,
    /// How far ahead of the API server's clock a mark may ever be, in milliseconds.
    pub max_window_ms: i64,
    /// Whether a sidecar that cannot renew serves its reserve, or refuses.
    pub on_expiry: OnExpiry,
    /// Whether a sidecar whose clock steps back continues, or refuses.
    pub on_clock_rollback: OnClockRollback,
    /// With onClockRollback Refuse, the largest step back that is waited out, in milliseconds.
    pub max_clock_wait_ms: i64,
}
