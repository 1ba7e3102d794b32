//! The command line. The chart is its caller, so each setting is also a chart value.

use clap::{Parser, Subcommand};
use snowlease_core::lease::edit::Release;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::hooks::{check, prepare, verify};
use crate::{client, run};

/// Leases worker IDs to pods and injects the sidecar that serves their IDs.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, env = "SNOWLEASE_LOG", default_value = "info", global = true)]
    log: LevelFilter,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controllers and the admission webhooks
    Run(run::Options),
    /// Check the chart's pools and apply the CRDs, before an install or upgrade
    Prepare(check::Options),
    /// Check the pools of the revision that Helm is about to roll back to
    CheckRollback(check::Options),
    /// Wait until labelled pods get their sidecar, after an install or upgrade
    Verify(verify::Options),
}

impl Cli {
    pub async fn execute(self) -> anyhow::Result<()> {
        start_log(self.log);
        let client = client::connect().await?;
        match self.command {
            Command::Run(options) => run::run(client, options).await,
            Command::Prepare(options) => prepare::run(client, options).await,
            Command::CheckRollback(options) => check::run(client, Release::Rollback, options).await,
            Command::Verify(options) => verify::run(client, options).await,
        }
    }
}

fn start_log(level: LevelFilter) {
    // `kube` logs every failed request, which in an outage buries the one line that names the cause.
    let of_requests = if level >= LevelFilter::DEBUG { level } else { LevelFilter::OFF };
    let filter = Targets::new().with_default(level).with_target("kube_client::client::builder", of_requests);
    tracing_subscriber::fmt().json().flatten_event(true).with_max_level(level).finish().with(filter).init();
}

pub fn json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
