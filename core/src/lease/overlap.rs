//! Whether the IDs of two pools could be equal.

use crate::id::layout::{Layout, Tick};
use crate::id::workers::WorkerId;
use crate::time::UnixMs;

/// All IDs that a run of worker IDs can make on one layout, from some time on.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub layout: Layout,
    pub first: WorkerId,
    pub last: WorkerId,
    pub since: UnixMs,
}

impl Reach {
    /// It errs towards yes. A different epoch is no protection: one pool reaches the other's numbers later.
    pub fn meets(&self, other: &Self) -> bool {
        if self.lowest_id() > other.layout.max_id() || other.lowest_id() > self.layout.max_id() {
            false
        } else if has_same_worker_bits(&self.layout, &other.layout) {
            self.first <= other.last && other.first <= self.last
        } else {
            let ((our_mask, our_bits), (their_mask, their_bits)) = (self.fixed_bits(), other.fixed_bits());
            (our_bits ^ their_bits) & our_mask & their_mask == 0
        }
    }

    fn lowest_id(&self) -> i64 {
        self.layout.compose(within(&self.layout, self.layout.tick_at(self.since)), WorkerId(0), 0)
    }

    /// The bits that are the same in all of these IDs: a mask, and their values.
    fn fixed_bits(&self) -> (i64, i64) {
        let varying = u32::MAX.checked_shr((self.first.0 ^ self.last.0).leading_zeros()).unwrap_or(0);
        let mask = !self.layout.compose(Tick(-1), WorkerId(varying), -1);
        (mask, self.layout.compose(Tick(0), self.first, 0) & mask)
    }
}

/// Whether two IDs of these layouts can be equal only if their worker IDs are.
pub fn has_same_worker_bits(ours: &Layout, theirs: &Layout) -> bool {
    let place = |layout: &Layout, bit: u32| layout.compose(Tick(0), WorkerId(1 << bit), 0);
    ours == theirs || (0..u32::BITS).all(|bit| place(ours, bit) == place(theirs, bit))
}

/// Whether no ID that `ours` makes from the time `from` on can equal one that `theirs` made before `until`.
///
/// It compares numbers and not times, because a lead makes the same number at an earlier time.
pub fn is_past(ours: &Layout, from: UnixMs, theirs: &Layout, until: UnixMs) -> bool {
    // A window's ticks lie wholly inside it.
    let (our_first, their_last) = (ours.tick_from(from), Tick(theirs.tick_at(until).0.saturating_sub(1)));
    if ours.has_fields_of(theirs) {
        return our_first > their_last;
    }
    ours.compose(within(ours, our_first), WorkerId(0), 0)
        > theirs.compose(within(theirs, their_last), theirs.last_worker(), -1)
}

fn within(layout: &Layout, tick: Tick) -> Tick {
    tick.clamp(Tick(0), Tick(layout.end_tick().0 - 1))
}
