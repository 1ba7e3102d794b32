//! The connection to the API server.
//!
//! The client neither retries nor times out by itself: a retried compare-and-swap could conflict with its own first
//! attempt, and a read timeout would cut quiet watches. Each single call therefore goes through [`bounded`].

use std::time::Duration;

use anyhow::Context;
use snowlease_crds::api::{ApiError, within};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn connect() -> anyhow::Result<kube::Client> {
    let mut config = kube::Config::infer().await.context("no cluster to connect to: run in a pod or set KUBECONFIG")?;
    config.default_retry = false;
    snowlease_crds::connection::client(config, kube::Client::try_from)
        .context("the cluster's address or credentials are unusable")
}

pub async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    within(CALL_TIMEOUT, call).await
}
