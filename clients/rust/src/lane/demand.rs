//! How large the next block should be.

use std::time::{Duration, Instant};

const MEMORY: Duration = Duration::from_millis(100);
/// A block is this part of what was used within `MEMORY`, so it is used up well within a snowflake block's life.
const BLOCKS_IN_MEMORY: f64 = 4.0;
const MAX_COUNT: u64 = 10_000_000;

#[derive(Default)]
pub struct Demand {
    /// About how many values were handed out within `MEMORY`.
    recent: f64,
    /// How many were handed out since the last request.
    used: u64,
    has_wasted: bool,
    since: Option<Instant>,
}

impl Demand {
    #[inline]
    pub fn note_use(&mut self) {
        self.used += 1;
    }

    pub fn note_waste(&mut self) {
        self.has_wasted = true;
    }

    /// Time in which callers had to wait says nothing about how many values they want.
    pub fn note_end_of_wait(&mut self, now: Instant) {
        self.since = Some(now);
    }

    /// The count for a request that is sent now.
    pub fn begin_request(&mut self, waiting: u64, now: Instant) -> u64 {
        let elapsed = self.since.map_or(MEMORY, |since| now.saturating_duration_since(since));
        let recent = if self.has_wasted || elapsed >= MEMORY {
            0.0
        } else {
            self.recent * (1.0 - elapsed.div_duration_f64(MEMORY)) + self.used as f64
        };
        *self = Self { recent, used: 0, has_wasted: false, since: Some(now) };
        ((recent / BLOCKS_IN_MEMORY) as u64).max(waiting).clamp(1, MAX_COUNT)
    }
}
