//! Backups, dumps and replicas, each made the server's own way.

use anyhow::{Context, Result};

use super::programs::installed;
use super::{Kind, Store};
use crate::command::output;

impl Store {
    /// Stops it, copies its files, and starts it again.
    pub async fn back_up_files(&mut self) -> Result<()> {
        self.stop().await?;
        output(&mut self.shell("rm -rf backup && cp -a data backup")).await?;
        self.launch().await
    }

    pub async fn restore_files(&mut self) -> Result<()> {
        self.crash()?;
        output(&mut self.shell("rm -r data && mv backup data")).await?;
        self.launch().await
    }

    /// Returns a script that puts the counts back as they are now, in the running server and in the same table.
    pub async fn dump(&self) -> Result<String> {
        let login = self.login();
        let line = match self.kind {
            Kind::PostgreSQL => format!("echo 'TRUNCATE leaf_alloc;' && pg_dump {login} --data-only -t leaf_alloc"),
            Kind::MariaDB => format!("mariadb-dump {login} shop leaf_alloc"),
            Kind::MySQL => {
                format!("'{}' {login} --set-gtid-purged=OFF shop leaf_alloc", installed("mysqldump").display())
            }
            Kind::Redis | Kind::Valkey => return self.run("SAVE").await.map(|_| "DEBUG RELOAD NOSAVE".into()),
        };
        output(&mut self.shell(&line)).await
    }

    /// Another server with the same data, users and certificate. This one is restarted for it.
    pub async fn twin(&mut self) -> Result<Self> {
        let mut twin = self.copy().await?;
        twin.launch().await?;
        Ok(twin)
    }

    /// A read-only twin that follows this one asynchronously. MySQL and MariaDB send it statements, not rows.
    pub async fn replica(&mut self) -> Result<Self> {
        if self.kind.store_type() == "MySQL" {
            self.run("CREATE USER follower IDENTIFIED BY 'follower'; GRANT REPLICATION SLAVE ON *.* TO follower;")
                .await?;
            self.options
                .extend(["--log-bin=binlog", "--relay-log=relay", "--binlog-format=STATEMENT"].map(String::from));
        }
        let mut replica = self.copy().await?;
        let (host, port) = (&self.host, self.port);
        if self.kind == Kind::PostgreSQL {
            std::fs::write(replica.path("data/standby.signal"), "")?;
            let primary = format!("--primary_conninfo=host={} port={port} user=admin", self.folder.path().display());
            replica.options.push(primary);
        }
        replica.launch().await?;

        let follow = |status: String, statement: &str, source: &str| {
            let mut fields = status.split('\t');
            let (file, position) = fields.next().zip(fields.next()).context("it has no binary log")?;
            anyhow::Ok(format!(
                "{statement} {source}_HOST = '{host}', {source}_PORT = {port}, {source}_USER = 'follower', \
                 {source}_PASSWORD = 'follower', {source}_SSL = 1, {source}_LOG_FILE = '{file}', \
                 {source}_LOG_POS = {position}; START REPLICA; SET GLOBAL read_only = 1;"
            ))
        };
        let script = match self.kind {
            Kind::PostgreSQL => return Ok(replica),
            Kind::MariaDB => follow(self.run("SHOW MASTER STATUS;").await?, "CHANGE MASTER TO", "MASTER")?,
            Kind::MySQL => {
                follow(self.run("SHOW BINARY LOG STATUS;").await?, "CHANGE REPLICATION SOURCE TO", "SOURCE")?
            }
            Kind::Redis | Kind::Valkey => format!("REPLICAOF {host} {port}"),
        };
        replica.run(&script).await?;
        Ok(replica)
    }

    /// Makes a replica a primary, without a word to the one that it followed.
    pub async fn promote(&self) -> Result<()> {
        let script = match self.kind {
            Kind::PostgreSQL => "SELECT pg_promote();",
            Kind::MariaDB | Kind::MySQL => "STOP REPLICA; SET GLOBAL read_only = 0;",
            Kind::Redis | Kind::Valkey => "REPLICAOF NO ONE",
        };
        self.run(script).await.map(drop)
    }

    async fn copy(&mut self) -> Result<Self> {
        let mut copy = Self::new(self.kind, &self.host)?;
        (copy.authority, copy.options) = (self.authority.clone(), self.options.clone());
        self.stop().await?;
        // MySQL follows no server that has its own UUID, which is in that file.
        let line = "cp -a data server.crt server.key \"$0\" && rm -f \"$0/data/auto.cnf\"";
        output(self.shell(line).arg(copy.folder.path())).await?;
        self.launch().await?;
        Ok(copy)
    }
}
