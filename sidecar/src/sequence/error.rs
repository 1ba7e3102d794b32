//! Why a sequence gave no value, and whether waiting can help.

use snowlease_core::sequence::Exhausted;
use snowlease_core::sequence::store::{StoreError, StoreFault};
use snowlease_crds::{InvalidSequence, Store};

use super::{LONGEST_WAIT_MS, MAX_SEQUENCES, MAX_WAITERS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    BadKey,
    WrongShape,
    Unknown,
    Invalid,
    Stopped,
    Exhausted,
    PeriodExhausted,
    Limit,
    Misconfigured,
    Unavailable,
    #[expect(dead_code, reason = "no sequence refuses for this reason yet")]
    Stopping,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("{0}")]
    BadKey(InvalidSequence),
    #[error("no IdSequence here has this key")]
    Unknown,
    #[error("{0}")]
    Invalid(String),
    #[error("its count has not been set up")]
    Unopened,
    #[error("{cause}; a floor must be at least {least_floor}")]
    Stopped { cause: &'static str, least_floor: i64 },
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
    #[error("its values are serials, not integers")]
    NotIntegers,
    #[error("its values lie {0} apart, so no range of them is consecutive")]
    NotConsecutive(i64),
    #[error("this pod already uses {MAX_SEQUENCES} sequences")]
    TooManySequences,
    #[error("{MAX_WAITERS} callers already wait for it")]
    TooManyWaiters,
    /// Between attempts, a lost race. To a caller, the end of its wait.
    #[error("its store was too slow or too contended to give a segment within {} s", LONGEST_WAIT_MS / 1000)]
    Contended,
    #[error("{0}")]
    Cluster(String),
    #[error("{0}")]
    Disk(String),
    #[error("{:?} (Secret {}): {}", .0.kind, .0.secret, .1)]
    Store(Store, StoreError),
}

impl SequenceError {
    /// Whether callers should hear of it at once, because another attempt would end the same way.
    pub fn is_lasting(&self) -> bool {
        !matches!(
            self,
            Self::Unopened
                | Self::Contended
                | Self::Cluster(_)
                | Self::Store(_, StoreError { fault: StoreFault::Unreachable | StoreFault::Busy, .. })
        )
    }

    pub fn kind(&self) -> ErrorKind {
        self.classify().0
    }

    pub fn remedy(&self) -> &'static str {
        self.classify().1
    }

    pub fn retry_after_s(&self) -> Option<u32> {
        match self {
            Self::Exhausted(Exhausted::Period { lasts_ms, .. }) => u32::try_from(lasts_ms / 1000 + 1).ok(),
            Self::TooManySequences | Self::TooManyWaiters => Some(1),
            _ => Some(1).filter(|_| !self.is_lasting()),
        }
    }

    fn classify(&self) -> (ErrorKind, &'static str) {
        match self {
            Self::BadKey(_) => (ErrorKind::BadKey, "use the key that `kubectl get idsequences` shows"),
            Self::Unknown => (
                ErrorKind::Unknown,
                "see the keys in `kubectl get idsequences`, or create one in this pod's namespace; in local mode, pass \
                 its manifest with --sequences",
            ),
            Self::Invalid(_) => (ErrorKind::Invalid, "correct the IdSequence"),
            Self::Unopened => (ErrorKind::Unavailable, "retry; if it lasts, check that the operator runs"),
            Self::Stopped { .. } => {
                (ErrorKind::Stopped, "set the IdSequence's spec.floor above every value ever issued")
            }
            Self::Exhausted(Exhausted::Period { .. }) => {
                (ErrorKind::PeriodExhausted, "wait for the next period, or move to a sequence with more digits")
            }
            Self::Exhausted(_) => (ErrorKind::Exhausted, "raise spec.max, or move to another sequence"),
            Self::NotIntegers => (ErrorKind::WrongShape, "draw from /v1/sequences/NAME/next"),
            Self::NotConsecutive(_) => (ErrorKind::WrongShape, "use INCR, or /v1/sequences/NAME/next?count=N"),
            Self::TooManySequences => (ErrorKind::Limit, "check the names that callers ask for"),
            Self::TooManyWaiters => (ErrorKind::Limit, "retry, or ask for batches"),
            Self::Contended => (ErrorKind::Unavailable, "retry; if it lasts, raise the sequence's step"),
            Self::Cluster(_) | Self::Store(_, StoreError { fault: StoreFault::Unreachable | StoreFault::Busy, .. }) => {
                (ErrorKind::Unavailable, "retry; values flow again as soon as the store answers")
            }
            Self::Disk(_) => (ErrorKind::Unavailable, "free the disk, or make the folder writable"),
            Self::Store(_, StoreError { fault: StoreFault::NoSecret, .. }) => (
                ErrorKind::Misconfigured,
                "list the Secret in the pod's annotation snowlease.dev/store-secrets; in local mode, pass --store-secrets",
            ),
            Self::Store(_, StoreError { fault: StoreFault::BadSecret, .. }) => {
                (ErrorKind::Misconfigured, "correct the Secret")
            }
            Self::Store(_, StoreError { fault: StoreFault::Denied, .. }) => {
                (ErrorKind::Misconfigured, "correct the Secret, or grant its user access")
            }
            Self::Store(_, _) => (
                ErrorKind::Misconfigured,
                "check the sequence's key and table; a database needs exactly one row for the key, which you insert",
            ),
        }
    }
}
