//! The Redis protocol, RESP2 and RESP3, as far as counter code and the clients' handshakes need it.

mod backlog;
mod command;
mod error;
mod inquiry;
mod java;
mod next_id;
mod parser;
#[cfg(test)]
mod parser_laws;
mod reply;
mod session;
#[cfg(test)]
mod tests;
mod wire;
mod words;

use std::sync::Arc;

use crate::net::listener::{self, Listener, MAX_CONNECTIONS, TooManyConnections};
use crate::service::Service;
use error::RedisError;

pub async fn serve(listener: impl Listener, service: Arc<Service>) -> anyhow::Result<()> {
    listener::accept(
        listener,
        MAX_CONNECTIONS,
        |error| refusal(error, &service),
        |connection| {
            let service = service.clone();
            async move { session::serve(connection, &service).await }
        },
    )
    .await
}

fn refusal(error: TooManyConnections, service: &Service) -> Vec<u8> {
    service.count_refusal(&error);
    let mut replies = reply::Replies::default();
    replies.error(&RedisError::TooManyConnections(error));
    replies.bytes
}
