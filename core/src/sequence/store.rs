//! What is asked of a database or Redis, and what it can answer.
//!
//! A count is always given as the lowest number not yet taken, whatever the store's own convention.

use super::stored::{Identity, StoreKind, Table};

/// Where a count is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Store {
    pub kind: StoreKind,
    /// Empty for the cluster.
    pub secret: String,
    pub table: Table,
    /// Whether the server and its run are left out of the store's identity.
    pub trusts_restarts: bool,
}

impl Store {
    /// Whether both are sure to mean the same count. Another Secret may lead to another server.
    pub fn is_same_place(&self, other: &Self) -> bool {
        (self.kind, &self.secret, self.table) == (other.kind, &other.secret, other.table)
    }
}

impl StoreKind {
    pub fn is_sql(self) -> bool {
        matches!(self, Self::PostgreSQL | Self::MySQL)
    }
}

/// Each is atomic, and none holds a lock across a round trip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreCall {
    /// Changes no count.
    Look,
    /// Applies only if, in the same atomic step, the store has this identity (`None`: any) and has not noticed a loss.
    Add(Add, Option<Identity>),
    /// Raises the count to at least `to`. A store that has noticed a loss takes additions again if it still has the
    /// identity `vouches_for`, which proves that `to` is a ceiling from after that loss.
    Raise { to: i64, vouches_for: Option<Identity> },
}

/// Add `amount` if the count stands in `lowest..=highest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Add {
    pub amount: i64,
    pub lowest: i64,
    pub highest: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreReply {
    /// The addition is committed. The count stood here before it.
    Added { stood: i64 },
    /// The reply to a look, to a raise, and to an addition that did not apply. It is no older than the call.
    Stands(Sighting),
}

/// A store's count and identity, read together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub next: i64,
    pub identity: Identity,
    /// Redis keeps a note beside the count, and so can notice a loss by itself. Each loss gives it a new identity.
    pub has_noticed_loss: bool,
}

/// The outcome of the call is unknown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    pub fault: StoreFault,
    /// Never holds a credential: it goes to callers, the log and the sequence's status.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFault {
    /// It is down, or takes no writes for now.
    Unreachable,
    /// It is up, but slow, or someone has locked the row.
    Busy,
    NoSecret,
    /// The Secret's url or certificate cannot be used.
    BadSecret,
    /// The login or a permission was refused.
    Denied,
    /// The table, the row or the key is missing or unfit.
    Unfit,
    /// The server lacks something that its identity is read from.
    NoIdentity,
}

impl StoreFault {
    /// Whether another attempt would end the same way.
    pub fn is_lasting(self) -> bool {
        !matches!(self, Self::Unreachable | Self::Busy)
    }
}
