//! Answers the callers who ask about a count, from a counter and a store that were read after they came.
//!
//! Asking writes nothing, so it never makes a key exist. That is why a store that has gone back does not jump here.

use super::{Errand, Freshness, Lane, Sight};
use crate::clock::Reading;
use crate::sequence::client::calls::{Caller, Context, CounterCall};
use crate::sequence::client::question::{Finding, Presence, Question};
use crate::sequence::client::snapshot::Snapshot;
use crate::sequence::error::{MAX_WAITERS, SequenceError};
use crate::sequence::store::{Sighting, StoreCall};

/// Where a count stands.
pub(super) struct Position {
    /// All that has been taken is below this.
    pub next: i64,
    /// For a database or Redis.
    pub sighting: Option<Sighting>,
    pub is_lost: bool,
    /// The callers with a lower number came before it was read.
    arrivals: u64,
}

impl Position {
    fn answer(&self, question: Question, snapshot: &Snapshot) -> Option<Result<Finding, SequenceError>> {
        let was_counted_in = self.sighting.as_ref().is_some_and(|sighting| sighting.next > 1);
        let presence = if snapshot.count.used || was_counted_in { Presence::Present } else { Presence::Absent };
        if let Some(finding) = question.settled_for_good(&snapshot.count).or(question.settled_by(presence)) {
            return Some(Ok(finding));
        }
        (question == Question::Last).then(|| {
            let is_comparable = snapshot.rules.prints_values(snapshot.time);
            if is_comparable { Ok(Finding::Last(self.next - 1)) } else { Err(SequenceError::NotPlain) }
        })
    }
}

impl<C: Caller> Lane<C> {
    /// An answer, if there is one without waiting. Apps ask whether a key exists before each value that they draw.
    pub fn recall(&self, question: Question) -> Option<Finding> {
        question.settled_for_good(&self.snapshot.as_ref()?.count)
    }

    pub fn wait_to_hear(&mut self, question: Question, caller: C, now: Reading, context: &mut Context<C>) {
        self.last_request = now.mono;
        if self.queue.len() >= MAX_WAITERS {
            return context.answer(caller, Err(SequenceError::TooManyWaiters));
        }
        self.queue.push_inquiry(question, caller, now.mono);
    }

    /// Answers the oldest inquiry, or makes the next call for it. No call to the counter may be out.
    pub(super) fn inquire(&mut self, number: u64, question: Question, now: Reading, context: &mut Context<C>) {
        let is_current = self.freshness != Freshness::Outdated;
        let Some(snapshot) = self.snapshot.clone().filter(|snapshot| is_current && number < snapshot.sent.arrivals)
        else {
            return self.call_counter(Errand::Read, CounterCall::Read, now, context);
        };
        // A sequence that looks for a shared count in the wrong place must not call it absent, or start it with a seed.
        if !self.may_join(&snapshot, now, context) {
            return;
        }
        let position = self.position(&snapshot).filter(|position| number < position.arrivals);
        match &position {
            Some(position) => self.queue.inform(position.arrivals, |it| position.answer(it, &snapshot), context),
            None => self.queue.inform(u64::MAX, |it| it.settled_for_good(&snapshot.count).map(Ok), context),
        }
        match (position, question) {
            _ if self.queue.next_inquiry() != Some((number, question)) => self.end_attempt(),
            (Some(position), Question::Seed { last, .. }) => {
                self.seed(number, last.max(0), &snapshot, position, now, context);
            }
            _ => self.call_store(&snapshot, StoreCall::Look, None, now.mono, context),
        }
    }

    fn position(&self, snapshot: &Snapshot) -> Option<Position> {
        let (count, arrivals) = (&snapshot.count, snapshot.sent.arrivals);
        let below_the_ceiling = count.next.max(self.reached);
        let (sighting, is_lost) = match &self.sight {
            _ if snapshot.is_in_cluster() => {
                return Some(Position { next: below_the_ceiling, sighting: None, is_lost: false, arrivals });
            }
            Sight::Sound(sighting) => (sighting, false),
            Sight::Lost(sighting) => (sighting, true),
            Sight::None | Sight::Jumping { .. } => return None,
        };
        // A store that has gone back does not know what was taken, and then only the ceiling is sure to be above it.
        let next = if is_lost { sighting.next.max(below_the_ceiling) } else { sighting.next };
        Some(Position { next, sighting: Some(sighting.clone()), is_lost, arrivals: self.sight_arrivals })
    }

    /// Whether this pod only wants to know if the store is well again, and must leave a key that does not exist so.
    pub(super) fn only_probes_an_unused_count(&self, snapshot: &Snapshot) -> bool {
        !snapshot.count.used && !self.queue.has_drawers() && !self.is_warming
    }
}
