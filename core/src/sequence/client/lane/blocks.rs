//! What a client library may hold of one sequence.

use super::Lane;
use crate::block;
use crate::clock::Reading;
use crate::sequence::client::calls::Caller;
use crate::sequence::values::Values;

impl<C: Caller> Lane<C> {
    /// A block never waits for more than is in hand, so a client's wish cannot make a fetch larger.
    pub fn block_count(&self, wanted: i64, now: Reading) -> i64 {
        let held = if self.buffer.has_expired(now) { 0 } else { self.buffer.held() };
        let is_listed = self.buffer.label().is_some_and(|label| label.needs_list());
        let wanted = if is_listed { wanted.min(block::MOST_LISTED_VALUES) } else { wanted };
        wanted.min(held).min(block::share_of(self.left_in_count.saturating_add(held))).max(1)
    }

    pub fn block_life_ms(&mut self, values: &Values, now: Reading) -> i64 {
        // A seed may have come between the taking of these values and this call.
        if values.segments().any(|segment| segment.first < self.holders.lends_from) {
            return block::NO_LIFE_MS;
        }
        // A strict value that was held could lie below one that another pod has answered with since.
        if self.last_take.as_ref().is_none_or(|snapshot| snapshot.rules.strict) {
            return block::NO_LIFE_MS;
        }
        // Twice the life, as a library's timer may be late.
        self.holders.lent_until = Some(now.mono + 2 * block::SEQUENCE_LIFE_MS);
        let period_left_ms = values.label().map_or(i64::MAX, |label| self.buffer.period_left_ms(label, now));
        period_left_ms.clamp(block::NO_LIFE_MS, block::SEQUENCE_LIFE_MS)
    }
}
