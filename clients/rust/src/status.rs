//! The sidecar's state.

use serde_json::Value as Json;

/// What the sidecar says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Whether IDs flow.
    pub ready: bool,
    /// Such as `serving`, `waiting` or `reserve`.
    pub state: String,
    /// The same in words.
    pub message: String,
    /// The pool, unless the sidecar runs in local mode.
    pub pool: Option<String>,
    /// The worker ID, once it has one.
    pub worker_id: Option<i64>,
    /// How many snowflakes it has issued since it started.
    pub ids_issued: u64,
    /// Its release.
    pub version: String,
    /// The whole reply as JSON, with the fields that are not named here.
    pub json: String,
}

impl Status {
    pub(crate) fn read(json: &Json) -> Option<Self> {
        let text = |name: &str| json[name].as_str().map(str::to_owned);
        Some(Self {
            ready: json["ready"].as_bool()?,
            state: text("state")?,
            message: text("message")?,
            pool: text("pool"),
            worker_id: json["workerId"].as_i64(),
            ids_issued: json["idsIssued"].as_u64()?,
            version: text("version")?,
            json: json.to_string(),
        })
    }
}
