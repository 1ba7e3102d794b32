//! How often one key may write to its counter while no caller waits for that.

use crate::time::Mono;

pub const BETWEEN_PAYMENTS_MS: i64 = 250;
pub const BETWEEN_REPORTS_MS: i64 = 5000;
const LONGEST_PAUSE_MS: i64 = 10_000;

#[derive(Default)]
pub struct Pacing {
    pub failures: u32,
    pub retry_at: Mono,
    pub next_payment: Mono,
    pub next_report: Mono,
}

impl Pacing {
    pub fn note_answer(&mut self) {
        self.failures = 0;
    }

    pub fn note_failure(&mut self, is_conflict: bool, now: Mono, rng: &mut fastrand::Rng) {
        self.failures = if is_conflict { 0 } else { self.failures + 1 };
        let longest = (BETWEEN_PAYMENTS_MS << self.failures.min(8)).min(LONGEST_PAUSE_MS);
        self.retry_at = now + rng.i64(0..longest);
    }
}
