//! The real sidecar that a test draws from, with a sequence of each kind.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use snowlease_tests::clock::FakeClock;
use snowlease_tests::free_port;
use snowlease_tests::local::Server;

use crate::driver::Address;

/// Each of its characters means something in a URL.
pub const AWKWARD_KEY: &str = "a/b?c=d&e+f%2F#单:1";

pub struct Sidecar {
    pub server: Server,
    pub address: Address,
}

impl Sidecar {
    pub fn new(arguments: &[&str]) -> Result<Self> {
        let (mut server, port) = (Server::new(arguments)?, free_port("127.0.0.1")?);
        let manifests = server.scratch().join("sequences.json").display().to_string();
        server.arguments.extend(["--http-port".into(), port.to_string(), "--sequences".into(), manifests]);
        let sidecar = Self { address: Address { socket: server.socket().path().into(), port }, server };
        sidecar.define_orders(json!({}))?;
        Ok(sidecar)
    }

    pub async fn start(arguments: &[&str]) -> Result<Self> {
        let mut sidecar = Self::new(arguments)?;
        sidecar.server.launch().await?;
        Ok(sidecar)
    }

    pub async fn start_on(clock: &FakeClock, arguments: &[&str]) -> Result<Self> {
        let mut sidecar = Self::new(arguments)?;
        sidecar.server.environment.extend(clock.environment().into_iter().map(|(name, value)| (name.into(), value)));
        sidecar.server.launch().await?;
        Ok(sidecar)
    }

    /// Gives the sequence `orders` this spec, from the next start.
    pub fn define_orders(&self, spec: Value) -> Result<()> {
        let specs = [
            ("orders", spec),
            ("awkward", json!({"key": AWKWARD_KEY})),
            ("thirds", json!({"offset": 2, "stride": 3, "start": 8_000_000_000_000_000_000_i64})),
            ("strict", json!({"mode": "Strict"})),
            ("tickets", json!({"serial": {"prefix": "S\"单\\", "digits": 10}})),
            ("yearly", json!({"serial": {"pattern": "yyyy", "digits": 8}})),
            ("short", json!({"step": 500, "serial": {"prefix": "S", "pattern": "yyyy", "digits": 3}})),
        ];
        let items = specs.map(|(name, spec)| {
            json!({"apiVersion": "snowlease.dev/v1alpha1", "kind": "IdSequence", "metadata": {"name": name}, "spec": spec})
        });
        Ok(std::fs::write(self.server.scratch().join("sequences.json"), json!({"items": items}).to_string())?)
    }

    /// How many values this run of the sidecar has issued for a driver's call: `id` or `value:KEY`.
    pub async fn issued(&self, call: &str) -> Result<usize> {
        let status = self.server.socket().status().await?;
        let count = call.strip_prefix("value:").map_or(&status["idsIssued"], |key| &status["sequences"][key]["issued"]);
        Ok(count.as_u64().with_context(|| format!("nothing was issued for {call}"))? as usize)
    }

    /// A value that is drawn past the client.
    pub async fn get(&self, route: &str) -> Result<String> {
        self.server.socket().get(route).await?.ok()
    }
}
