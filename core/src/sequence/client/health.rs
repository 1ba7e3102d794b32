//! How one sequence's fetches are faring, for the status, the metrics and the counter's `trouble`.

use super::snapshot::Snapshot;
use crate::sequence::counter::TROUBLE_REPEAT_MS;
use crate::sequence::error::{ErrorKind, SequenceError};
use crate::sequence::stored::Trouble;
use crate::time::Mono;

/// A fault that may pass is given this long, before callers and people hear of it.
pub const PATIENCE_MS: i64 = 10_000;
/// The most that the counter's schema allows.
const LONGEST_MESSAGE: usize = 800;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub issued: u64,
    pub fetches: u64,
    pub conflicts: u64,
    pub failed_fetches: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.issued += other.issued;
        self.fetches += other.fetches;
        self.conflicts += other.conflicts;
        self.failed_fetches += other.failed_fetches;
    }
}

#[derive(Default)]
pub struct Health {
    pub tally: Tally,
    /// Why the last fetch failed, and since when all have.
    problem: Option<(SequenceError, Mono)>,
    /// Whether an earlier failure since the last success raised the alarm. Another kind of failure does not end that.
    was_alarmed: bool,
}

impl Health {
    pub fn problem(&self) -> Option<&SequenceError> {
        self.problem.as_ref().map(|(error, _)| error)
    }

    /// Says whether this kind of failure is news.
    pub fn note_failure(&mut self, error: SequenceError, at: Mono) -> bool {
        self.was_alarmed = self.alarm(at).is_some();
        let is_news = self.problem().is_none_or(|old| old.kind() != error.kind());
        let since = self.problem.as_ref().filter(|_| !is_news).map_or(at, |(_, since)| at.min(*since));
        self.problem = Some((error, since));
        is_news
    }

    /// Says whether there was a problem.
    pub fn note_success(&mut self) -> bool {
        self.was_alarmed = false;
        self.problem.take().is_some()
    }

    pub fn has_failed_since(&self, time: Mono) -> bool {
        self.problem.as_ref().is_some_and(|(_, since)| *since <= time)
    }

    /// Whether this pod must find out by itself when the problem has passed. The others are states of the counter, which
    /// the operator shows.
    pub fn needs_probing(&self) -> bool {
        self.problem().is_some_and(|error| {
            let is_the_operators = matches!(
                error.kind(),
                ErrorKind::Unknown
                    | ErrorKind::Invalid
                    | ErrorKind::Stopped
                    | ErrorKind::Closed
                    | ErrorKind::TooManyKeys
            );
            !is_the_operators && *error != SequenceError::Unopened
        })
    }

    /// The problem, once it is bad enough to call someone.
    pub fn alarm(&self, now: Mono) -> Option<&SequenceError> {
        let has_lasted = self.was_alarmed || self.has_failed_since(now - PATIENCE_MS);
        self.problem().filter(|error| self.needs_probing() && (has_lasted || error.is_lasting()))
    }

    /// What the counter's `trouble` should be changed to, if anything.
    pub fn report(&self, pod: &str, snapshot: &Snapshot, is_leaving: bool, now: Mono) -> Option<Option<Trouble>> {
        let shown = snapshot.count.trouble.as_ref();
        let alarm = self.alarm(now).filter(|error| !is_leaving && is_unknown_to_the_operator(error, snapshot));
        let Some(error) = alarm else {
            return shown.is_some_and(|shown| shown.pod == pod).then_some(None);
        };
        let message: String = format!("{error}; {}", error.remedy()).chars().take(LONGEST_MESSAGE).collect();
        // One pod's word is enough, or a hundred would take turns to write.
        let is_said = shown.is_some_and(|shown| {
            (snapshot.time - shown.at).saturating_abs() < TROUBLE_REPEAT_MS
                && (shown.pod != pod || shown.message == message)
        });
        (!is_said).then(|| Some(Trouble { pod: pod.into(), message, at: snapshot.time }))
    }
}

fn is_unknown_to_the_operator(error: &SequenceError, snapshot: &Snapshot) -> bool {
    match error {
        // A report would not get through, or would be out of date if it did.
        SequenceError::ClusterDown(_) | SequenceError::ClusterBusy(_) => false,
        // Other writers can use up a store's values without the counter showing it.
        SequenceError::Exhausted(_) => {
            let room = snapshot.rules.room(snapshot.count.seen.max(snapshot.count.floor), snapshot.time);
            !snapshot.is_in_cluster() && room.is_ok_and(|room| room.left > 0)
        }
        _ => true,
    }
}
