//! The scale benchmark. `tests/run scale` runs each measurement on a fresh cluster; docs/scale.md has the results.
//!
//! It prints figures and judges none. Counts of requests, and the times of lease writes, come from the API server's audit log.

mod herd;
mod keys;
mod pods;
mod sidecars;
mod watchers;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use snowlease_tests::cluster::{text, without_cleaning_up};

fn main() -> Result<()> {
    let measurement = std::env::args().nth(1).unwrap_or_default();
    let (what, count) = measurement.split_once('=').context("name a measurement, such as pods=1000 or sidecars=100")?;
    let count = count.parse().ok().filter(|count| *count > 0).context("the count must be a positive number")?;
    without_cleaning_up(async |t| match what {
        "pods" => pods::measure(t, count).await,
        "sidecars" => sidecars::measure(t, count).await,
        "watchers" => watchers::measure(t, count).await,
        "herd" => herd::measure(t, count).await,
        "keys" => keys::measure(t, count).await,
        _ => bail!("there is no measurement {what:?}; choose pods, sidecars, watchers, herd or keys"),
    })
}

/// When the API server finished with an audited request, in Unix milliseconds.
fn answered_ms(request: &Value) -> i64 {
    text(&request["stageTimestamp"]).parse().map_or(0, jiff::Timestamp::as_millisecond)
}

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}
