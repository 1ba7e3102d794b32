//! Redis on several servers: watched by Sentinels, or as a Cluster.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::{Kind, Store, programs};
use crate::command::output;
use crate::{eventually, free_port};

impl Store {
    /// Another Redis with the same certificate and no data, which is not yet started.
    fn sibling(&self) -> Result<Self> {
        let mut sibling = Self::new(self.kind, &self.host)?;
        sibling.certify(&self.authority, &std::fs::read_to_string(self.path("server.key"))?)?;
        std::fs::create_dir(sibling.path("data"))?;
        programs::hand_over(&sibling.path("data"))?;
        Ok(sibling)
    }

    /// Waits until the answer to a command holds these words.
    pub async fn wait_until_it_says(&self, command: &str, words: &str) -> Result<()> {
        eventually(&format!("{words:?} in the answer to {command}"), async || {
            let answer = self.run(command).await?;
            ensure!(answer.contains(words), "{answer}");
            Ok(())
        })
        .await
    }

    /// Freezes its replica and cuts it off, so that a failover loses all that is written from now on.
    pub async fn leave_behind(&self, replica: &Self) -> Result<()> {
        replica.wait_until_it_says("INFO replication", "master_link_status:up").await?;
        self.wait_until_it_says("SET {b}:sync 1\nWAIT 1 1000", "\n1").await?;
        replica.signal("STOP").await?;
        self.run("CLIENT KILL TYPE replica").await.map(drop)
    }
}

/// It speaks only TLS, and has a password of its own.
pub struct Sentinel {
    /// Lends it a folder, a port and a certificate.
    home: Store,
    _process: tokio::process::Child,
}

impl Sentinel {
    pub const MASTER: &str = "Shop";
    pub const PASSWORD: &str = "w4tch-w0rd";

    /// It can decide on a failover alone.
    pub async fn watching(primary: &Store) -> Result<Self> {
        let home = primary.sibling()?;
        let (Store { host, port, .. }, master, password) = (&home, Self::MASTER, Self::PASSWORD);
        let settings = format!(
            "bind {host}\nport 0\ntls-port {port}\ntls-cert-file server.crt\ntls-key-file server.key\n\
             tls-ca-cert-file server.crt\ntls-auth-clients no\ntls-replication yes\nunixsocket socket\n\
             requirepass {password}\nsentinel monitor {master} {host} {} 1\n\
             sentinel down-after-milliseconds {master} 3000\nsentinel failover-timeout {master} 5000\n",
            primary.port
        );
        std::fs::write(home.path("sentinel.conf"), settings)?;
        programs::hand_over(&home.path("sentinel.conf"))?;
        let mut command = tokio::process::Command::from(home.unprivileged("redis-server")?);
        command.args(["sentinel.conf", "--sentinel", "--logfile", "log"]).stdout(Stdio::null());
        let sentinel = Self { _process: command.kill_on_drop(true).spawn()?, home };
        sentinel.wait_for_primary(primary).await?;
        Ok(sentinel)
    }

    pub fn address(&self) -> String {
        self.home.address()
    }

    /// Runs `SENTINEL SUBCOMMAND MASTER`.
    pub async fn ask(&self, subcommand: &str) -> Result<String> {
        let line =
            format!("REDISCLI_AUTH={} redis-cli -s socket SENTINEL {subcommand} {}", Self::PASSWORD, Self::MASTER);
        output(&mut self.home.shell(&line)).await
    }

    pub async fn wait_for_primary(&self, primary: &Store) -> Result<()> {
        eventually("the Sentinel to name the primary", async || {
            let named = self.ask("get-master-addr-by-name").await?;
            ensure!(named.lines().nth(1) == Some(&primary.port.to_string()), "{named}");
            Ok(())
        })
        .await
    }
}

/// Three primaries with a third of the slots each, and last a replica of the first.
pub async fn start_cluster(host: &str) -> Result<[Store; 4]> {
    let mut first = Store::start(Kind::Redis, host).await?;
    first.crash()?;
    let mut nodes = [first.sibling()?, first.sibling()?, first.sibling()?, first];
    let mut meetings = String::new();
    for node in &mut nodes {
        let bus = free_port(host)?;
        let options = format!(
            "--cluster-enabled yes --tls-cluster yes --cluster-port {bus} --cluster-node-timeout 3000 \
             --cluster-replica-validity-factor 0"
        );
        node.options.extend(options.split_whitespace().map(String::from));
        node.launch().await?;
        meetings += &format!("CLUSTER MEET {host} {} {bus}\n", node.port);
    }
    for (node, slots) in nodes.iter().zip(["0 5460", "5461 10922", "10923 16383"]) {
        node.run(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await?;
    }
    let [first, .., replica] = &nodes;
    replica.run(&meetings).await?;
    replica.wait_until_it_says(&format!("CLUSTER REPLICATE {}", first.node_id().await?), "OK").await?;
    for node in &nodes {
        node.wait_until_it_says("CLUSTER INFO", "cluster_state:ok").await?;
        node.wait_until_it_says("CLUSTER NODES", "slave").await?;
    }
    Ok(nodes)
}

impl Store {
    pub async fn node_id(&self) -> Result<String> {
        Ok(self.run("CLUSTER MYID").await?.trim().into())
    }

    /// Moves one key of a slot that is being moved.
    pub async fn migrate_one_key(&self, slot: &str, to: &Self) -> Result<()> {
        let keys = self.run(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).await?;
        let key = keys.lines().next().context("the slot is empty")?;
        let answer = self.run(&format!("MIGRATE {} {} {key} 0 10000", to.host, to.port)).await?;
        ensure!(answer.trim() == "OK", "{answer}");
        Ok(())
    }
}
