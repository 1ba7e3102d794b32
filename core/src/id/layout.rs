//! Where time, datacenter, worker and sequence sit in an ID, and what a tick of time means.
//!
//! A layout is written high bits first, as in `t41 d5 w5 s12`. It has at most 63 bits, so every ID is a positive `i64`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::workers::WorkerId;
use crate::time::UnixMs;

pub const MAX_BITS: u32 = 63;
/// Kubernetes has no unsigned integers, so a worker ID must fit an `i32`.
pub const MAX_WORKER_BITS: u32 = 31;
pub const MAX_TICK_MS: i64 = 60_000;

const TWITTER_EPOCH: i64 = 1_288_834_974_657;
const YEAR_2025: i64 = 1_735_689_600_000;

/// Name, fields, tick in milliseconds and epoch. Stored IDs depend on these: a row never changes.
pub const PRESETS: [(&str, &str, i64, i64); 17] = [
    ("twitter", "t41 d5 w5 s12", 1, TWITTER_EPOCH),
    ("mybatis-plus", "t41 d5 w5 s12", 1, TWITTER_EPOCH),
    ("hutool", "t41 d5 w5 s12", 1, TWITTER_EPOCH),
    ("leaf", "t41 w10 s12", 1, TWITTER_EPOCH),
    ("discord", "t41 d5 w5 s12", 1, 1_420_070_400_000),
    ("cosid", "t41 w10 s12", 1, 1_577_203_200_000),
    ("sonyflake", "t39 s8 w16", 10, 1_409_529_600_000),
    ("sonyflake-v2", "t39 s8 w16", 10, YEAR_2025),
    ("baidu", "t29 w21 s13", 1_000, 1_474_300_800_000),
    ("wide", "t41 w14 s8", 1, TWITTER_EPOCH),
    ("javascript", "t37 w8 s8", 10, YEAR_2025),
    // ShardingSphere counts from midnight on 2016-11-01 in its JVM's zone: here UTC, and then UTC+8. The second is not
    // named for its offset, because signs in a name are dropped, and "utc-8" would choose it too.
    ("shardingsphere", "t41 w10 s12", 1, 1_477_958_400_000),
    ("shardingsphere-china", "t41 w10 s12", 1, 1_477_929_600_000),
    // Its IDs are unsigned, with a 42nd bit of time. That bit is 0 until 2084, when this layout runs out.
    ("katsubushi", "t41 w10 s12", 1, 1_420_070_400_000),
    // It gives time all the bits that are left, and promises IDs that JavaScript can hold. These 53 last until 2089.
    ("yitter", "t41 w6 s6", 1, 1_582_136_402_000),
    ("seata", "w10 t41 s12", 1, 1_588_435_200_000),
    // The defaults in its code, which ran out in 2024. Its manual's example is "baidu".
    ("uid-generator", "t28 w22 s13", 1_000, 1_463_673_600_000),
];

/// The value of an ID's time field: ticks since the layout's epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Field {
    bits: u8,
    shift: u8,
}

impl Field {
    fn size(self) -> i64 {
        1 << self.bits
    }

    fn place(self, value: i64) -> i64 {
        (value & (self.size() - 1)) << self.shift
    }

    fn read(self, id: i64) -> i64 {
        (id >> self.shift) & (self.size() - 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "StoredLayout", into = "StoredLayout")]
pub struct Layout {
    time: Field,
    datacenter: Field,
    worker: Field,
    sequence: Field,
    tick_ms: i64,
    epoch: UnixMs,
}

/// A layout with its preset and lead worked out.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StoredLayout {
    /// The fields and their widths, high bits first: t time, d datacenter, w worker, s sequence.
    fields: String,
    /// The length of one tick of the time field, in milliseconds.
    tick_ms: i64,
    /// When the time field was 0, in Unix milliseconds, with the pool's lead already taken off.
    epoch_ms: UnixMs,
}

/// What an ID is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub time: UnixMs,
    pub worker_id: WorkerId,
    /// `None` on a layout with no datacenter field.
    pub datacenter: Option<i64>,
    /// The worker field alone.
    pub worker: i64,
    pub sequence: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LayoutError {
    #[error("there is no layout preset {0:?}; choose one of {names}", names = PRESETS.map(|preset| preset.0).join(", "))]
    UnknownPreset(String),
    #[error("{0:?} is not a layout field; write t, d, w or s and a width of 1 bit or more, as in \"t41 d5 w5 s12\"")]
    BadField(String),
    #[error("the layout has two {0} fields; give each once")]
    Repeated(char),
    #[error("the layout has no {0} field; it needs t (time), w (worker) and s (sequence), as in \"t41 w10 s12\"")]
    Missing(char),
    #[error("the layout has {0} bits, but a positive 64-bit ID holds {MAX_BITS}; narrow a field")]
    TooManyBits(u32),
    #[error("datacenter and worker take {0} bits, but a worker ID holds {MAX_WORKER_BITS}; narrow one")]
    TooManyWorkerBits(u32),
    #[error("a tick of {0} ms is out of range; choose one from 1ms to 1m")]
    BadTick(i64),
}

impl Layout {
    pub fn preset(name: &str) -> Result<Self, LayoutError> {
        let bare = |name: &str| name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let preset = PRESETS.iter().find(|preset| bare(preset.0) == bare(name));
        let &(_, fields, tick_ms, epoch) = preset.ok_or_else(|| LayoutError::UnknownPreset(name.to_owned()))?;
        Self::new(fields, tick_ms, UnixMs(epoch))
    }

    pub fn new(fields: &str, tick_ms: i64, epoch: UnixMs) -> Result<Self, LayoutError> {
        const LETTERS: [char; 4] = ['t', 'd', 'w', 's'];
        let mut found = [Field::default(); 4];
        let mut total = 0;
        for word in fields.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty()).rev() {
            let bad = || LayoutError::BadField(word.to_owned());
            let (letter, width) = word.split_at_checked(1).ok_or_else(bad)?;
            let index = LETTERS.iter().position(|&known| letter.to_ascii_lowercase().starts_with(known));
            let (index, bits) = index.zip(width.parse::<u8>().ok().filter(|&bits| bits > 0)).ok_or_else(bad)?;
            if found[index].bits > 0 {
                return Err(LayoutError::Repeated(LETTERS[index]));
            }
            found[index] = Field { bits, shift: total.min(MAX_BITS) as u8 };
            total += u32::from(bits);
        }
        let [time, datacenter, worker, sequence] = found;
        let worker_bits = u32::from(datacenter.bits) + u32::from(worker.bits);
        let missing = [('t', time), ('w', worker), ('s', sequence)].into_iter().find(|(_, field)| field.bits == 0);
        if let Some((letter, _)) = missing {
            Err(LayoutError::Missing(letter))
        } else if total > MAX_BITS {
            Err(LayoutError::TooManyBits(total))
        } else if worker_bits > MAX_WORKER_BITS {
            Err(LayoutError::TooManyWorkerBits(worker_bits))
        } else if !(1..=MAX_TICK_MS).contains(&tick_ms) {
            Err(LayoutError::BadTick(tick_ms))
        } else {
            Ok(Self { time, datacenter, worker, sequence, tick_ms, epoch })
        }
    }

    pub fn with_epoch(self, epoch: UnixMs) -> Self {
        Self { epoch, ..self }
    }

    pub fn epoch(&self) -> UnixMs {
        self.epoch
    }

    pub fn tick_ms(&self) -> i64 {
        self.tick_ms
    }

    /// The fields as they are written, such as `t41 d5 w5 s12`.
    pub fn fields(&self) -> String {
        let mut fields = [('t', self.time), ('d', self.datacenter), ('w', self.worker), ('s', self.sequence)];
        fields.sort_by_key(|(_, field)| std::cmp::Reverse(field.shift));
        let present = fields.iter().filter(|(_, field)| field.bits > 0);
        present.map(|(letter, field)| format!("{letter}{}", field.bits)).collect::<Vec<_>>().join(" ")
    }

    /// Whether the two differ at most in their ticks' length and their epochs.
    pub fn has_fields_of(&self, other: &Self) -> bool {
        Self { tick_ms: other.tick_ms, epoch: other.epoch, ..*self } == *other
    }

    pub fn sequence_bits(&self) -> u32 {
        self.sequence.bits.into()
    }

    /// How many IDs one worker can make in a tick.
    pub fn sequence_size(&self) -> i64 {
        self.sequence.size()
    }

    pub fn last_worker(&self) -> WorkerId {
        WorkerId((self.datacenter.size() * self.worker.size() - 1) as u32)
    }

    /// The first and last worker ID of a datacenter, if the layout has that datacenter.
    pub fn datacenter_workers(&self, datacenter: i64) -> Option<(WorkerId, WorkerId)> {
        (self.datacenter.bits > 0 && (0..self.datacenter.size()).contains(&datacenter)).then(|| {
            let first = datacenter * self.worker.size();
            (WorkerId(first as u32), WorkerId((first + self.worker.size() - 1) as u32))
        })
    }

    pub fn max_id(&self) -> i64 {
        self.compose(Tick(self.time.size() - 1), self.last_worker(), self.sequence.size() - 1)
    }

    /// Whether later IDs are larger, whichever worker makes them.
    pub fn has_time_on_top(&self) -> bool {
        self.max_id() >> self.time.shift == self.time.size() - 1
    }

    /// Whether the IDs of one tick and worker are consecutive numbers.
    pub fn has_sequence_lowest(&self) -> bool {
        self.sequence.shift == 0
    }

    /// The tick in which `time` falls. It is negative before the epoch.
    pub fn tick_at(&self, time: UnixMs) -> Tick {
        Tick((time - self.epoch).div_euclid(self.tick_ms))
    }

    /// The first tick that begins at or after `time`.
    pub fn tick_from(&self, time: UnixMs) -> Tick {
        self.tick_at(time + (self.tick_ms - 1))
    }

    pub fn start_of(&self, tick: Tick) -> UnixMs {
        self.epoch + tick.0.saturating_mul(self.tick_ms)
    }

    /// The first tick that the time field cannot hold.
    pub fn end_tick(&self) -> Tick {
        Tick(self.time.size())
    }

    /// When the layout runs out.
    pub fn end(&self) -> UnixMs {
        self.start_of(self.end_tick())
    }

    pub fn years_left(&self, now: UnixMs) -> f64 {
        (self.end() - now).max(0) as f64 / (365.25 * 86_400_000.0)
    }

    pub fn compose(&self, tick: Tick, worker: WorkerId, sequence: i64) -> i64 {
        let worker = i64::from(worker.0);
        self.time.place(tick.0)
            | self.datacenter.place(worker >> self.worker.bits)
            | self.worker.place(worker)
            | self.sequence.place(sequence)
    }

    /// `None` for a number that this layout cannot have made.
    pub fn decode(&self, id: i64) -> Option<Parts> {
        let (datacenter, worker) = (self.datacenter.read(id), self.worker.read(id));
        (0..=self.max_id()).contains(&id).then(|| Parts {
            time: self.start_of(Tick(self.time.read(id))),
            worker_id: WorkerId((datacenter << self.worker.bits | worker) as u32),
            datacenter: (self.datacenter.bits > 0).then_some(datacenter),
            worker,
            sequence: self.sequence.read(id),
        })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} ms ticks from {}", self.fields(), self.tick_ms, self.epoch)
    }
}

impl TryFrom<StoredLayout> for Layout {
    type Error = LayoutError;

    fn try_from(stored: StoredLayout) -> Result<Self, LayoutError> {
        Self::new(&stored.fields, stored.tick_ms, stored.epoch_ms)
    }
}

impl From<Layout> for StoredLayout {
    fn from(layout: Layout) -> Self {
        Self { fields: layout.fields(), tick_ms: layout.tick_ms, epoch_ms: layout.epoch }
    }
}
