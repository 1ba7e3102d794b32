//! HTTP/1.1: the ID routes on the sockets, and `/metrics` alone on the metrics port.

mod error;
mod leaf;
mod query;
mod reply;
mod routes;
mod web_pages;

use std::convert::Infallible;
use std::sync::Arc;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use crate::net::connection::{Connection, MAX_REQUEST_BYTES};
use crate::net::listener::{self, Listener, MAX_CONNECTIONS, TooManyConnections};
use crate::service::Service;
use error::HttpError;
use reply::Response;
pub use web_pages::WebPageCheck;

const MAX_METRICS_CONNECTIONS: usize = 16;

pub async fn serve_ids(listener: impl Listener, check: WebPageCheck, service: Arc<Service>) -> anyhow::Result<()> {
    let refuse = |error| {
        service.count_refusal(&error);
        refusal(error)
    };
    listener::accept(listener, MAX_CONNECTIONS, refuse, |connection| {
        let service = service.clone();
        async move { answer(connection, |request| routes::answer(request, check, &service)).await }
    })
    .await
}

pub async fn serve_metrics(listener: impl Listener, service: Arc<Service>) -> anyhow::Result<()> {
    listener::accept(listener, MAX_METRICS_CONNECTIONS, refusal, |connection| {
        let service = service.clone();
        answer(connection, move |request| std::future::ready(routes::metrics(&request, &service)))
    })
    .await
}

fn refusal(error: TooManyConnections) -> Vec<u8> {
    reply::closing(&HttpError::TooManyConnections(error))
}

async fn answer<F: Future<Output = Response>>(mut connection: Connection, handle: impl Fn(Request<Incoming>) -> F) {
    let activity = connection.activity();
    let handler = service_fn(|request| {
        activity.note_request();
        let response = handle(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = http1::Builder::new();
    builder.half_close(true).auto_date_header(false).writev(false).max_buf_size(2 * MAX_REQUEST_BYTES);
    if let Err(error) = builder.serve_connection(TokioIo::new(&mut connection), handler).await {
        tracing::debug!(%error, "a connection failed");
    }
    let last_words = connection.is_oversized().then(|| reply::closing(&HttpError::HeadTooLarge));
    connection.close_with(&last_words.unwrap_or_default()).await;
}
