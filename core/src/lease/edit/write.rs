//! One write of one pool.

use super::error::EditError;
use super::moves;
use super::neighbours::{Neighbour, Overlap, new_overlap};
use super::pools::{StoredPool, WrittenPool};
use crate::time::UnixMs;

/// Judges a write of `new`, beside the pools that are `stored`.
///
/// An overlap that takes no worker ID from another pool is let in and returned: the pool will only not be ready.
pub fn check_write(
    old: Option<&StoredPool>,
    new: &WrittenPool,
    stored: &[StoredPool],
    now: UnixMs,
) -> Result<Option<Overlap>, EditError> {
    if let Some(old) = old {
        moves::check(old, new, moves::Widening::Meant)?;
    }
    let others: Vec<_> = stored.iter().map(Neighbour::stored).collect();
    match new_overlap(old, new, &others, now) {
        Some(overlap) if old.is_some_and(|old| moves::gains(&old.written, new)) => Err(overlap.into()),
        harmless => Ok(harmless),
    }
}
