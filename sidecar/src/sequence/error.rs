//! Why a sequence gave no value, and whether waiting can help.

use http::StatusCode;
use snowlease_core::sequence::Exhausted;
use snowlease_crds::{InvalidSequence, Store};

use super::stores::{SecretError, StoreError};
use super::{LONGEST_WAIT_MS, MAX_SEQUENCES, MAX_WAITERS};
use crate::service::problem::Problem;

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
            Self::Unopened | Self::Contended | Self::Cluster(_) | Self::Store(_, StoreError::Unreachable(_))
        )
    }

    pub fn code(&self) -> &'static str {
        self.classify().1
    }

    pub fn problem(&self, key: &str) -> Problem {
        let (status, code, remedy) = self.classify();
        let retry_after = match self {
            Self::Exhausted(Exhausted::Period { lasts_ms, .. }) => u32::try_from(lasts_ms / 1000 + 1).ok(),
            Self::TooManySequences | Self::TooManyWaiters => Some(1),
            _ => Some(1).filter(|_| !self.is_lasting()),
        };
        let key: String = key.chars().take(253).collect();
        Problem { retry_after, ..Problem::new(status, code, format!("the sequence {key:?}: {self}"), remedy) }
    }

    fn classify(&self) -> (StatusCode, &'static str, &'static str) {
        let bad_request = |code, remedy| (StatusCode::BAD_REQUEST, code, remedy);
        let unavailable = |code, remedy| (StatusCode::SERVICE_UNAVAILABLE, code, remedy);
        let misconfigured = |remedy| unavailable("store-misconfigured", remedy);
        let limit = |remedy| (StatusCode::TOO_MANY_REQUESTS, "sequence-limit", remedy);
        match self {
            Self::BadKey(_) => bad_request("bad-sequence-key", "use the key that `kubectl get idsequences` shows"),
            Self::Unknown => (
                StatusCode::NOT_FOUND,
                "unknown-sequence",
                "see the keys in `kubectl get idsequences`, or create one in this pod's namespace; in local mode, pass \
                 its manifest with --sequences",
            ),
            Self::Invalid(_) => unavailable("invalid-sequence", "correct the IdSequence"),
            Self::Unopened => unavailable("store-unavailable", "retry; if it lasts, check that the operator runs"),
            Self::Stopped { .. } => {
                unavailable("sequence-stopped", "set the IdSequence's spec.floor above every value ever issued")
            }
            Self::Exhausted(Exhausted::Period { .. }) => {
                unavailable("sequence-exhausted", "wait for the next period, or move to a sequence with more digits")
            }
            Self::Exhausted(_) => {
                (StatusCode::CONFLICT, "sequence-exhausted", "raise spec.max, or move to another sequence")
            }
            Self::NotIntegers => bad_request("wrong-sequence-shape", "draw from /v1/sequences/NAME/next"),
            Self::NotConsecutive(_) => {
                bad_request("wrong-sequence-shape", "use INCR, or /v1/sequences/NAME/next?count=N")
            }
            Self::TooManySequences => limit("check the names that callers ask for"),
            Self::TooManyWaiters => limit("retry, or ask for batches"),
            Self::Contended => unavailable("store-unavailable", "retry; if it lasts, raise the sequence's step"),
            Self::Cluster(_) | Self::Store(_, StoreError::Unreachable(_)) => {
                unavailable("store-unavailable", "retry; values flow again as soon as the store answers")
            }
            Self::Disk(_) => unavailable("store-unavailable", "free the disk, or make the folder writable"),
            Self::Store(_, StoreError::Secret(SecretError::Missing)) => misconfigured(
                "list the Secret in the pod's annotation snowlease.dev/store-secrets; in local mode, pass --store-secrets",
            ),
            Self::Store(_, StoreError::Secret(_) | StoreError::Untrusted(_)) => misconfigured("correct the Secret"),
            Self::Store(_, StoreError::Denied(_)) => misconfigured("correct the Secret, or grant its user access"),
            Self::Store(_, StoreError::NoRow | StoreError::SeveralRows | StoreError::Refused(_)) => misconfigured(
                "check the sequence's key and table; a database needs exactly one row for the key, which you insert",
            ),
        }
    }
}
