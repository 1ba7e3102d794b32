//! The only place that reads a clock.
#![allow(clippy::disallowed_methods)]

use std::time::{Instant, SystemTime};

#[inline]
pub fn now() -> Instant {
    Instant::now()
}

pub fn wall() -> SystemTime {
    SystemTime::now()
}
