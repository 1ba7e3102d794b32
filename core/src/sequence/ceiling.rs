//! Guards a count that lives in a store which can forget: a restored database, a replica that takes over.
//!
//! The counter holds three things: the store's **identity**, a **ceiling**, and **seen**, a count that the store once
//! reached. Together they say that this one run of this one server owns the values from `seen` up to the ceiling.
//!
//! 1. An addition carries all three, from one version of the counter, and the store checks them in the same atomic step.
//!    Raising the ceiling afterwards would not do: another server may have been given those values in between.
//! 2. A store with another identity, or below `seen`, **jumps**: the counter is swapped to its identity with `seen` at
//!    the ceiling, and then the store is raised to `seen`. The swap fails if the ceiling has moved since the loss was
//!    seen. So no two identities own one value, even while both take writes.
//! 3. `seen` follows use, which catches a server that goes back without changing its identity.
//!
//! The ceiling is raised ahead of use, so the API server stays off the path of a fetch.

use super::rules::{Claim, Room, Rules};
use super::store::{Add, Sighting};
use super::stored::{Count, Identity, IdentityChanges};
use crate::time::UnixMs;

const DEFAULT_HEADROOM: i64 = 100_000;
const LEAST_STRICT_HEADROOM: i64 = 100;
/// More than a bad day of restarts and failovers. Two servers that take turns get here within seconds.
pub const MOST_IDENTITY_CHANGES: i64 = 12;
const CHANGE_FORGOTTEN_MS: i64 = 3_600_000;

/// What a pod may write in a counter, beside marking it as used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advance {
    pub next: i64,
    pub seen: i64,
    pub identity: Option<Identity>,
    pub identity_changes: Option<IdentityChanges>,
    pub held_from: Option<i64>,
}

impl Advance {
    /// Raises the two numbers of `count` to at least these, and leaves the rest.
    pub fn of(count: &Count, next: i64, seen: i64) -> Self {
        let seen = count.seen.max(seen);
        let next = count.next.max(next).max(seen);
        // Before the first write nobody holds anything, and whatever is taken after it lies above both of these.
        let held_from = if count.used { count.held_from } else { Some(count.floor.max(seen)).filter(|from| *from > 1) };
        Self { next, seen, identity: count.identity.clone(), identity_changes: count.identity_changes, held_from }
    }

    pub fn applied_to(self, count: &Count) -> Count {
        let Self { next, seen, identity, identity_changes, held_from } = self;
        Count { next, seen, identity, identity_changes, held_from, used: true, ..count.clone() }
    }
}

/// What to do next with a store that has not gone back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Then [`Add::granted`] tells which values were taken.
    Add(Add),
    /// Raise the store's count to at least this: a start, a floor or a new period.
    Skip(i64),
    RaiseCeiling,
}

/// How to take `claim`, the first values of `room`, from a store that stands at `position` or above.
pub fn next_move(ceiling: i64, position: i64, room: &Room, claim: &Claim) -> Move {
    if position < room.from {
        return Move::Skip(room.from);
    }
    if claim.next > ceiling {
        return Move::RaiseCeiling;
    }
    let amount = claim.next - position;
    // The last values before the end may span less than whole strides, which is right only from this very count.
    let highest = if claim.next == room.end { position } else { ceiling.min(room.end) - amount };
    Move::Add(Add { amount, lowest: position, highest })
}

impl Add {
    /// The planned claim, moved to where the count really stood.
    pub fn granted(&self, mut planned: Claim, stood: i64) -> Claim {
        let segment = &mut planned.segment;
        segment.first = stood + (segment.first - stood).rem_euclid(segment.stride);
        planned.next = stood + self.amount;
        planned
    }
}

/// Where the ceiling belongs once `claim` is taken. `recent_use` is how many values went in the last minutes.
pub fn wanted_ceiling(rules: &Rules, room: &Room, claim: &Claim, recent_use: i64) -> i64 {
    // Every jump skips the headroom, so what nobody asked for stays small beside all values and beside those left.
    let hundredth = (rules.max + 1) / rules.stride / 100;
    let most = hundredth.min((room.end - claim.next) / rules.stride / 10).max(1);
    let twenty_fetches = claim.segment.count.saturating_mul(20).min(most);
    let headroom = match rules.headroom {
        Some(given) => given.max(twenty_fetches),
        None if rules.strict => recent_use.clamp(LEAST_STRICT_HEADROOM, DEFAULT_HEADROOM).min(most),
        None => DEFAULT_HEADROOM.min(most).max(twenty_fetches),
    };
    claim.next.saturating_add(headroom * rules.stride).min(room.end)
}

/// The identity that an addition must meet. `None`: any.
pub fn required_identity<'a>(rules: &Rules, count: &'a Count) -> Option<&'a Identity> {
    count.identity.as_ref().filter(|_| !rules.store.trusts_restarts)
}

pub fn is_other_identity(rules: &Rules, count: &Count, sighting: &Sighting) -> bool {
    required_identity(rules, count).is_some_and(|required| *required != sighting.identity)
}

/// Whether the store may have lost writes. `count` and `reached` must be older than the sighting.
pub fn must_jump(rules: &Rules, count: &Count, reached: i64, sighting: &Sighting) -> bool {
    let went_back = sighting.next < count.seen.max(reached);
    went_back || sighting.has_noticed_loss || is_other_identity(rules, count, sighting)
}

/// The swap that gives the sighted store all above the ceiling. `None` if the identity has changed too often.
pub fn jump(rules: &Rules, count: &Count, reached: i64, sighting: &Sighting, now: UnixMs) -> Option<Advance> {
    // No headroom yet. Until the store is raised, other pods will see a loss too, and must arrive at this same number.
    let ceiling = count.next.max(reached);
    let mut advance = Advance::of(count, ceiling, ceiling);
    if is_other_identity(rules, count, sighting) {
        advance.identity_changes = Some(one_more_change(count.identity_changes, now)?);
    }
    if !rules.store.trusts_restarts {
        advance.identity = Some(sighting.identity.clone());
    }
    Some(advance)
}

fn one_more_change(changes: Option<IdentityChanges>, now: UnixMs) -> Option<IdentityChanges> {
    let IdentityChanges { count, since } = changes.unwrap_or(IdentityChanges { count: 0, since: now });
    let forgotten = (now - since).max(0) / CHANGE_FORGOTTEN_MS;
    if forgotten >= count {
        return Some(IdentityChanges { count: 1, since: now });
    }
    let count = count - forgotten;
    (count < MOST_IDENTITY_CHANGES)
        .then(|| IdentityChanges { count: count + 1, since: since + forgotten * CHANGE_FORGOTTEN_MS })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sequence::Serial;

    const NOW: UnixMs = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z

    fn headroom(rules: &Rules, next: i64, count: i64, recent_use: i64) -> i64 {
        let room = rules.room(next, NOW).unwrap();
        let claim = room.claim(count);
        wanted_ceiling(rules, &room, &claim, recent_use) - claim.next
    }

    #[test]
    fn the_ceiling_is_raised_before_a_range_above_it_is_taken() {
        let plan = |position| {
            let room = Rules::default().room(position, NOW).unwrap();
            next_move(1000, position, &room, &room.claim(10))
        };
        assert_eq!(plan(990), Move::Add(Add { amount: 10, lowest: 990, highest: 990 }));
        assert_eq!(plan(991), Move::RaiseCeiling);
    }

    #[test]
    fn a_serials_headroom_is_a_small_share_of_its_period_after_any_batch() {
        let rules = Rules { max: 999_999, serial: Serial::new("", "yyyyMMdd", "UTC", 6).ok(), ..Rules::default() };
        assert_eq!([1, 50_000].map(|count| headroom(&rules, 1, count, 0)), [10_000; 2]);
        assert_eq!(headroom(&rules, 20261225989999, 1, 0), 1000);
    }

    #[test]
    fn strict_headroom_follows_use_unless_it_is_given() {
        let rules = Rules { strict: true, ..Rules::default() };
        assert_eq!([0, 7000, i64::MAX].map(|used| headroom(&rules, 1, 1, used)), [100, 7000, 100_000]);
        assert_eq!(headroom(&Rules { headroom: Some(500), ..rules }, 1, 1, 7000), 500);
    }

    #[test]
    fn an_identity_may_change_twelve_times_and_then_once_an_hour() {
        let mut changes = None;
        for _ in 0..12 {
            changes = Some(one_more_change(changes, NOW).unwrap());
        }
        assert_eq!(one_more_change(changes, NOW + 3_599_999), None);
        let later = one_more_change(changes, NOW + 3_600_000);
        assert!(later.is_some() && one_more_change(later, NOW + 3_600_000).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn wherever_an_addition_applies_its_values_are_inside_it_and_below_the_ceiling(
            count in 1_i64..100, spare in 0_i64..150, stride in 1_i64..5, offset in 0_i64..5, is_dated: bool,
        ) {
            let serial = Serial::new("", "yyyyMMdd", "UTC", 2).ok().filter(|_| is_dated);
            let base = if is_dated { 2026122500 } else { 0 };
            let rules = Rules { max: 99, stride, offset: offset % stride, serial, ..Rules::default() };
            let (room, ceiling) = (rules.room(base + count, NOW).unwrap(), base + count + spare);
            prop_assume!(room.left > 0);
            let planned = room.claim(room.left.min(7));
            if let Move::Add(add) = next_move(ceiling, base + count, &room, &planned) {
                prop_assert!(add.lowest <= add.highest);
                for stood in add.lowest..=add.highest {
                    let Claim { next, segment } = add.granted(planned, stood);
                    let last = segment.end() - stride;
                    prop_assert!(stood <= segment.first && last < next && next <= ceiling);
                    prop_assert!(last - base <= 99 && (last - base) % stride == rules.offset);
                }
            }
        }
    }
}
