//! Guards a count that lives in a store which can forget: a Redis restarted from a snapshot, a restored database.
//!
//! The cluster keeps a **ceiling**, and no value at or above it has been issued. Two rules keep that useful:
//!
//! 1. A range is taken only if it lies below a ceiling that was known *before* the request was sent. The store checks
//!    this in the same atomic step as the addition. Raising the ceiling afterwards would not do: the store may have
//!    restarted in between, and another pod may have jumped to the old ceiling, into that range.
//! 2. A store that has forgotten jumps to a ceiling that was read *after* the loss was seen.
//!
//! The ceiling is raised rarely and ahead of use, so the API server stays off the path of a fetch.

use super::store::Add;
use super::{Claim, Demand, Exhausted, Rules};
use crate::time::UnixMs;

/// What the cluster knows of a count that is kept elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The store once stood here, so it has gone back if it now stands lower.
    pub seen: i64,
    pub ceiling: i64,
    /// A floor that a user gave.
    pub floor: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// Then [`Add::granted`] tells which values were taken.
    Add(Add, Claim),
    /// Raise the store's count to at least this: a start, a floor or a new period.
    Skip(i64),
    /// Raise the cluster's ceiling to at least this.
    Raise(i64),
}

impl Bounds {
    /// Whether a store that stands at `next` has forgotten something. These bounds and `demand` must be older than
    /// that reading.
    pub fn went_back(&self, next: i64, demand: Demand) -> bool {
        next < self.seen.max(demand.reached)
    }

    /// What to do with a store last known to stand at `next`. `headroom` is in values.
    pub fn plan(
        &self,
        rules: &Rules,
        headroom: i64,
        next: i64,
        demand: Demand,
        now: UnixMs,
    ) -> Result<Move, Exhausted> {
        let claim = rules.claim(next.max(self.floor), demand, now)?;
        let (base, end) = span_of(rules, &claim);
        let lowest = self.floor.max(base + rules.start);
        if next < lowest {
            return Ok(Move::Skip(lowest));
        }
        if claim.next > self.ceiling {
            return Ok(Move::Raise(above(rules, headroom, &claim)));
        }
        let amount = claim.next - next;
        // The last values before the end may span less than whole strides, which is right only from this very count.
        let highest = if claim.next == end { next } else { self.ceiling.min(end) - amount };
        Ok(Move::Add(Add { amount, lowest: next, highest }, claim))
    }

    /// A higher ceiling, once half of the headroom above `claim` is gone.
    pub fn raise_ahead(&self, rules: &Rules, headroom: i64, claim: &Claim) -> Option<i64> {
        let wanted = above(rules, headroom, claim);
        (self.ceiling - claim.next < (wanted - claim.next) / 2).then_some(wanted)
    }
}

impl Add {
    /// The planned claim, moved to where the count really stood.
    pub fn granted(&self, mut planned: Claim, stood: i64) -> Claim {
        let run = &mut planned.grant.run;
        run.first = stood + (run.first - stood).rem_euclid(run.stride);
        planned.next = stood + self.amount;
        planned
    }
}

/// The zero of the claim's period, and the number after its last value.
fn span_of(rules: &Rules, claim: &Claim) -> (i64, i64) {
    rules.serial.as_ref().map_or((0, rules.max + 1), |serial| {
        let base = claim.grant.run.first - claim.grant.run.first % serial.capacity();
        (base, base + (rules.max + 1).min(serial.capacity()))
    })
}

/// Room for `headroom` values, or for twenty such claims if that is more.
fn above(rules: &Rules, headroom: i64, claim: &Claim) -> i64 {
    let room = headroom.max(claim.grant.run.count.saturating_mul(20)).saturating_mul(rules.stride);
    claim.next.saturating_add(room).min(span_of(rules, claim).1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sequence::Serial;

    const NOW: UnixMs = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z
    const BOUNDS: Bounds = Bounds { seen: 0, ceiling: 1000, floor: 0 };

    fn plan(bounds: Bounds, next: i64) -> Move {
        bounds.plan(&Rules { step: 10, ..Rules::default() }, 500, next, Demand::ONE, NOW).unwrap()
    }

    #[test]
    fn the_ceiling_is_raised_before_a_range_above_it_is_taken() {
        assert!(matches!(plan(BOUNDS, 990), Move::Add(Add { amount: 10, lowest: 990, highest: 990 }, _)));
        assert_eq!(plan(BOUNDS, 991), Move::Raise(1501));
    }

    #[test]
    fn a_store_below_the_floor_skips_to_it() {
        assert_eq!(plan(Bounds { floor: 700, ..BOUNDS }, 5), Move::Skip(700));
    }

    #[test]
    fn the_ceiling_is_raised_ahead_once_half_of_the_headroom_is_gone() {
        let rules = Rules { step: 10, ..Rules::default() };
        let ahead = |next| BOUNDS.raise_ahead(&rules, 500, &rules.claim(next, Demand::ONE, NOW).unwrap());
        assert_eq!([ahead(740), ahead(741)], [None, Some(1251)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn wherever_an_addition_applies_its_values_are_inside_it_and_below_the_ceiling(
            count in 1_i64..100, room in 0_i64..150, stride in 1_i64..5, offset in 0_i64..5, is_dated: bool,
        ) {
            let serial = Serial::new("", "yyyyMMdd", "UTC", 2).ok().filter(|_| is_dated);
            let base = if is_dated { 2026122500 } else { 0 };
            let rules = Rules { step: 7, max: 99, stride, offset: offset % stride, serial, ..Rules::default() };
            let bounds = Bounds { ceiling: base + count + room, ..BOUNDS };
            if let Ok(Move::Add(add, planned)) = bounds.plan(&rules, 10, base + count, Demand::ONE, NOW) {
                prop_assert!(add.lowest <= add.highest);
                for stood in add.lowest..=add.highest {
                    let Claim { next, grant } = add.granted(planned.clone(), stood);
                    let last = grant.run.end() - stride;
                    prop_assert!(stood <= grant.run.first && last < next && next <= bounds.ceiling);
                    prop_assert!(last - base <= 99 && (last - base) % stride == rules.offset);
                }
            }
        }
    }
}
