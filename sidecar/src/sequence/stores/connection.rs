//! One connection to any kind of store, and the ways in which its calls fail.

use std::time::Duration;

use snowlease_core::sequence::store::{StoreCall, StoreError, StoreFault, StoreReply};
use snowlease_core::sequence::stored::{Identity, StoreKind};

use super::address::{Address, Host};
use super::parameters::Security;
use super::{Place, fault, mysql, postgres, redis};

/// For each host, from the name's lookup to the end of the login.
const LOGIN_LIMIT: Duration = Duration::from_secs(10);
/// Stands for the server's run in an identity that leaves it out.
pub const ANY_RUN: &str = "trusted";

/// The first word of an identity names the server and its run.
pub fn run_of(identity: &Identity) -> Option<&str> {
    identity.0.split(' ').next().filter(|run| *run != ANY_RUN)
}

pub enum Connection {
    Postgres(postgres::Connection),
    MySql(mysql::Connection),
    Redis(redis::Connection),
}

impl Connection {
    /// Connects to the first host that takes the login and takes writes.
    pub async fn open(kind: StoreKind, address: Address) -> Result<Self, StoreError> {
        if !address.ignored.is_empty() {
            tracing::info!(parameters = address.ignored.join(" "), "a store's url has parameters for other drivers");
        }
        let mut telling: Option<StoreError> = None;
        for host in &address.hosts {
            let error = match tokio::time::timeout(LOGIN_LIMIT, Self::open_host(kind, &address, host)).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => error,
                Err(_) => unreachable(format!("no login within {} s", LOGIN_LIMIT.as_secs())),
            };
            // A refused login says more than a standby that is down.
            telling = telling.filter(|earlier| earlier.fault.is_lasting()).or(Some(error));
        }
        Err(telling.unwrap_or_else(Address::missing))
    }

    async fn open_host(kind: StoreKind, address: &Address, host: &Host) -> Result<Self, StoreError> {
        let open = async |encrypts| match kind {
            StoreKind::PostgreSQL => postgres::Connection::open(address, host, encrypts).await.map(Self::Postgres),
            StoreKind::MySQL => mysql::Connection::open(address, host, encrypts).await.map(Self::MySql),
            StoreKind::Redis | StoreKind::Cluster => {
                redis::Connection::open(address, host, encrypts).await.map(Self::Redis)
            }
        };
        let encrypts = address.security >= Security::Preferred;
        let may_choose = matches!(address.security, Security::Allowed | Security::Preferred);
        match open(encrypts).await {
            Err(NoLogin::ThisWay(first)) if may_choose => match open(!encrypts).await {
                Err(NoLogin::ThisWay(_)) => Err(first),
                second => second.map_err(NoLogin::into_error),
            },
            opened => opened.map_err(NoLogin::into_error),
        }
    }

    pub async fn call(&mut self, place: &Place, call: StoreCall) -> Result<StoreReply, Failure> {
        match self {
            Self::Postgres(postgres) => postgres.call(place, call).await,
            Self::MySql(mysql) => mysql.call(place, call).await,
            Self::Redis(redis) => redis.call(place, call).await,
        }
    }
}

/// Why a call failed.
#[derive(Debug)]
pub enum Failure {
    /// The server said no, and the connection is as good as before.
    Refused(StoreError),
    /// The connection is broken, or leads to a server that takes no writes.
    Lost(StoreError),
}

impl Failure {
    pub fn into_error(self) -> StoreError {
        let (Self::Refused(error) | Self::Lost(error)) = self;
        error
    }

    pub fn read_only() -> Self {
        Self::Lost(fault(StoreFault::Unreachable, "it is a replica, or read-only"))
    }

    /// Servers quote the user's name in such errors, so only their code is passed on.
    pub fn denied(what: &str, code: impl std::fmt::Display) -> Self {
        Self::Refused(fault(StoreFault::Denied, format!("{what} (error {code})")))
    }

    pub fn busy(cause: &str) -> Self {
        Self::Refused(fault(StoreFault::Busy, cause))
    }

    pub fn unfit(cause: impl Into<String>) -> Self {
        Self::Refused(fault(StoreFault::Unfit, cause))
    }

    pub fn no_identity(answer: &str) -> Self {
        Self::Refused(fault(StoreFault::NoIdentity, format!("it does not tell which server it is: {answer}")))
    }

    /// A failure below the store's own protocol.
    pub fn transport(error: &dyn std::error::Error) -> Self {
        Self::Lost(unreachable(root_cause(error)))
    }
}

/// Why a connection was not made.
pub enum NoLogin {
    /// It might be, with TLS if this attempt was without, or the other way round.
    ThisWay(StoreError),
    AtAll(StoreError),
}

impl NoLogin {
    fn into_error(self) -> StoreError {
        let (Self::ThisWay(error) | Self::AtAll(error)) = self;
        error
    }
}

impl<F: Into<Failure>> From<F> for NoLogin {
    fn from(failure: F) -> Self {
        Self::AtAll(failure.into().into_error())
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::transport(&error)
    }
}

pub const LOGIN_REFUSED: &str = "it refused the login";
pub const NO_PERMISSION: &str = "its user lacks a permission";

pub fn unreachable(cause: impl std::fmt::Display) -> StoreError {
    fault(StoreFault::Unreachable, format!("it cannot be reached: {cause}"))
}

/// Drivers keep the telling part of an error, such as "connection refused", at the bottom.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
