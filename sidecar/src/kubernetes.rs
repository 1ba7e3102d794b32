//! The sidecar's connection to the API server. It never retries: a compare-and-swap sent twice conflicts with itself.

use std::fmt;
use std::sync::Arc;

use anyhow::Context;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use rustls::pki_types::UnixTime;
use rustls::time_provider::TimeProvider;
use snowlease_crds::api::ApiError;
use snowlease_crds::connection;
use tower::{BoxError, ServiceBuilder};

use crate::clock;
use crate::service::ids::Ids;

/// Certificates are checked against the time that the sidecar believes, so a wall clock that jumps does not cut it off.
struct BelievedTime(Arc<Ids>);

impl TimeProvider for BelievedTime {
    fn current_time(&self) -> Option<UnixTime> {
        let time = self.0.with(|issuer, reading, _| issuer.observe(reading).time);
        Some(UnixTime::since_unix_epoch(clock::span(time.0)))
    }
}

impl fmt::Debug for BelievedTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BelievedTime")
    }
}

/// What a pod's administrator should be told of a call that failed.
pub fn explain(error: &ApiError) -> String {
    if error.is_unauthorized() {
        // The kubelet replaces a token only as it nears its end, which can be 19 hours away.
        return format!(
            "{error}; it does not accept this pod's token, as when the pod's ServiceAccount was deleted, even if it was \
             created again; replace the pod"
        );
    }
    error.to_string()
}

/// Its background work runs on the runtime that is current here.
pub fn connect(ids: Arc<Ids>) -> anyhow::Result<Client> {
    let config =
        Config::incluster().context("this is not an injected pod; to run without a cluster, pass --local DIR")?;
    connection::client(config, |config| on_believed_time(config, ids))
}

fn on_believed_time(config: Config, ids: Arc<Ids>) -> anyhow::Result<Client> {
    let mut tls = config.rustls_client_config().context("the cluster's CA certificate is unusable")?;
    tls.time_provider = Arc::new(BelievedTime(ids));
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().build();
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build::<_, Body>(connector);
    let service = ServiceBuilder::new().layer(config.base_uri_layer()).map_err(BoxError::from).service(http);
    Ok(Client::new(service, config.default_namespace))
}
