//! The writes of a fence. The plugin's command and the operator both make them through [`fence`], and
//! `snowlease_core::lease::fence` decides them. None of this needs an operator to be running.

mod pools;
mod sequences;

use futures::{StreamExt, stream};
use kube::Client;
use snowlease_core::lease::fence::{Bounds, TooFar};
use snowlease_core::lease::pool::PoolError;
use snowlease_core::lease::restore::Progress;
use snowlease_core::time::UnixMs;

use self::pools::Raised;
pub use self::pools::{FencedPool, Unrecorded, bounds_of};
pub use self::sequences::FencedSequences;
use crate::api::ApiError;
use crate::heartbeat::{HeartbeatApi, HeartbeatError};
use crate::server_time::server_time;

const MOST_ROUNDS: usize = 50;
const WRITES_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Order<'a> {
    /// With no names, every pool.
    pub pools: &'a [String],
    pub aim: Aim,
    pub stops_sequences: bool,
    /// Where the operator is installed, if that is known.
    pub operator_namespace: Option<&'a str>,
    /// Only say what would be done.
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Aim {
    /// Beyond each pool's own windows, and beyond these. Each such fence moves the floors further.
    Beyond(Bounds),
    /// This floor, where a pool has no higher one. Doing that twice changes nothing.
    At(UnixMs),
}

#[derive(Debug)]
pub struct Fenced {
    /// On the API server's clock.
    pub began: UnixMs,
    pub pools: Vec<FencedPool>,
    pub sequences: FencedSequences,
    /// Why the operator could not be told. The fence holds all the same, but the operator may make another.
    pub untold: Option<HeartbeatError>,
    pub unrecorded: Option<Unrecorded>,
}

#[derive(Debug, thiserror::Error)]
pub enum FenceError {
    #[error("{what}")]
    Call { what: String, source: ApiError },
    #[error("the pool {pool:?} is impossible; delete it, or use --pool")]
    Impossible { pool: String, source: PoolError },
    #[error("check --at-least and --max-window")]
    TooFar(#[from] TooFar),
    #[error("others changed the pool {0:?} or its leases before each of {MOST_ROUNDS} rounds of writes")]
    Contended(String),
}

fn failed(what: String) -> impl FnOnce(ApiError) -> FenceError {
    |source| FenceError::Call { what, source }
}

/// Makes every write, also after one has failed.
async fn all(writes: Vec<impl Future<Output = Result<(), FenceError>>>) -> Result<(), FenceError> {
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

async fn now(client: &Client) -> Result<UnixMs, FenceError> {
    server_time(client).await.map_err(failed("the API server's clock cannot be read".into()))
}

/// An object that cannot be written makes it fail, but only after all the others are fenced.
pub async fn fence(client: &Client, order: Order<'_>) -> Result<Fenced, FenceError> {
    let began = now(client).await?;
    let stop_sequences = async {
        if order.stops_sequences { sequences::stop(client, order.dry_run).await } else { Ok(Default::default()) }
    };
    let (pools, sequences) = futures::join!(pools::raise(client, order), stop_sequences);

    // Either half is noted by itself, so that retries of the one do not repeat the other.
    let all_pools = pools.as_ref().ok().filter(|it| order.pools.is_empty() && it.unrecorded.is_none());
    let progress = Progress {
        began,
        common_floor: all_pools.map(|it| it.pools.iter().map(|pool| pool.floor).fold(UnixMs(i64::MAX), UnixMs::min)),
        has_stopped_sequences: order.stops_sequences && sequences.is_ok(),
    };
    let untold = tell_operator(client, order, progress).await.err();
    let Raised { pools, unrecorded } = pools?;
    Ok(Fenced { began, pools, sequences: sequences?, untold, unrecorded })
}

async fn tell_operator(client: &Client, order: Order<'_>, progress: Progress) -> Result<(), HeartbeatError> {
    let has_news = progress.common_floor.is_some() || progress.has_stopped_sequences;
    let Some(namespace) = order.operator_namespace.filter(|_| has_news && !order.dry_run) else { return Ok(()) };
    HeartbeatApi::new(client.clone(), namespace).amend(|heartbeat| heartbeat.note_fence(progress)).await.map(drop)
}
