//! Raises the floors of pools and their leases.

use kube::api::ListParams;
use kube::{Client, ResourceExt};
use serde_json::json;
use snowlease_core::lease::fence::{Bounds, new_floor, still_below};
use snowlease_core::lease::model::{Failure, Lease, Version};
use snowlease_core::lease::pool::{PoolError, Settings};
use snowlease_core::time::UnixMs;

use super::{Aim, FenceError, MOST_ROUNDS, Order, all, failed, now};
use crate::api::{ApiError, DatedApi};
use crate::lease::{WorkerIdLease, lease_name};
use crate::pool::WorkerIdPool;
use crate::record::{RecordApi, RecordError};

#[derive(Debug)]
pub struct FencedPool {
    pub name: String,
    pub floor: UnixMs,
    pub leases: usize,
}

#[derive(Debug)]
pub(super) struct Raised {
    pub pools: Vec<FencedPool>,
    pub unrecorded: Option<Unrecorded>,
}

/// Why a pool that is made later will not get the floor.
#[derive(Debug, thiserror::Error)]
pub enum Unrecorded {
    #[error("the operator, whose namespace holds the record of all pools, is not installed")]
    NoOperator,
    #[error(transparent)]
    Record(#[from] RecordError),
}

/// One pool that fails does not keep the others from their floors, and nor does the record.
pub(super) async fn raise(client: &Client, order: Order<'_>) -> Result<Raised, FenceError> {
    let mut aims: Vec<(String, Aim)> = order.pools.iter().map(|name| (name.clone(), order.aim)).collect();
    let mut unrecorded = None;
    if aims.is_empty() {
        let pools = DatedApi::<WorkerIdPool>::all(client.clone()).list_all(ListParams::default()).await;
        let pools = pools.map_err(failed("the pools cannot be read".into()))?.value;
        let records = order.operator_namespace.map(|namespace| RecordApi::new(client.clone(), namespace));
        let shared = shared_floor(client, &pools, records.as_ref(), order.aim).await?;
        unrecorded = note_in_record(records, shared, order.dry_run).await.err();
        let aim_of = |pool: &WorkerIdPool| if allows_overlap(pool) { order.aim } else { Aim::At(shared) };
        aims.extend(pools.iter().map(|pool| (pool.name_any(), aim_of(pool))));
    }
    let mut outcomes = Vec::new();
    for (name, aim) in aims {
        outcomes.push(fence_pool(client, name, Order { aim, ..order }).await);
    }
    Ok(Raised { pools: outcomes.into_iter().collect::<Result<_, _>>()?, unrecorded })
}

/// The one floor of all pools that do not allow overlap.
async fn shared_floor(
    client: &Client,
    pools: &[WorkerIdPool],
    records: Option<&RecordApi>,
    aim: Aim,
) -> Result<UnixMs, FenceError> {
    let allowance = match aim {
        Aim::At(floor) => return Ok(floor),
        Aim::Beyond(allowance) => allowance,
    };
    let (now, mut bounds, mut leases) = (now(client).await?, Bounds::default(), Vec::new());
    // One that cannot be read is reported when it is to be written.
    if let Some(records) = records
        && let Ok(record) = records.read().await
    {
        bounds = Bounds::of_record(&record.value);
    }
    for pool in pools.iter().filter(|pool| !allows_overlap(pool)) {
        // A pool with an impossible maxWindow has never granted a window.
        bounds = bounds.with(bounds_of(pool, now).unwrap_or_default());
        leases.extend(leases_of(client, &pool.name_any()).await?);
    }
    Ok(new_floor(now, bounds, &leases, allowance)?)
}

async fn note_in_record(records: Option<RecordApi>, floor: UnixMs, dry_run: bool) -> Result<(), Unrecorded> {
    let records = records.ok_or(Unrecorded::NoOperator)?;
    if dry_run {
        return Ok(records.read().await.map(drop)?);
    }
    Ok(records.change(|record| record.raise_fence(None, floor)).await?)
}

async fn fence_pool(client: &Client, name: String, order: Order<'_>) -> Result<FencedPool, FenceError> {
    let leases = leases_of(client, &name).await?;
    let floor = raise_pool(client, &name, &leases, order).await?;
    let leases = if order.dry_run { leases.len() } else { raise_leases(client, &name, floor).await? };
    Ok(FencedPool { name, floor, leases })
}

/// The pool's own figures. Only what cannot change is read, so that a pool with a fault in another field is fenced too.
pub fn bounds_of(pool: &WorkerIdPool, now: UnixMs) -> Result<Bounds, PoolError> {
    let fixed = Settings { max_window: pool.spec.max_window.clone(), ..Settings::default() };
    Ok(Bounds { floor: floor_of(pool), max_window_ms: fixed.check(now)?.terms.max_window_ms })
}

fn allows_overlap(pool: &WorkerIdPool) -> bool {
    pool.spec.allow_overlap == Some(true)
}

fn floor_of(pool: &WorkerIdPool) -> UnixMs {
    pool.status.as_ref().and_then(|status| status.floor_ms).unwrap_or_default()
}

async fn leases_of(client: &Client, pool: &str) -> Result<Vec<Lease>, FenceError> {
    let params = ListParams::default().fields(&format!("spec.pool={pool}"));
    let leases = DatedApi::<WorkerIdLease>::all(client.clone()).list_all(params).await;
    let leases = leases.map_err(failed(format!("the leases of the pool {pool:?} cannot be read")))?;
    Ok(leases.value.into_iter().map(Lease::from).collect())
}

/// False if another writer came first.
fn swapped<T>(reply: Result<T, ApiError>) -> Result<bool, ApiError> {
    match reply {
        Ok(_) => Ok(true),
        Err(error) if error.failure() == Failure::Conflict => Ok(false),
        Err(error) => Err(error),
    }
}

async fn choose_floor(client: &Client, pool: &WorkerIdPool, leases: &[Lease], aim: Aim) -> Result<UnixMs, FenceError> {
    let allowance = match aim {
        Aim::At(floor) => return Ok(floor),
        Aim::Beyond(allowance) => allowance,
    };
    let now = now(client).await?;
    let own = bounds_of(pool, now).map_err(|source| FenceError::Impossible { pool: pool.name_any(), source })?;
    Ok(new_floor(now, own, leases, allowance)?)
}

async fn raise_pool(client: &Client, name: &str, leases: &[Lease], order: Order<'_>) -> Result<UnixMs, FenceError> {
    let api = DatedApi::<WorkerIdPool>::all(client.clone());
    for _ in 0..MOST_ROUNDS {
        let pool = api.get(name).await.map_err(failed(format!("the pool {name:?} cannot be read")))?.value;
        let floor = choose_floor(client, &pool, leases, order.aim).await?;
        if order.dry_run || floor <= floor_of(&pool) {
            return Ok(floor);
        }
        let patch = json!({"metadata": {"resourceVersion": pool.resource_version()}, "status": {"floorMs": floor}});
        let written = swapped(api.patch_status(name, &patch).await);
        if written.map_err(failed(format!("the pool {name:?} cannot be written")))? {
            return Ok(floor);
        }
    }
    Err(FenceError::Contended(name.into()))
}

/// Ends only on a list in which every lease has the floor, and returns their number.
async fn raise_leases(client: &Client, pool: &str, floor: UnixMs) -> Result<usize, FenceError> {
    let api = &DatedApi::<WorkerIdLease>::all(client.clone());
    for _ in 0..MOST_ROUNDS {
        let leases = leases_of(client, pool).await?;
        let mut writes = Vec::new();
        for lease in still_below(&leases, floor) {
            writes.push(raise_lease(api, lease_name(pool, lease.worker), lease.version, floor));
        }
        if writes.is_empty() {
            return Ok(leases.len());
        }
        all(writes).await?;
    }
    Err(FenceError::Contended(pool.into()))
}

async fn raise_lease(
    api: &DatedApi<WorkerIdLease>,
    name: String,
    version: Version,
    floor: UnixMs,
) -> Result<(), FenceError> {
    let patch = json!({"metadata": {"resourceVersion": version.0.to_string()}, "spec": {"floorMs": floor}});
    let written = swapped(api.patch(&name, &patch).await);
    written.map(drop).map_err(failed(format!("the lease {name} cannot be written")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::WorkerIdPoolSpec;

    #[test]
    fn a_pool_with_a_bad_edit_or_no_status_is_fenced_too() {
        let pool = WorkerIdPool::new("a", WorkerIdPoolSpec { window: Some("soon".into()), ..Default::default() });
        let bounds = bounds_of(&pool, UnixMs(1_800_000_000_000));
        assert_eq!(bounds, Ok(Bounds { floor: UnixMs(0), max_window_ms: 3_600_000 }));
    }
}
