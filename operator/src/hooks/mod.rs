//! The chart's hooks: short Jobs that run before and after each install, upgrade and rollback. All are safe to run again.

pub mod check;
mod merge;
pub mod prepare;
pub mod verify;

use std::collections::BTreeMap;

use serde_json::Value;

/// The specs under `pools` in the chart's values, by name.
pub type Pools = BTreeMap<String, Value>;
