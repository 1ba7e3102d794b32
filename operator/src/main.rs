//! The snowlease operator: it leases worker IDs to pods and injects their sidecar.

mod cli;
mod client;
mod clock;
mod election;
mod events;
mod health;
mod hooks;
mod leasing;
mod monitoring;
mod restore;
mod run;
mod sequences;
mod server;
mod watch;
mod webhook;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    // A task that panics ends the process, so no background work dies unnoticed.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    match cli::Cli::parse().execute().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(error = format!("{error:#}"), "failed");
            ExitCode::FAILURE
        }
    }
}
