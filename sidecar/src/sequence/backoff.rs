//! How long a supplier may pause after a fetch has failed. It pauses for a random share of that.

const LONGEST_AFTER_FAULT_MS: u64 = 1500;

pub struct Setback {
    /// Whether another pod changed the count first. Otherwise the store is at fault.
    pub is_lost_race: bool,
    /// In a row, this one included.
    pub failures: u32,
    pub attempt_ms: i64,
    /// Until the caller who has waited longest is refused.
    pub time_left_ms: i64,
}

impl Setback {
    /// Always above zero.
    pub fn longest_pause_ms(&self) -> u64 {
        // Scaled by how long an attempt takes, so that rivals for one count spread out on any server.
        let attempt_ms = self.attempt_ms.clamp(10, 1500).unsigned_abs();
        let doubled = |extra| attempt_ms << self.failures.saturating_add(extra).min(8);
        if !self.is_lost_race {
            return doubled(1).min(LONGEST_AFTER_FAULT_MS);
        }
        // Doubling alone would starve the unlucky: they would try ever less often, among newcomers who hardly pause. So
        // newcomers stand well back, and a pod tries more often as its callers' time runs out.
        doubled(3).min((self.time_left_ms / 3).max(10).unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_lost_races(failures: u32, time_left_ms: i64) -> u64 {
        Setback { is_lost_race: true, failures, attempt_ms: 300, time_left_ms }.longest_pause_ms()
    }

    #[test]
    fn a_pod_whose_callers_are_about_to_be_refused_tries_more_often_than_a_newcomer() {
        assert!(after_lost_races(7, 5_000) * 2 < after_lost_races(1, 30_000));
    }

    #[test]
    fn a_pause_is_never_an_empty_range() {
        assert!([i64::MIN, 0, 1].iter().all(|&time_left_ms| after_lost_races(u32::MAX, time_left_ms) > 0));
    }
}
