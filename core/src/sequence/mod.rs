//! Sequences: counters from which sidecars take segments.
//!
//! A count is one number, `next`: the lowest that nobody has taken. Everything else is arithmetic on it.
//!
//! - **Offset and stride** pick every n-th number of a range that was taken whole. So values never collide with those
//!   of another client of the same count, whatever it does with its own ranges.
//! - **A dated serial** is the number `20261225000042` with a label. Its date is part of the count, so the two cannot
//!   disagree, and a new period is a jump forward like any other.
//! - **The count only rises**, and a range is used only on the success reply to the write that took it. A write with
//!   an unknown outcome leaves a gap.
//!
//! [`Rules::claim`] decides what to take, [`Dispenser`] hands it out, and [`ceiling`] guards stores that can forget.

pub mod ceiling;
pub mod counter;
mod dispenser;
pub mod life;
pub mod readiness;
mod rules;
mod serial;
mod settings;
pub mod store;
pub mod stored;
mod values;

pub use dispenser::{Dispenser, Want};
pub use rules::{Claim, Demand, Exhausted, Grant, Rules};
pub use serial::{Label, Serial, SerialError};
pub use settings::{InvalidSequence, check_key};
pub use values::{Run, Values};

use crate::time::{Mono, UnixMs};

/// One reading of a node's two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clocks {
    pub wall: UnixMs,
    pub mono: Mono,
}

impl Clocks {
    /// Time passed by the faster of the two clocks: the monotonic one stands still while a machine is suspended, and
    /// the wall clock may step back. Erring high only makes the caller ask the time again.
    pub fn elapsed_ms_since(self, earlier: Clocks) -> i64 {
        self.mono.0.saturating_sub(earlier.mono.0).max(self.wall.0.saturating_sub(earlier.wall.0))
    }

    /// The time that periods go by. The API server's `Date` decides the second and the node only the milliseconds, so
    /// a pod with a wrong clock cannot open a period early.
    pub fn within(self, date: UnixMs) -> UnixMs {
        UnixMs(self.wall.0.clamp(date.0, date.0 - date.0.rem_euclid(1000) + 999))
    }
}
