//! Tests wait for conditions, never for time. A call to the product that fails ends the wait, unless the test expects it.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

/// The code of a call that got no reply: nothing listens, or the connection broke.
pub const NO_ANSWER: &str = "no-answer";
/// The code of a run of the plugin that ended with an error instead of a report.
pub const PLUGIN_ERROR: &str = "plugin-error";

/// A call that an app or an administrator would have seen fail.
#[derive(Debug)]
pub struct FailedCall {
    /// The sidecar's error code, such as `no-lease`; or [`NO_ANSWER`] or [`PLUGIN_ERROR`].
    pub code: String,
    pub description: String,
}

impl FailedCall {
    pub fn new(code: &str, description: impl Into<String>) -> Self {
        Self { code: code.into(), description: description.into() }
    }
}

impl fmt::Display for FailedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl std::error::Error for FailedCall {}

/// Repeats `check` until it succeeds, and on giving up reports its last error. A [`FailedCall`] ends it at once.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_despite(&[], what, check).await
}

/// [`eventually`], for a test that expects calls to fail with these codes for a while.
pub async fn eventually_despite<T>(codes: &[&str], what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    // At full size hundreds of pods share the CPU.
    repeat(Duration::from_secs(crate::scaled(120, 300)), codes, what, check).await
}

pub async fn eventually_within<T>(limit: Duration, what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    repeat(limit, &[], what, check).await
}

async fn repeat<T>(
    limit: Duration,
    expected_codes: &[&str],
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(20);
    loop {
        let error = match check().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if let Some(FailedCall { code, .. }) = error.downcast_ref()
            && !expected_codes.contains(&code.as_str())
        {
            let advice =
                format!("a call failed while waiting for {what}; to expect it, give `eventually_despite` {code:?}");
            return Err(error.context(advice));
        }
        if Instant::now() >= deadline {
            return Err(error.context(format!("waited {limit:?} for {what}")));
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(400));
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    async fn succeeds_after(error: anyhow::Error, codes: &[&str]) -> bool {
        let mut first = Some(error);
        eventually_despite(codes, "it", async || first.take().map_or(Ok(()), Err)).await.is_ok()
    }

    #[tokio::test]
    async fn a_failed_call_is_retried_only_if_its_code_is_expected() {
        let refused = || anyhow!(FailedCall::new("no-lease", "status 503")).context("the first pod");
        assert!(succeeds_after(anyhow!("not yet"), &[]).await);
        assert!(succeeds_after(refused(), &["no-lease"]).await);
        assert!(!succeeds_after(refused(), &[]).await);
        assert!(!succeeds_after(refused(), &[NO_ANSWER]).await);
    }
}
