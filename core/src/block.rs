//! How many values a client library may hold, and for how long.
//!
//! A block's values are issued like any others, so holding them cannot make one repeat. The limits keep timestamps and
//! dates true, and keep a client that throws values away from using up what is scarce.

use crate::id::generator::Generator;
use crate::time::UnixMs;

/// The most values that a client may ask for. A block is a few runs, however many it has.
pub const MOST_VALUES: u32 = 10_000_000;
/// UUIDs do not form runs.
pub const MOST_UUIDS: u32 = 1_000;
/// Nor do the values of some formats.
pub const MOST_LISTED_VALUES: i64 = 1_000;

/// For values that carry a timestamp.
pub const TIMESTAMPED_LIFE_MS: i64 = 100;
/// Half of the 10 s that is promised, so that a client's timer may be late.
pub const SEQUENCE_LIFE_MS: i64 = 5_000;
/// The life of a value that must not be held at all.
pub const NO_LIFE_MS: i64 = 0;

/// A block of IDs that waited longer for the layout's rate would reach its client with little life left.
pub const LONGEST_WAIT_MS: i64 = 40;
/// Short, so that several clients can take turns at the layout's rate within [`LONGEST_WAIT_MS`].
const ID_BLOCK_MS: i64 = 10;

/// The most that a block may take of `left` values. Near the end it is one, so the last are all used.
pub fn share_of(left: i64) -> i64 {
    (left / 10_000).max(1)
}

/// The size of a block of IDs for a client that wants `wanted`.
pub fn id_count(wanted: u32, generator: &Generator, time: UnixMs) -> u32 {
    let layout = &generator.window().terms.layout;
    let by_rate = layout.sequence_size().saturating_mul(ID_BLOCK_MS) / layout.tick_ms();
    let most = by_rate.min(share_of(generator.ids_left(time))).max(1);
    u32::try_from(most).map_or(wanted, |most| wanted.min(most))
}

/// `count` values, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub first: i64,
    pub count: i64,
    pub stride: i64,
}

impl Segment {
    /// The value that would follow the last.
    pub fn end(&self) -> i64 {
        self.first + self.count * self.stride
    }

    /// Removes up to `count` values from the front.
    pub(crate) fn split_off(&mut self, count: i64) -> Segment {
        let front = Segment { count: count.min(self.count), ..*self };
        self.first = front.end();
        self.count -= front.count;
        front
    }
}
