//! When a pool, or the record, may have its next round of calls. Each has its own pace, so that one's trouble stays its own.

use crate::lease::model::Failure;
use crate::time::Mono;

const PAUSE_AFTER_CONFLICT_MS: i64 = 50;
const PAUSE_AFTER_FAILURE_MS: i64 = 1_000;
/// Rounds in a row in which calls failed, after which that is shown.
const FAILING_ROUNDS: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Pace {
    outstanding: usize,
    not_before: Option<Mono>,
    /// Whether a call of the round that is under way has failed for another reason than a conflict.
    has_failed: bool,
    failed_rounds: u32,
}

impl Pace {
    pub fn is_idle(&self) -> bool {
        self.outstanding == 0
    }

    /// When its pause ends, if it is in one.
    pub fn pause_end(&self, now: Mono) -> Option<Mono> {
        self.not_before.filter(|end| now < *end)
    }

    pub fn is_due(&self, now: Mono) -> bool {
        self.is_idle() && self.pause_end(now).is_none()
    }

    pub fn is_failing(&self) -> bool {
        self.failed_rounds >= FAILING_ROUNDS
    }

    pub fn begin(&mut self, calls: usize) {
        if !self.has_failed || calls == 0 {
            self.failed_rounds = 0;
        }
        (self.outstanding, self.has_failed) = (calls, false);
    }

    /// Takes the outcome of a call. Unless another follows it, that is one call less to wait for.
    pub fn note(&mut self, failure: Option<Failure>, is_followed: bool, now: Mono) {
        self.outstanding = self.outstanding.saturating_sub(usize::from(!is_followed));
        let pause_ms = match failure {
            None => return,
            Some(Failure::Conflict) => PAUSE_AFTER_CONFLICT_MS,
            Some(Failure::Unknown) => {
                self.failed_rounds += u32::from(!std::mem::replace(&mut self.has_failed, true));
                PAUSE_AFTER_FAILURE_MS
            }
        };
        self.not_before = self.not_before.max(Some(now + pause_ms));
    }
}
