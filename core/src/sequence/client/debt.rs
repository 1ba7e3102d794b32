//! What a pod owes the counter after taking values from a database or Redis: a higher `seen`, and in time a higher
//! ceiling. It is paid off the callers' path.

use crate::sequence::ceiling::Advance;
use crate::sequence::stored::Count;
use crate::time::Mono;

/// A strict sequence fetches for every call, which is too often to tell the API server.
const STRICT_DELAY_MS: i64 = 3000;

pub struct Debt {
    /// Where this pod's last fetch left the store.
    reached: i64,
    ceiling: i64,
    /// The same for its oldest fetch that `seen` does not cover, and when that must be on record.
    oldest: (i64, Mono),
    delay_ms: i64,
}

impl Debt {
    /// What is owed after another fetch, which left the store at `reached` and calls for this ceiling.
    pub fn after_fetch(earlier: Option<Self>, reached: i64, ceiling: i64, is_strict: bool, now: Mono) -> Self {
        let delay_ms = if is_strict { STRICT_DELAY_MS } else { 0 };
        Self { reached, ceiling, oldest: earlier.map_or((reached, now + delay_ms), |debt| debt.oldest), delay_ms }
    }

    /// What is left of it, now that the counter shows `count`.
    pub fn rest(mut self, count: &Count, now: Mono) -> Option<Self> {
        // Pods that share a store cover each other's fetches, so that a hundred of them write little more than one.
        if count.seen >= self.oldest.0 {
            self.oldest = (self.reached, now + self.delay_ms);
        }
        (count.seen < self.reached || self.needs_ceiling(count)).then_some(self)
    }

    pub fn due(&self, count: &Count, now: Mono) -> Mono {
        if self.needs_ceiling(count) { now } else { self.oldest.1 }
    }

    pub fn payment(&self, count: &Count) -> Advance {
        Advance::of(count, if self.needs_ceiling(count) { self.ceiling } else { count.next }, self.reached)
    }

    /// Whether half of the headroom is gone.
    fn needs_ceiling(&self, count: &Count) -> bool {
        // With `seen` at the ceiling a jump may be under way, and a higher ceiling would make it jump twice.
        count.seen < count.next && count.next - self.reached < (self.ceiling - self.reached) / 2
    }
}
