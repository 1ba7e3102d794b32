//! Whether `id % N` spreads one pod's IDs evenly over N shards.
//!
//! The odd part of N depends on every bit of an ID, and so goes round as time passes. A factor of 2^k sees only the lowest
//! k bits. Those vary if they are time or sequence, whose first number in a tick is random, but a worker ID stands still.

use std::num::NonZeroU32;

use crate::id::layout::{Layout, Tick};

/// The largest power of two that may divide N if all N shards are to be reached. With 1, only an odd N will do.
pub fn largest_power_of_two(layout: &Layout) -> i64 {
    1 << layout.compose(Tick(0), layout.last_worker(), 0).trailing_zeros()
}

/// How many of the shards one pod's plain IDs reach, each about as often. They spread evenly if that is all of them.
pub fn shards_reached(layout: &Layout, shards: NonZeroU32) -> u32 {
    let fixed_bits = shards.trailing_zeros().saturating_sub(largest_power_of_two(layout).trailing_zeros());
    shards.get() >> fixed_bits
}
