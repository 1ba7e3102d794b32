//! Values that a client library holds for a short time. `snowlease_core::block` sets their limits.

use serde::Serialize;
use snowlease_core::block::{self, Segment};
use snowlease_core::id::generator::Run;
use snowlease_core::sequence::Values;

use super::listing::Listing;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Block {
    valid_ms: i64,
    dated: bool,
    #[serde(flatten)]
    padding: Option<Padding>,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize)]
struct Padding {
    prefix: String,
    digits: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Contents {
    Runs(Vec<WrittenSegment>),
    Values(Vec<String>),
}

#[derive(Serialize)]
struct WrittenSegment {
    /// Text, because JavaScript rounds numbers above 2^53.
    first: String,
    count: i64,
    stride: i64,
}

impl Contents {
    fn of(segments: impl Iterator<Item = Segment>) -> Self {
        let write = |Segment { first, count, stride }| WrittenSegment { first: first.to_string(), count, stride };
        Self::Runs(segments.map(write).collect())
    }
}

impl Block {
    pub fn of_ids(runs: Vec<Run>) -> Self {
        Self::timestamped(Contents::of(runs.into_iter().flat_map(Run::segments)))
    }

    pub fn of_uuids(mut uuids: Listing) -> Self {
        let texts = (0..uuids.left()).map(|_| {
            let mut text = Vec::new();
            uuids.write_next(&mut text);
            String::from_utf8_lossy(&text).into_owned()
        });
        Self::timestamped(Contents::Values(texts.collect()))
    }

    pub fn of_values(values: &Values, life_ms: i64) -> Self {
        let runs = |shown: &dyn Fn(i64) -> i64| {
            Contents::of(values.segments().map(|segment| Segment { first: shown(segment.first), ..segment }))
        };
        let (padding, contents) = match values.label() {
            None => (None, Contents::of(values.segments())),
            // Clients give no value as a number if its block has a prefix.
            Some(label) if label.prints_runs() => (None, runs(&|value| label.integer(value))),
            Some(label) if !label.needs_list() => (
                Some(Padding { prefix: label.text.clone(), digits: label.width }),
                runs(&|value| label.count_of(value)),
            ),
            Some(label) => (None, Contents::Values(values.clone().map(|value| label.print(value)).collect())),
        };
        let dated = values.label().is_some_and(|label| label.period.is_some());
        Self { valid_ms: life_ms, dated, padding, contents }
    }

    fn timestamped(contents: Contents) -> Self {
        Self { valid_ms: block::TIMESTAMPED_LIFE_MS, dated: false, padding: None, contents }
    }
}
