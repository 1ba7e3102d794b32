//! Values on their way to a caller. They are kept as ranges, so a batch of any size costs a few words.

use std::{collections::VecDeque, sync::Arc};

use super::label::Label;
use crate::block::Segment;

/// What a caller's protocol can carry. A request that the sequence cannot meet is refused and uses up nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    /// Each value is a plain integer, as `INCR` must answer.
    Integers,
    /// Integers with no gap between them, so that the last stands for all, as with `INCRBY`.
    Consecutive,
}

/// One request. It is served whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Want {
    /// At least 1.
    pub count: i64,
    pub shape: Shape,
}

impl Want {
    /// Whether the values must come from one segment, even if that skips the rest of another.
    pub(super) fn is_unbroken(self) -> bool {
        self.shape == Shape::Consecutive && self.count > 1
    }
}

/// The answer to one request, in ascending order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Values {
    pub(super) current: Segment,
    /// Empty, and so unallocated, unless the request spans segments.
    pub(super) later: VecDeque<Segment>,
    pub(super) label: Option<Arc<Label>>,
}

impl Values {
    /// How to print these values, if they have a format.
    pub fn label(&self) -> Option<&Arc<Label>> {
        self.label.as_ref()
    }

    /// Each value as the integer that it is printed as. They must have been asked for as integers.
    #[inline]
    pub fn integers(mut self) -> impl Iterator<Item = i64> {
        let label = self.label.take();
        self.map(move |value| label.as_ref().map_or(value, |label| label.integer(value)))
    }

    /// The last of [`Self::integers`].
    #[inline]
    pub fn last_integer(mut self) -> Option<i64> {
        let label = self.label.take();
        self.last().map(|value| label.map_or(value, |label| label.integer(value)))
    }

    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        std::iter::once(self.current).chain(self.later.iter().copied()).filter(|segment| segment.count > 0)
    }
}

impl Iterator for Values {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        if self.current.count == 0 {
            self.current = self.later.pop_front()?;
        }
        let value = self.current.first;
        self.current.first += self.current.stride;
        self.current.count -= 1;
        Some(value)
    }

    fn last(self) -> Option<i64> {
        let segment = self.later.back().unwrap_or(&self.current);
        (segment.count > 0).then(|| segment.end() - segment.stride)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.later.iter().fold(self.current.count, |sum, segment| sum + segment.count) as usize;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Values {}
