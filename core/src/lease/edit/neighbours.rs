//! Whether a change makes a pool run into another of this cluster.

use super::moves;
use super::pools::{StoredPool, WrittenPool};
use crate::lease::pool::Pool;
use crate::time::UnixMs;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "its IDs could equal those of the pool {other}. Choose workerIds that {other} does not have, or narrow or delete \
     {other} first. If their IDs never meet in a table, set allowOverlap"
)]
pub struct Overlap {
    pub other: String,
}

/// A pool at some point of a change, with what decides which of two must give way.
#[derive(Clone, Copy)]
pub(super) struct Neighbour<'a> {
    pub written: &'a WrittenPool,
    pub created: UnixMs,
}

impl<'a> Neighbour<'a> {
    pub fn stored(pool: &'a StoredPool) -> Self {
        Self { written: &pool.written, created: pool.created }
    }

    /// Creation times are whole seconds, so the pools of one install are often of one age.
    fn age(&self) -> (UnixMs, bool, &str) {
        (self.created, self.written.name != "default", &self.written.name)
    }

    /// A layout that has run out since has still issued its IDs.
    fn resolve(&self, now: UnixMs) -> Option<Pool> {
        self.written.settings.check(now).or_else(|_| self.written.settings.check(self.created)).ok()
    }

    fn runs_into(&self, other: &Self, now: UnixMs) -> bool {
        // A pool's `allowOverlap` speaks for the pools that were there when it was made, and not for later ones.
        let is_allowed = self.written.allow_overlap || (other.written.allow_overlap && other.age() > self.age());
        if is_allowed || self.written.name == other.written.name {
            return false;
        }
        let both = self.resolve(now).zip(other.resolve(now));
        both.is_some_and(|(ours, theirs)| ours.could_collide(&theirs, self.created.min(other.created)))
    }
}

/// An overlap that the change brings in or adds to. A pool that overlaps already can still be narrowed and edited.
pub(super) fn new_overlap(
    old: Option<&StoredPool>,
    new: &WrittenPool,
    others: &[Neighbour],
    now: UnixMs,
) -> Option<Overlap> {
    let after = Neighbour { written: new, created: old.map_or(now, |old| old.created) };
    let before = old.filter(|old| !moves::gains(&old.written, new)).map(Neighbour::stored);
    let is_new =
        |other: &&Neighbour| after.runs_into(other, now) && before.is_none_or(|before| !before.runs_into(other, now));
    others.iter().find(is_new).map(|other| Overlap { other: other.written.name.clone() })
}
