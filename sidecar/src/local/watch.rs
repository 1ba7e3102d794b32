//! Looks once a second for what no request reports: timestamps that are far ahead, and a folder that is gone.

use std::time::Duration;

use anyhow::anyhow;
use snowlease_core::folder::FarAhead;

use super::lock::FolderLock;
use crate::clock;
use crate::service::ids::Ids;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// As far as a crash and borrowed ticks put timestamps ahead of the clock.
const LONGEST_LINGER_MS: i64 = 3_000;

/// Ends only when the server must.
pub async fn watch(lock: &FolderLock, ids: &Ids) -> anyhow::Error {
    let mut has_warned = false;
    let loss = loop {
        if let Err(loss) = lock.check() {
            break loss;
        }
        // The issuer is not shown this reading: an idle server need never learn of a leap that comes and goes.
        let warning = ids.with(|issuer, reading, _| FarAhead::of(issuer.highest_point(), reading.wall));
        if let Some(warning) = warning.filter(|_| !has_warned) {
            tracing::warn!("{warning}");
        }
        has_warned = warning.is_some();
        tokio::time::sleep(LOOK_EVERY).await;
    };
    let point = ids.with(|issuer, _, _| {
        issuer.stop();
        issuer.point()
    });
    // A server in a new folder waits for this one to end, and then starts from the clock.
    tokio::time::sleep(clock::span((point - clock::read().wall).min(LONGEST_LINGER_MS))).await;
    let ahead = (point > clock::read().wall)
        .then(|| format!(" Its IDs lie before {point}: until then, a new folder needs another --worker-id."));
    anyhow!(
        "{loss}, so this server has stopped.{} A sequence that counted there needs a floor above its last value",
        ahead.unwrap_or_default()
    )
}
