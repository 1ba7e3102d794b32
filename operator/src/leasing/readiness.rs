//! Whether a pool may take new holders.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::core::Selector;
use snowlease_core::lease::allocator::{Allocator, Ledger};
use snowlease_core::lease::pool::{Pool, PoolError};
use snowlease_core::time::UnixMs;
use snowlease_crds::WorkerIdPool;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unready {
    pub reason: &'static str,
    pub message: String,
}

fn unready(reason: &'static str, message: impl ToString) -> Unready {
    Unready { reason, message: message.to_string() }
}

/// What the allocator needs. Even a pool that is not ready has its leases reclaimed, if it has this much.
pub struct Usable {
    pub pool: Pool,
    pub ledger: Ledger,
    pub selector: Selector,
}

pub struct Verdict {
    pub usable: Option<Usable>,
    pub readiness: Result<(), Unready>,
}

pub fn judge(name: &str, pools: &BTreeMap<String, WorkerIdPool>, allocator: &Allocator, now: UnixMs) -> Verdict {
    let object = pools.get(name).ok_or_else(|| unready("NoSuchPool", "there is no such WorkerIdPool; create it"));
    match object.and_then(|object| Ok((object, usable(object, now)?))) {
        Ok((object, usable)) => {
            Verdict { readiness: is_safe(object, &usable.pool, pools, allocator, now), usable: Some(usable) }
        }
        Err(unready) => Verdict { usable: None, readiness: Err(unready) },
    }
}

fn usable(object: &WorkerIdPool, now: UnixMs) -> Result<Usable, Unready> {
    let pool = match object.resolve(now) {
        Err(PoolError::RunOut(end)) => object.resolve(end - 1),
        resolved => resolved,
    };
    Ok(Usable {
        pool: pool.map_err(|error| unready("Impossible", error))?,
        selector: object
            .namespace_selector()
            .map_err(|error| unready("Impossible", format!("namespaceSelector: {error}")))?,
        ledger: object.ledger().map_err(|error| unready("DamagedRecord", format!("status.opened: {error}")))?,
    })
}

fn is_safe(
    object: &WorkerIdPool,
    pool: &Pool,
    pools: &BTreeMap<String, WorkerIdPool>,
    allocator: &Allocator,
    now: UnixMs,
) -> Result<(), Unready> {
    object.resolve(now).map_err(|error| unready("LayoutRunOut", error))?;
    if let Some(older) = object.overlapped(pools.values(), now) {
        let remedy = "give each its own workerIds, or set allowOverlap if their IDs never meet";
        return Err(unready(
            "Overlap",
            format!("its IDs could equal those of the older pool {}; {remedy}", older.name_any()),
        ));
    }
    let mut layouts = allocator.leases().filter_map(|lease| Some(lease.spec.terms?.layout));
    match layouts.find(|layout| *layout != pool.terms.layout) {
        Some(old) if object.spec.allow_overlap != Some(true) => {
            let remedy = "use that layout again, or set allowOverlap if old and new IDs never meet";
            Err(unready("LayoutChanged", format!("its leases have made IDs with the layout {old}; {remedy}")))
        }
        _ => Ok(()),
    }
}
