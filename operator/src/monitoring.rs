//! The plain HTTP port: `/healthz` and `/readyz` for the kubelet, `/metrics` for Prometheus.

use std::sync::Arc;

use http::StatusCode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::clock;
use crate::health::Health;
use crate::server::{self, Response};
use crate::webhook::certificate::Served;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(
    listener: TcpListener,
    registry: Registry,
    certificate: Served,
    health: Health,
) -> anyhow::Result<()> {
    let registry = Arc::new(registry);
    server::accept(listener, |stream| {
        let (registry, certificate, health) = (registry.clone(), certificate.clone(), health.clone());
        server::answer(stream, move |request| {
            std::future::ready(route(request.uri().path(), &registry, certificate.borrow().is_some(), &health))
        })
    })
    .await
}

fn route(path: &str, registry: &Registry, ready: bool, health: &Health) -> Response {
    match path {
        "/readyz" if !ready => server::text(StatusCode::SERVICE_UNAVAILABLE, "the webhook has no certificate yet\n"),
        "/healthz" if let Some(what) = health.hung(clock::monotonic()) => {
            tracing::error!(what, "a task hangs, so the liveness probe fails");
            server::text(StatusCode::INTERNAL_SERVER_ERROR, format!("hung: {what}; restart the operator\n"))
        }
        "/healthz" | "/readyz" => server::text(StatusCode::OK, "ok\n"),
        "/metrics" => {
            let mut body = String::new();
            match prometheus_client::encoding::text::encode(&mut body, registry) {
                Ok(()) => server::respond(StatusCode::OK, OPEN_METRICS, body),
                Err(error) => server::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            }
        }
        _ => server::text(StatusCode::NOT_FOUND, "this port serves /metrics, /healthz and /readyz\n"),
    }
}
