//! When a sequence may try again after a fetch has failed.

use crate::time::Mono;

const LONGEST_FOR_THE_OPERATOR_MS: i64 = 300;
const LONGEST_FOR_CALLERS_MS: i64 = 1500;
const LONGEST_WITHOUT_CALLERS_MS: i64 = 15_000;
/// A probe writes nothing, so it can succeed where a fetch fails. It must not outvote callers who keep failing.
const PROBE_DELAY_MS: i64 = 5000;
/// A crowd that makes an attempt take some time needs about this many times as long to get through one by one.
const CROWD_SPANS: i64 = 4;

/// Why a fetch is wanted.
#[derive(Clone, Copy)]
pub enum Motive {
    Callers,
    /// To have values in hand.
    Stock,
    /// To learn whether a problem has passed.
    Probe,
}

#[derive(Default)]
pub struct Backoff {
    /// In a row.
    failures: u32,
    /// When the other pods that want this count should all have had their turn.
    crowd_ends: Option<Mono>,
    /// The earliest next attempt for a waiting caller, and for no caller.
    pause: Option<(Mono, Mono)>,
}

impl Backoff {
    pub fn not_before(&self, motive: Motive) -> Option<Mono> {
        self.pause.map(|(with_callers, without)| match motive {
            Motive::Callers => with_callers,
            Motive::Stock => without,
            Motive::Probe => without + PROBE_DELAY_MS,
        })
    }

    pub fn after_fault(&mut self, awaits_the_operator: bool, now: Mono, rng: &mut fastrand::Rng) {
        self.failures += 1;
        let doubled = |first_ms: i64, longest_ms| (first_ms << (self.failures - 1).min(8)).min(longest_ms);
        let short = doubled(50, if awaits_the_operator { LONGEST_FOR_THE_OPERATOR_MS } else { LONGEST_FOR_CALLERS_MS });
        let long = doubled(1000, LONGEST_WITHOUT_CALLERS_MS);
        self.pause = Some((now + rng.i64(short / 2..=short), now + rng.i64(long / 2..=long)));
    }

    /// After another pod changed the count first. Of those that try at once one wins, so the losers must spread out: far
    /// enough that few attempts are wasted, but not so far that the count lies idle.
    ///
    /// Pods cannot count each other, but they slow each other down. So the length of an attempt measures the crowd, in
    /// this server's own time.
    pub fn after_lost_race(&mut self, attempt_ms: i64, time_left_ms: i64, now: Mono, rng: &mut fastrand::Rng) {
        self.failures += 1;
        // A server with cores to spare hardly slows down, so losing again and again is evidence too.
        let spans = CROWD_SPANS + i64::from(self.failures.min(20)) - 1;
        let estimate = now + attempt_ms.max(5).saturating_mul(spans);
        let crowd_ends = *self.crowd_ends.insert(self.crowd_ends.map_or(estimate, |earlier| earlier.max(estimate)));
        // A pod tries more often as its callers' time runs out, so that the unlucky do not starve.
        let span = (crowd_ends - now).min(time_left_ms / 3).max(5);
        let retry = now + rng.i64(0..span);
        self.pause = Some((retry, retry));
    }
}
