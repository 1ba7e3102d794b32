//! The time that goes into IDs.
//!
//! It is the monotonic clock plus an offset. The offset follows the node's wall clock while that agrees with the API
//! server, and otherwise stays where it last agreed. Uniqueness never depends on it: it decides only how truthful a
//! timestamp is.

use serde::{Deserialize, Serialize};

use crate::time::{Mono, UnixMs};

/// How far outside the API server's second a wall clock may be and still be believed.
const AGREEMENT_MS: i64 = 1_000;
/// Two clocks that are cut to milliseconds seem to move against each other by up to this much.
const ROUNDING_MS: i64 = 2;

/// Both of the machine's clocks, read together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub mono: Mono,
    pub wall: UnixMs,
}

impl Reading {
    /// Time passed by the faster of the two clocks: the monotonic one stands still while a machine is suspended, and
    /// the wall clock may step back. Erring high only makes the caller ask the time again.
    #[inline]
    pub fn elapsed_ms_since(self, earlier: Self) -> i64 {
        (self.mono - earlier.mono).max(self.wall - earlier.wall)
    }
}

/// The `Date` of a reply, which the server wrote at some moment between `sent` and `received`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerDate {
    pub date: UnixMs,
    pub sent: Mono,
    pub received: Mono,
}

/// What the clocks say at one reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub mono: Mono,
    /// The best belief about the true time.
    pub time: UnixMs,
    /// How far the wall clock is behind the latest time that it was believed to show.
    pub rolled_back_ms: i64,
    /// How far the wall clock jumped since the last reading; negative if back, 0 if not at all.
    pub step_ms: i64,
}

/// Offsets are Unix time minus monotonic time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IdClock {
    believed_offset: Option<i64>,
    wall_offset: Option<i64>,
    /// The least and greatest offset that the API server's last reply allows. `None` means that the wall clock is the truth.
    server_offsets: Option<(i64, i64)>,
    latest_wall: UnixMs,
}

impl IdClock {
    /// A clock that remembers only that the wall clock once showed `latest_wall`.
    pub fn after(latest_wall: UnixMs) -> Self {
        Self { latest_wall, ..Self::default() }
    }

    pub fn latest_wall(&self) -> UnixMs {
        self.latest_wall
    }

    pub fn hear(&mut self, reply: ServerDate) {
        // A `Date` is cut to the second, and was written somewhere between the request and the reply.
        let least = (reply.date - reply.received.0).0;
        let greatest = (reply.date + 1_000 - reply.sent.0).0.max(least);
        if self.server_offsets.is_none() {
            // Until now the wall clock was believed for want of a witness.
            self.believed_offset = None;
            self.latest_wall = UnixMs::default();
        }
        self.server_offsets = Some((least, greatest));
    }

    pub fn observe(&mut self, reading: Reading) -> Now {
        let wall_offset = (reading.wall - reading.mono.0).0;
        let moved = self.wall_offset.replace(wall_offset).map_or(0, |before| wall_offset.saturating_sub(before));
        let offset = match self.server_offsets {
            // The wall clock is wrong. The last belief stands, moved only as far as the server's reply demands.
            Some((least, greatest)) if self.skew_ms().saturating_abs() > AGREEMENT_MS => {
                self.believed_offset.unwrap_or(least.saturating_add(500)).clamp(least, greatest.max(least))
            }
            _ => {
                self.latest_wall = self.latest_wall.max(reading.wall);
                wall_offset
            }
        };
        self.believed_offset = Some(offset);
        Now {
            mono: reading.mono,
            time: UnixMs(reading.mono.0) + offset,
            rolled_back_ms: (self.latest_wall - reading.wall).max(0),
            step_ms: if moved.saturating_abs() > ROUNDING_MS { moved } else { 0 },
        }
    }

    /// How far the wall clock is at least ahead of the API server's; negative if behind.
    pub fn skew_ms(&self) -> i64 {
        let Some((wall, (least, greatest))) = self.wall_offset.zip(self.server_offsets) else { return 0 };
        wall.saturating_sub(wall.min(greatest).max(least))
    }

    pub fn believes_wall(&self) -> bool {
        self.skew_ms().saturating_abs() <= AGREEMENT_MS
    }
}
