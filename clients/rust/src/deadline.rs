//! How long a call may still take.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::clock;

/// Every wait is cut into pieces of this length, so that a call that is cancelled ends soon.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// Ends a call whose result nobody wants any more.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Deadline {
    began: Instant,
    timeout: Duration,
    cancel: Option<Cancel>,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { began: clock::now(), timeout, cancel: None }
    }

    pub fn or_on(self, cancel: Cancel) -> Self {
        Self { cancel: Some(cancel), ..self }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn left(&self) -> Duration {
        if self.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            return Duration::ZERO;
        }
        self.timeout.saturating_sub(clock::now().saturating_duration_since(self.began))
    }

    pub fn is_over(&self) -> bool {
        self.left().is_zero()
    }

    /// How long to wait before looking again, or `None` if the time is up.
    pub fn next_wait(&self) -> Option<Duration> {
        Some(self.left().min(LONGEST_WAIT)).filter(|wait| !wait.is_zero())
    }

    pub fn sleep(&self, mut pause: Duration) {
        while let Some(wait) = self.next_wait().filter(|_| !pause.is_zero()) {
            thread::sleep(wait.min(pause));
            pause = pause.saturating_sub(wait);
        }
    }
}
