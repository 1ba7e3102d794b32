//! The fake's snowflakes: Twitter's layout, with worker ID 0.

use super::unix_ms;
use crate::arguments::Routing;
use crate::decoded::{DecodeOptions, SnowflakeParts};
use crate::error::{Error, Result};
use crate::text::TextFormat;
use crate::value::{Value, is_decimal};

const LAYOUT: &str = "t41 d5 w5 s12, 1 ms ticks from 2010-11-04T01:42:54.657Z";
const EPOCH_MS: i64 = 1_288_834_974_657;
const TIME_SHIFT: u32 = 22;
const SEQUENCE_SIZE: i64 = 1 << 12;
const WORKER_SIZE: i64 = 1 << 5;
/// A day short of the time field's end, so that IDs still increase on a clock that is set beyond it.
const LATEST_TICK: i64 = (1 << 41) - 86_400_000;
const SUFFIX_SIZE: i64 = 1_000_000;
/// From this number on, a sidecar takes the last six digits for a suffix without being told.
const CLEARLY_SUFFIXED: i128 = 10_i128.pow(22);

#[derive(Default)]
pub struct Snowflakes {
    last: i64,
    pub issued: u64,
}

impl Snowflakes {
    pub fn next_plain(&mut self) -> i64 {
        self.next_on_shard(0, 1)
    }

    pub fn next_routed(&mut self, routing: &Routing) -> Result<Value> {
        match routing {
            Routing::Gene { shards, .. } if i64::from(*shards) > SEQUENCE_SIZE => {
                let detail = format!("{shards} shards is out of range: this layout allows 1 to {SEQUENCE_SIZE}");
                Err(Error::bad_request("bad-shards", detail, "use fewer shards, or a suffix"))
            }
            Routing::Gene { key, shards } => {
                let shards = i64::from(*shards);
                Ok(Value::Number(self.next_on_shard(remainder(key, shards), shards)))
            }
            Routing::Suffix { key } => {
                Ok(Value::Text(format!("{}{:06}", self.next_plain(), remainder(key, SUFFIX_SIZE))))
            }
        }
    }

    fn next_on_shard(&mut self, shard: i64, shards: i64) -> i64 {
        let first_that_fits = |from: i64| from + (shard - from).rem_euclid(shards);
        let tick = (unix_ms() - EPOCH_MS).clamp(0, LATEST_TICK).max(self.last >> TIME_SHIFT);
        let id = first_that_fits((tick << TIME_SHIFT).max(self.last + 1));
        // Past the tick's last sequence number, it would run into the worker field.
        let is_in_tick = id - (tick << TIME_SHIFT) < SEQUENCE_SIZE;
        self.last = if is_in_tick { id } else { first_that_fits((tick + 1) << TIME_SHIFT) };
        self.issued += 1;
        self.last
    }
}

fn remainder(digits: &str, modulus: i64) -> i64 {
    digits.bytes().fold(0, |rest, digit| (rest * 10 + i64::from(digit - b'0')) % modulus)
}

pub fn decode(text: &str, options: DecodeOptions) -> Option<SnowflakeParts> {
    let whole: i128 = text.parse().ok().filter(|_| is_decimal(text))?;
    let is_suffixed = options.suffixed || whole >= CLEARLY_SUFFIXED;
    if is_suffixed && whole < i128::from(SUFFIX_SIZE / 10) {
        return None;
    }
    let id = i64::try_from(if is_suffixed { whole / i128::from(SUFFIX_SIZE) } else { whole }).ok()?;
    let worker_id = id / SEQUENCE_SIZE % (WORKER_SIZE * WORKER_SIZE);
    Some(SnowflakeParts {
        id,
        timestamp_ms: (id >> TIME_SHIFT) + EPOCH_MS,
        worker_id,
        datacenter: Some(worker_id / WORKER_SIZE),
        worker: worker_id % WORKER_SIZE,
        sequence: id % SEQUENCE_SIZE,
        suffix: is_suffixed.then(|| format!("{:06}", remainder(text, SUFFIX_SIZE))),
        shard: options.shards.map(|shards| remainder(text, shards.into())),
        layout: LAYOUT.to_owned(),
        note: TextFormat::of(text).filter(|_| !is_suffixed).map(|format| {
            format!(
                "read as decimal, but these digits are also an ID in {format}; for that one, name the format {format}"
            )
        }),
    })
}
