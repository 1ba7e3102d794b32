//! The writes to the counter that no caller waits for: a pod's [debt](crate::sequence::client::debt), and its trouble.

use super::{Errand, Freshness, Lane};
use crate::clock::Reading;
use crate::sequence::client::calls::{Caller, Context, CounterCall};
use crate::sequence::client::pacing::{BETWEEN_PAYMENTS_MS, BETWEEN_REPORTS_MS};
use crate::time::Mono;

/// A swap from an older snapshot would most likely lose, where several pods draw.
const SWAPPABLE_MS: i64 = 1000;

impl<C: Caller> Lane<C> {
    /// Makes the next call, or says when it is due. A process that is stopping has no time to pace itself.
    pub(super) fn keep_up(&mut self, now: Reading, context: &mut Context<C>) -> Option<Mono> {
        let snapshot = self.snapshot.clone().filter(|_| self.counter_call.is_none())?;
        let (is_stopping, retry_at) = (context.is_stopping, self.upkeep.retry_at);
        let is_failing = self.upkeep.failures > 0;
        let is_due = |time: Mono| time <= now.mono || (is_stopping && !is_failing);

        let mut next = None;
        if let Some(debt) = &self.debt {
            let due = debt.due(&snapshot.count, now.mono).max(self.upkeep.next_payment).max(retry_at);
            let is_recent = self.freshness == Freshness::Known && snapshot.age_ms(now) < SWAPPABLE_MS;
            if !is_due(due) {
                next = Some(due);
            } else if is_recent || self.freshness == Freshness::New {
                let advance = debt.payment(&snapshot.count);
                self.upkeep.next_payment = now.mono + BETWEEN_PAYMENTS_MS;
                self.swap(Errand::Upkeep, &snapshot, advance, now, context);
                return None;
            } else {
                self.call_counter(Errand::Upkeep, CounterCall::Read, now, context);
                return None;
            }
        }

        let pod = context.pod.as_deref();
        let Some(report) = pod.and_then(|pod| self.health.report(pod, &snapshot, is_stopping, now.mono)) else {
            return next;
        };
        let due = self.upkeep.next_report.max(retry_at);
        if !is_due(due) {
            return Some(next.map_or(due, |next| next.min(due)));
        }
        self.upkeep.next_report = now.mono + BETWEEN_REPORTS_MS;
        self.call_counter(Errand::Upkeep, CounterCall::Report(report), now, context);
        None
    }
}
