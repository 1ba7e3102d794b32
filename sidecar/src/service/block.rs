//! Values that a client library holds for a short time. `snowlease_core::block` sets their limits.

use std::sync::Arc;

use serde::Serialize;
use snowlease_core::block::{self, Segment};
use snowlease_core::id::generator::Run;
use snowlease_core::sequence::{Label, Values};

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
        // A serial that prints as its number is sent as that number, so that clients can give it as one.
        let is_text = |label: &&Arc<Label>| values.segments().any(|segment| !label.prints_number(segment.first));
        let label = values.label().filter(is_text);
        let shown = |segment: Segment| Segment {
            first: label.map_or(segment.first, |label| label.count_of(segment.first)),
            ..segment
        };
        Self {
            valid_ms: life_ms,
            dated: values.label().is_some(),
            padding: label.map(|label| Padding { prefix: label.text.clone(), digits: label.digits }),
            contents: Contents::of(values.segments().map(shown)),
        }
    }

    fn timestamped(contents: Contents) -> Self {
        Self { valid_ms: block::TIMESTAMPED_LIFE_MS, dated: false, padding: None, contents }
    }
}
