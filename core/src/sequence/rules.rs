//! What to take from a count: the decision between the read and the compare-and-swap.

use std::sync::Arc;

use super::store::Store;
use super::{Label, Run, Serial};
use crate::time::UnixMs;

/// A sequence's checked settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// The lowest value; for a dated serial, the lowest count of each period. At least 1.
    pub start: i64,
    /// The highest value, at most [`Rules::MAX_VALUE`].
    pub max: i64,
    /// Values leave this remainder when divided by `stride`.
    pub offset: i64,
    pub stride: i64,
    pub step: i64,
    pub max_step: i64,
    pub strict: bool,
    pub serial: Option<Serial>,
    pub store: Store,
    /// In values, if the spec gives it.
    pub headroom: Option<i64>,
}

/// What a sidecar wants from one fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// Values that callers are waiting for.
    pub waiting: i64,
    /// The smallest waiting request. Taking fewer in strict mode would only waste them.
    pub least: i64,
    /// How often demand has doubled the step.
    pub doublings: u32,
    /// The end of all that this process has been granted. A store that offers less has gone back.
    pub reached: i64,
}

/// Values that are the caller's once the count has been swapped from what it read to `next`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub next: i64,
    pub grant: Grant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub run: Run,
    pub label: Option<Arc<Label>>,
    /// How long the label's date stays true.
    pub lasts_ms: Option<i64>,
    /// Strict values go to the callers that waited for this fetch, and are never kept.
    pub strict: bool,
    /// Whether the step has room to grow.
    pub below_max_step: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    #[error("too few values are left below its maximum, {0}")]
    Max(i64),
    #[error("too few of the {digits}-digit counts are left for {label}")]
    Period { label: String, digits: u32, lasts_ms: i64 },
    #[error("its pattern cannot print the current date")]
    Calendar,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            start: 1,
            max: Self::MAX_VALUE,
            offset: 0,
            stride: 1,
            step: 1000,
            max_step: 10_000_000,
            strict: false,
            serial: None,
            store: Store::default(),
            headroom: None,
        }
    }
}

impl Rules {
    /// Far enough below `i64::MAX` that a stride past the last value still fits.
    pub const MAX_VALUE: i64 = 9_000_000_000_000_000_000;
    pub const MAX_STRIDE: i64 = 1_000_000;
    pub const MAX_STEP: i64 = 1_000_000_000;

    /// Decides what to take from a count that stands at `next`. `now` is the API server's time.
    pub fn claim(&self, next: i64, demand: Demand, now: UnixMs) -> Result<Claim, Exhausted> {
        let step = self.step.saturating_mul(1 << demand.doublings.min(40)).min(self.max_step);
        let (wanted, least) =
            if self.strict { (demand.waiting.max(1), demand.least.max(1)) } else { (step.max(demand.waiting), 1) };
        let next = next.max(demand.reached);

        let (base, last, dated) = match &self.serial {
            None => (0, self.max, None),
            Some(serial) => {
                // A count already in a later period stays there: periods only advance.
                let period = serial.period_at(now).ok_or(Exhausted::Calendar)?.max((next - 1) / serial.capacity());
                let (label, end) = serial.label(period).zip(serial.end_of(period, now)).ok_or(Exhausted::Calendar)?;
                (period * serial.capacity(), self.max.min(serial.capacity() - 1), Some((label, end.0 - now.0)))
            }
        };
        let from = (next - base).max(self.start).min(last + 1);
        let first = from + (self.offset - from).rem_euclid(self.stride);
        let left = (last - first).div_euclid(self.stride) + 1;
        if left < least {
            return Err(match dated {
                None => Exhausted::Max(last),
                Some((Label { text, digits }, lasts_ms)) => Exhausted::Period { label: text, digits, lasts_ms },
            });
        }

        let run = Run { first: base + first, count: wanted.min(left), stride: self.stride };
        let (label, lasts_ms) = dated.map(|(label, lasts_ms)| (Arc::new(label), lasts_ms)).unzip();
        Ok(Claim {
            // Whole strides, so that the amount is the same wherever a shared count happens to stand.
            next: base + (from + run.count * self.stride).min(last + 1),
            grant: Grant { run, label, lasts_ms, strict: self.strict, below_max_step: step < self.max_step },
        })
    }

    pub fn describe_next(&self, next: i64, now: UnixMs) -> Result<String, Exhausted> {
        self.room(next, now)?.describe_first()
    }

    /// What is left of a count that stands at `next`. `now` is the API server's time.
    pub fn room(&self, next: i64, now: UnixMs) -> Result<Room, Exhausted> {
        let mut next = next.max(0);
        let (mut base, mut last, mut period) = (0, self.max, None);
        if let Some(serial) = &self.serial {
            let current = serial.period_at(now).ok_or(Exhausted::Calendar)?;
            next = serial.widened(next, current);
            // A count already in a later period stays there: periods only advance.
            let number = current.max((next - 1) / serial.capacity());
            let (label, end) = serial.label(number).zip(serial.end_of(number, now)).ok_or(Exhausted::Calendar)?;
            base = number * serial.capacity();
            last = last.min(serial.capacity() - 1);
            period = Some(Period { label: Arc::new(label), lasts_ms: end - now });
        }
        let from = (next - base).max(self.start).min(last + 1);
        let first = from + (self.offset - from).rem_euclid(self.stride);
        let left = (last - first).div_euclid(self.stride) + 1;
        Ok(Room { from: base + from, first: base + first, left, end: base + last + 1, stride: self.stride, period })
    }
}

/// The values that are left, up to the maximum or the end of the period.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    /// The count, moved up to the start and the current period.
    pub from: i64,
    pub first: i64,
    pub left: i64,
    /// The number after the last.
    pub end: i64,
    pub stride: i64,
    pub period: Option<Period>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    pub label: Arc<Label>,
    /// How long the label's date stays true.
    pub lasts_ms: i64,
}

impl Room {
    /// What to tell a caller who wants more than is left.
    pub fn exhausted(&self) -> Exhausted {
        match &self.period {
            None => Exhausted::Max(self.end - 1),
            Some(Period { label, lasts_ms }) => {
                Exhausted::Period { label: label.text.clone(), digits: label.digits, lasts_ms: *lasts_ms }
            }
        }
    }

    /// The first value, as a caller would see it.
    pub fn describe_first(&self) -> Result<String, Exhausted> {
        match &self.period {
            _ if self.left < 1 => Err(self.exhausted()),
            None => Ok(self.first.to_string()),
            Some(Period { label, .. }) => {
                Ok(format!("{}{:02$}", label.text, label.count_of(self.first), label.digits as usize))
            }
        }
    }
}

impl Demand {
    pub const ONE: Self = Self { waiting: 1, least: 1, doublings: 0, reached: 0 };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MIDNIGHT: UnixMs = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z

    fn dated(digits: i32) -> Rules {
        Rules { step: 10, serial: Some(Serial::new("SO", "yyyyMMdd", "UTC", digits).unwrap()), ..Rules::default() }
    }

    #[test]
    fn offset_and_stride_interleave_two_counts() {
        let run = |offset| {
            let rules = Rules { offset, stride: 3, step: 3, ..Rules::default() };
            rules.claim(0, Demand::ONE, MIDNIGHT).unwrap().grant.run
        };
        assert_eq!([run(1), run(2)], [1, 2].map(|first| Run { first, count: 3, stride: 3 }));
    }

    #[test]
    fn lowering_start_does_not_lower_the_count() {
        assert_eq!(Rules { start: 5, ..Rules::default() }.describe_next(900, MIDNIGHT).unwrap(), "900");
    }

    #[test]
    fn a_process_never_takes_again_what_it_was_granted() {
        let claim = Rules::default().claim(1, Demand { reached: 5001, ..Demand::ONE }, MIDNIGHT).unwrap();
        assert_eq!((claim.grant.run.first, claim.next), (5001, 6001));
    }

    #[test]
    fn the_count_restarts_with_the_date_and_never_returns_to_an_earlier_one() {
        let (rules, before) = (dated(6), UnixMs(MIDNIGHT.0 - 1));
        assert_eq!(rules.describe_next(20261224000042, before).unwrap(), "SO20261224000042");
        let today = rules.claim(20261224000042, Demand::ONE, MIDNIGHT).unwrap();
        assert_eq!((today.grant.run.first, today.grant.lasts_ms), (20261225000001, Some(86_400_000)));
        assert_eq!(rules.describe_next(today.next, before).unwrap(), "SO20261225000011");
    }

    #[test]
    fn a_full_period_is_an_error_until_the_next() {
        let rules = dated(2);
        let last = rules.claim(2026122595, Demand::ONE, MIDNIGHT).unwrap();
        assert_eq!(last.grant.run, Run { first: 2026122595, count: 5, stride: 1 });
        assert!(matches!(rules.claim(last.next, Demand::ONE, MIDNIGHT), Err(Exhausted::Period { .. })));
        assert_eq!(rules.describe_next(last.next, UnixMs(MIDNIGHT.0 + 86_400_000)).unwrap(), "SO2026122601");
    }

    #[test]
    fn a_strict_batch_that_does_not_fit_takes_nothing() {
        let rules = Rules { strict: true, max: 5, ..Rules::default() };
        assert_eq!(rules.claim(1, Demand { waiting: 6, least: 6, ..Demand::ONE }, MIDNIGHT), Err(Exhausted::Max(5)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_claim_lies_between_the_old_count_and_the_new(
            next in prop_oneof![0_i64..2000, 20261224998..20261226002_i64, Rules::MAX_VALUE - 50..=i64::MAX],
            stride in prop_oneof![1_i64..9, Just(Rules::MAX_STRIDE)],
            offset in 0_i64..9,
            waiting in 0_i64..2000,
            doublings in 0_u32..70,
            is_dated: bool,
        ) {
            let rules = if is_dated { dated(3) } else { Rules::default() };
            let rules = Rules { stride, offset: offset % stride, ..rules };
            let demand = Demand { waiting, doublings, ..Demand::ONE };
            if let Ok(Claim { next: new, grant: Grant { run, label, .. } }) = rules.claim(next, demand, MIDNIGHT) {
                let last = run.end() - stride;
                prop_assert!(next <= run.first && run.first <= last && last < new && last <= Rules::MAX_VALUE);
                prop_assert_eq!(label.map_or(run.first, |label| label.count_of(run.first)) % stride, rules.offset);
                prop_assert!(!is_dated || run.first / 1000 == last / 1000);
            }
        }
    }
}
