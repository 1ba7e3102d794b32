//! What `kubectl snowlease plan` writes, run beside the generators that it is for. Each cluster is one sidecar in local
//! mode, with that cluster's files.

mod redis;
mod snowflakes;
mod tables;

use anyhow::{Context, Result};
use serde_json::Value;
use snowlease_tests::command::output;
use snowlease_tests::draws::Draws;
use snowlease_tests::local::Server;
use snowlease_tests::program;
use snowlease_tests::socket::Reply;
use tokio::process::Command;

struct Team {
    clusters: Vec<Server>,
    /// As `-o json` prints it.
    plan: Value,
    _files: tempfile::TempDir,
}

impl Team {
    /// Plans for two clusters, and starts both with these Secrets.
    async fn move_in(flags: &str, secrets: &[(&str, Value)]) -> Result<Self> {
        let files = tempfile::tempdir()?;
        let mut plugin = Command::new(program("kubectl-snowlease")?);
        plugin.args(["plan", "--pods=5", "--clusters=2", "-o=json", "--write"]).arg(files.path());
        let plan = serde_json::from_str(&output(plugin.args(flags.split_whitespace())).await?)?;
        let mut clusters = Vec::new();
        for number in 1..=2 {
            let values = std::fs::read_to_string(files.path().join(format!("values-{number}.yaml")))?;
            let mut server = Server::new(&[])?;
            server.arguments = pool_flags(&serde_saphyr::from_str::<Value>(&values)?["pools"]["default"]);
            let sequences = files.path().join(format!("sequence-{number}.yaml"));
            if sequences.exists() {
                server.arguments.push(format!("--sequences={}", sequences.display()));
                server.arguments.push(format!("--store-secrets={}", server.scratch().join("secrets").display()));
            }
            for (name, secret) in secrets {
                crate::sequences::mount(&server, name, secret.clone())?;
            }
            server.launch().await?;
            clusters.push(server);
        }
        Ok(Self { clusters, plan, _files: files })
    }

    async fn ask(&self, cluster: usize, key: &str, count: usize) -> Result<Reply> {
        self.clusters[cluster].socket().get(&format!("/v1/sequences/{key}/next?count={count}")).await
    }

    async fn draw(&self, cluster: usize, key: &str, count: usize, draws: &mut Draws) -> Result<()> {
        let values = self.ask(cluster, key, count).await?.numbers().with_context(|| format!("drawing {key}"))?;
        assert_eq!(values.len(), count);
        draws.record(&format!("cluster {cluster}"), values);
        Ok(())
    }

    /// Makes a cluster drop the values that it holds, so that it must go to the store.
    async fn restart(&mut self, cluster: usize, signal: &str) -> Result<()> {
        self.clusters[cluster].stop(signal).await?;
        self.clusters[cluster].launch().await
    }
}

/// The flags that make a sidecar the first pod of this pool.
fn pool_flags(pool: &Value) -> Vec<String> {
    let layout = &pool["layout"];
    let flags = [
        ("layout", &layout["preset"]),
        ("layout", &layout["fields"]),
        ("tick", &layout["tick"]),
        ("epoch", &layout["epoch"]),
        ("lead", &pool["lead"]),
        ("worker-id", &pool["workerIds"]["min"]),
    ];
    let given = flags.into_iter().filter(|(_, value)| !value.is_null());
    given.map(|(flag, value)| format!("--{flag}={}", value.to_string().trim_matches('"'))).collect()
}
