//! How much of a sequence is being used, from which the size of a segment and of a strict headroom follow.

use crate::sequence::rules::Rules;
use crate::time::Mono;

/// A step doubles when fetches come closer together than this, and halves when they are twice as far apart.
const SEGMENT_LIFE_MS: i64 = 5 * 60 * 1000;
const RECENT_MS: i64 = 10 * 60 * 1000;

#[derive(Default)]
pub struct Usage {
    last_grant: Option<Mono>,
    doublings: u32,
    /// About how many values went in the last [`RECENT_MS`] before the last grant, to any pod.
    recent: i64,
}

impl Usage {
    /// The size of a segment that is fetched now.
    pub fn step(&self, rules: &Rules, now: Mono) -> i64 {
        rules.grown_step(self.doublings_at(rules, now))
    }

    pub fn recent(&self) -> i64 {
        self.recent
    }

    /// `gone` is how many values went since the last grant, this one's included.
    pub fn note_grant(&mut self, rules: &Rules, gone: i64, now: Mono) {
        self.doublings = self.doublings_at(rules, now);
        let passed_ms = self.last_grant.replace(now).map_or(0, |last| (now - last).max(0));
        // What was known fades over the span, and what went over a longer one counts only in part.
        let faded = self.recent.saturating_mul((RECENT_MS - passed_ms).max(0)) / RECENT_MS;
        self.recent = faded + gone.saturating_mul(RECENT_MS) / passed_ms.max(RECENT_MS);
    }

    /// Others took this many values while a fetch raised the ceiling, and so got past it. Without this a strict headroom
    /// that is too small for their pace would never grow, as no fetch is granted under it.
    pub fn note_overtaken(&mut self, gone: i64) {
        self.recent = self.recent.saturating_add(gone.max(0)).min(i64::MAX / RECENT_MS);
    }

    fn doublings_at(&self, rules: &Rules, now: Mono) -> u32 {
        let can_grow = !rules.strict && rules.grown_step(self.doublings) < rules.max_step;
        match self.last_grant.map(|last| now - last) {
            Some(age) if age < SEGMENT_LIFE_MS => self.doublings + u32::from(can_grow),
            Some(age) if age > 2 * SEGMENT_LIFE_MS => self.doublings.saturating_sub(1),
            _ => self.doublings,
        }
    }
}
