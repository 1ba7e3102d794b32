//! The segments that one sidecar has in hand for one sequence.

use std::collections::VecDeque;
use std::sync::Arc;

use super::label::Label;
use super::rules::Period;
use super::values::{Values, Want};
use crate::block::Segment;
use crate::clock::Reading;

#[derive(Default)]
pub struct Buffer {
    segments: VecDeque<Segment>,
    held: i64,
    /// The next segment is due when `held` has fallen to this.
    refill_at: Option<i64>,
    /// A serial's period, and the moment from which it lasts.
    period: Option<(Period, Reading)>,
}

impl Buffer {
    pub fn held(&self) -> i64 {
        self.held
    }

    /// How many of the values in hand could go into one answer with new ones of this label.
    pub fn held_under(&self, label: Option<&Arc<Label>>) -> i64 {
        if self.label() == label { self.held } else { 0 }
    }

    /// Whether a tenth of the newest segment is used, so that the next should be fetched before a caller has to wait.
    #[inline]
    pub fn is_low(&self) -> bool {
        self.refill_at.is_some_and(|level| self.held <= level)
    }

    /// Until the next segment comes, only a waiting caller starts a fetch.
    pub fn stop_refilling(&mut self) {
        self.refill_at = None;
    }

    pub fn fill(&mut self, segment: Segment, period: Option<(Period, Reading)>) {
        if self.label() != period.as_ref().map(|(period, _)| &period.label) {
            self.discard();
        }
        match self.segments.back_mut() {
            Some(newest) if newest.end() == segment.first && newest.stride == segment.stride => {
                newest.count += segment.count;
            }
            _ => self.segments.push_back(segment),
        }
        self.held += segment.count;
        self.refill_at = Some(segment.count * 9 / 10);
        self.period = period;
    }

    /// Drops the segments in hand, which leaves a gap.
    pub fn discard(&mut self) {
        *self = Self::default();
    }

    pub fn discard_below(&mut self, least: i64) {
        while let Some(oldest) = self.segments.front().copied().filter(|oldest| oldest.first < least) {
            self.take_from_oldest((least - oldest.first - 1) / oldest.stride + 1);
        }
        if self.held == 0 {
            self.discard();
        }
    }

    #[inline]
    pub fn has_expired(&self, now: Reading) -> bool {
        self.period.as_ref().is_some_and(|(period, from)| now.elapsed_ms_since(*from) >= period.lasts_ms)
    }

    /// How long serials of this label stay true. It is 0 once the buffer has gone on to another period.
    pub fn period_left_ms(&self, label: &Arc<Label>, now: Reading) -> i64 {
        let same = self.period.as_ref().filter(|(period, _)| period.label == *label);
        same.map_or(0, |(period, from)| period.lasts_ms.saturating_sub(now.elapsed_ms_since(*from)))
    }

    /// Serves a request whole, or uses up nothing.
    #[inline]
    pub fn take(&mut self, want: Want) -> Option<Values> {
        if self.held < want.count {
            return None;
        }
        if want.is_unbroken() {
            let fitting = self.segments.iter().position(|segment| segment.count >= want.count)?;
            self.held -= self.segments.drain(..fitting).map(|skipped| skipped.count).sum::<i64>();
        }
        let current = self.take_from_oldest(want.count)?;
        let mut values = Values { current, later: VecDeque::new(), label: self.label().cloned() };
        let mut missing = want.count - current.count;
        while missing > 0 {
            let segment = self.take_from_oldest(missing)?;
            missing -= segment.count;
            values.later.push_back(segment);
        }
        Some(values)
    }

    pub fn label(&self) -> Option<&Arc<Label>> {
        self.period.as_ref().map(|(period, _)| &period.label)
    }

    fn take_from_oldest(&mut self, most: i64) -> Option<Segment> {
        let oldest = self.segments.front_mut()?;
        let taken = oldest.split_off(most);
        if oldest.count == 0 {
            self.segments.pop_front();
        }
        self.held -= taken.count;
        Some(taken)
    }
}
