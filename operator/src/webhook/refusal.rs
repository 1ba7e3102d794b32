//! Why a pod, a pool or a write to a counter is refused. Users read the message; programs and metrics use the stable reason.

use snowlease_core::lease::edit::EditError;
use snowlease_crds::POOL_LABEL;
use snowlease_crds::api::ApiError;

const MAX_POOLS_LISTED: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the label {POOL_LABEL} is {pool:?}, but no WorkerIdPool has that name; {}", list(.known))]
    UnknownPool { pool: String, known: Vec<String> },
    #[error("the pool {pool:?} is not ready: {cause} (see `kubectl describe workeridpool {pool}`)")]
    PoolNotReady { pool: String, cause: String },
    #[error(
        "the pool {pool:?} does not serve the namespace {namespace:?}: its namespaceSelector is {selector:?}; \
         label the namespace to match, or name another pool"
    )]
    NamespaceNotSelected { pool: String, namespace: String, selector: String },
    #[error("the annotation {name} is {value:?}: {problem}")]
    BadAnnotation { name: String, value: String, problem: String },
    #[error("the sidecar cannot be added: {0}")]
    UnfitPod(String),
    #[error("the pool {pool:?} is impossible: {cause}")]
    ImpossiblePool { pool: String, cause: String },
    #[error("the pool {pool:?} cannot be changed like this: {cause}")]
    UnsafeEdit { pool: String, cause: EditError },
    #[error("a pod may use only the counters of its own namespace")]
    ForeignCounter,
    #[error("the pod's pool cannot be checked just now, so try again: {0}")]
    LookupFailed(#[from] ApiError),
    #[error("the pod or its patch is not valid JSON: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Unwritable(#[from] kube::core::admission::SerializePatchError),
}

impl Refusal {
    pub const UNKNOWN_POOL: &str = "UnknownPool";
    pub const POOL_NOT_READY: &str = "PoolNotReady";
    pub const NAMESPACE_NOT_SELECTED: &str = "NamespaceNotSelected";

    pub fn reason(&self) -> &'static str {
        match self {
            Self::UnknownPool { .. } => Self::UNKNOWN_POOL,
            Self::PoolNotReady { .. } => Self::POOL_NOT_READY,
            Self::NamespaceNotSelected { .. } => Self::NAMESPACE_NOT_SELECTED,
            Self::BadAnnotation { .. } => "BadAnnotation",
            Self::UnfitPod(_) => "UnfitPod",
            Self::ImpossiblePool { .. } => "ImpossiblePool",
            Self::UnsafeEdit { .. } => "UnsafeEdit",
            Self::ForeignCounter => "Forbidden",
            Self::LookupFailed(_) => "LookupFailed",
            Self::Unreadable(_) | Self::Unwritable(_) => "InternalError",
        }
    }
}

fn list(pools: &[String]) -> String {
    match pools.split_at_checked(MAX_POOLS_LISTED) {
        _ if pools.is_empty() => "there is no pool yet, so add one under `pools` in the chart's values".into(),
        Some((listed, rest)) if !rest.is_empty() => {
            format!("the pools are: {} and {} more", listed.join(", "), rest.len())
        }
        _ => format!("the pools are: {}", pools.join(", ")),
    }
}
