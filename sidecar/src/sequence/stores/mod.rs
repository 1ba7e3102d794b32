//! Counts that live in the application's PostgreSQL, MySQL or Redis, where an older generator may share them.
//!
//! Each store offers two atomic operations: a conditional addition, and raising the count. Neither holds a lock across
//! a round trip, so a frozen pod blocks nobody. Statements are constants, and a key is only ever a parameter.
//!
//! A pod has one connection for each Secret, made at first use. The Secret is read again for each new connection.

mod address;
mod mysql;
mod postgres;
mod redis;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use snowlease_core::sequence::store::Add;
use snowlease_crds::{Store, StoreKind, Table};
use tokio::sync::Mutex;

use address::Address;
pub use address::SecretError;

/// Short enough that a caller's wait has room for another attempt on a new connection.
const TIMEOUT: Duration = Duration::from_secs(4);

/// Which count of a store is meant.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub store: &'a Store,
    pub key: &'a str,
    /// The UID of the counter whose ceiling guards it.
    pub counter: &'a str,
}

/// Counts are given as the lowest number not yet taken, whatever the store's own convention.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// The addition was made to a count that stood here.
    Added(i64),
    /// Nothing was added, because the count stands here.
    Stands(i64),
    /// The store may have lost writes. It adds nothing until it is raised with this ticket.
    Forgot(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("its Secret {0}")]
    Secret(#[from] SecretError),
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    #[error("its certificate does not fit ca.crt or the url's host: {0}")]
    Untrusted(String),
    /// Servers quote the user's name here, so their own words are left out.
    #[error("it refused the login, or the user lacks a permission (error {0})")]
    Denied(String),
    #[error("it answered: {0}")]
    Refused(String),
    #[error("its table has no row for this key")]
    NoRow,
    #[error("its table has several rows for this key")]
    SeveralRows,
}

enum Connection {
    Postgres(postgres::Connection),
    MySql(mysql::Connection),
    Redis(redis::Connection),
}

type Shared = Arc<Mutex<Option<Connection>>>;

pub struct Stores {
    secrets: PathBuf,
    connections: Mutex<HashMap<(StoreKind, String), Shared>>,
}

impl Stores {
    /// `secrets` has a folder for each Secret.
    pub fn new(secrets: PathBuf) -> Self {
        Self { secrets, connections: Mutex::default() }
    }

    pub async fn add(&self, place: Place<'_>, add: Add) -> Result<Answer, StoreError> {
        self.call(place.store, move |mut connection| async move {
            let answer = match &mut connection {
                Connection::Postgres(postgres) => postgres.add(place, add).await,
                Connection::MySql(mysql) => mysql.add(place, add).await,
                Connection::Redis(redis) => redis.add(place, add).await,
            }?;
            Ok((connection, answer))
        })
        .await
    }

    pub async fn look(&self, place: Place<'_>) -> Result<Answer, StoreError> {
        self.add(place, Add { amount: 1, lowest: 2, highest: 1 }).await
    }

    /// Raises the count to at least `next`. With a ticket, only if that is still the store's current one.
    pub async fn raise(&self, place: Place<'_>, next: i64, ticket: Option<&str>) -> Result<(), StoreError> {
        self.call(place.store, move |mut connection| async move {
            match &mut connection {
                Connection::Postgres(postgres) => postgres.raise(place, next).await,
                Connection::MySql(mysql) => mysql.raise(place, next).await,
                Connection::Redis(redis) => redis.raise(place, next, ticket).await,
            }?;
            Ok((connection, ()))
        })
        .await
    }

    /// The request owns the connection and returns it only on success, so a late reply is never taken for the next's.
    async fn call<T, F>(&self, store: &Store, request: impl FnOnce(Connection) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<(Connection, T), StoreError>>,
    {
        let shared = self.connections.lock().await.entry((store.kind, store.secret.clone())).or_default().clone();
        let call = async {
            let mut kept = shared.lock().await;
            let connection = match kept.take() {
                Some(connection) => connection,
                None => self.connect(store).await?,
            };
            let (connection, reply) = request(connection).await?;
            *kept = Some(connection);
            Ok(reply)
        };
        let timed_out = |_| StoreError::Unreachable(format!("no answer within {} s", TIMEOUT.as_secs()));
        // Boxed, so that a sequence in the cluster store does not carry the drivers' large futures.
        tokio::time::timeout(TIMEOUT, Box::pin(call)).await.map_err(timed_out)?
    }

    async fn connect(&self, store: &Store) -> Result<Connection, StoreError> {
        let address = Address::read(&self.secrets.join(&store.secret), store.kind)?;
        Ok(match store.kind {
            StoreKind::PostgreSQL => Connection::Postgres(postgres::Connection::open(address).await?),
            StoreKind::MySQL => Connection::MySql(mysql::Connection::open(address).await?),
            StoreKind::Redis | StoreKind::Cluster => Connection::Redis(redis::Connection::open(address).await?),
        })
    }
}

/// How far a table's `max_id` lies below the count. Leaf's fetch owns `[max_id - step, max_id)`, so its `max_id` is
/// still free; the other table's owns `(max_id - step, max_id]`.
fn lag(table: Table) -> i64 {
    match table {
        Table::LeafAlloc => 0,
        Table::IdAllocation => 1,
    }
}

fn only_row(rows: &[i64], table: Table) -> Result<i64, StoreError> {
    match rows {
        [] => Err(StoreError::NoRow),
        [max_id] => Ok(max_id.saturating_add(lag(table))),
        _ => Err(StoreError::SeveralRows),
    }
}

/// A failure below the store's own protocol. The drivers pass on a TLS error only as text.
fn transport(error: &dyn std::error::Error) -> StoreError {
    let cause = root_cause(error);
    if cause.contains("invalid peer certificate") {
        StoreError::Untrusted(cause)
    } else {
        StoreError::Unreachable(cause)
    }
}

/// Drivers keep the telling part of an error, such as "connection refused", at the bottom.
fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
