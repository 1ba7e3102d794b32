//! `kubectl snowlease`. Each command is a plain function from fetched objects to a report, with a thin driver.

mod acknowledge;
mod cli;
mod clock;
mod cluster;
mod completion;
mod consent;
mod count;
mod decode;
mod doctor;
mod fence;
#[cfg(test)]
mod fixtures;
mod forget;
mod layouts;
mod plan;
mod range;
mod report;
mod sequences;
mod status;
mod whois;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    completion::answer_shell();
    let outcome = match completion::asked_by_kubectl() {
        Some(words) => completion::answer_kubectl(words),
        None => cli::Cli::parse().execute().await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", report::explain(&error));
        ExitCode::from(2)
    })
}
