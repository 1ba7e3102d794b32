//! All that a sidecar decides about sequences: what to hand out, whom to refuse, and which call to make next.
//!
//! A driver tries [`Client::take`], and otherwise passes the caller to [`Client::handle_request`]. It carries out every
//! [`Action`] from [`Client::poll_action`], hands in each reply, and polls again at [`Client::poll_timeout`]. A key
//! comes into being at its first request, so a pod that uses no sequence makes no call and has no timer.

mod backoff;
mod calls;
mod debt;
mod health;
mod lane;
mod lookups;
mod pacing;
mod question;
mod queue;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use calls::Context;
pub use calls::{Action, Caller, CounterCall, CounterError, CounterReply, Notice};
pub use health::Tally;
use lane::{Lane, Standing};
use lookups::Lookups;
pub use question::{Finding, Presence, Question};
pub use status::KeyStatus;

use super::error::{MAX_PATTERN_KEYS, MAX_SEQUENCES, SequenceError};
use super::settings::{InvalidSequence, check_key};
use super::store::{StoreError, StoreReply};
use super::values::{Values, Want};
use crate::block;
use crate::clock::Reading;
use crate::time::Mono;

/// A pattern's key that fails is forgotten once nobody has asked for this long. Callers can make up any number of them,
/// and each would otherwise go on probing its store.
const FAILING_KEY_LIFE_MS: i64 = 60_000;

/// Where the counters are kept.
pub enum Home {
    /// By the API server, where an operator makes them and reads the trouble of the pod with this name.
    Cluster { pod: String },
    /// In a folder, where all that there will be exist from the start.
    Local,
}

struct Entry<C> {
    /// Boxed, so that the table's spare room and its growth cost little.
    lane: Box<Lane<C>>,
    /// The pattern that stands for its key.
    pattern: Option<Arc<str>>,
    timer: Option<Mono>,
    is_due: bool,
}

pub struct Client<C> {
    entries: HashMap<Arc<str>, Entry<C>>,
    /// How many of them have a counter.
    found: usize,
    /// How many of those are a pattern's.
    in_patterns: usize,
    /// By pattern, the tally of its keys that were dropped.
    dropped: BTreeMap<Arc<str>, Tally>,
    due: VecDeque<Arc<str>>,
    timers: BTreeSet<(Mono, Arc<str>)>,
    lookups: Lookups,
    context: Context<C>,
}

impl<C> Entry<C> {
    fn mark_due(&mut self, due: &mut VecDeque<Arc<str>>) {
        if !std::mem::replace(&mut self.is_due, true) {
            due.push_back(self.lane.key.clone());
        }
    }
}

impl<C: Caller> Client<C> {
    /// `seed` spreads out the retries of different pods.
    pub fn new(home: Home, seed: u64) -> Self {
        let pod = match home {
            Home::Cluster { pod } => Some(pod),
            Home::Local => None,
        };
        let rng = fastrand::Rng::with_seed(seed);
        Self {
            entries: HashMap::new(),
            found: 0,
            in_patterns: 0,
            dropped: BTreeMap::new(),
            due: VecDeque::new(),
            timers: BTreeSet::new(),
            lookups: Lookups::default(),
            context: Context { actions: VecDeque::new(), rng, pod, grace_ms: 0, is_stopping: false },
        }
    }

    /// Answers from memory, or with `None` if the caller has to wait. Afterwards, see [`Self::has_work`].
    #[inline]
    #[must_use]
    pub fn take(&mut self, key: &str, want: Want, now: Reading) -> Option<Result<Values, SequenceError>> {
        let entry = self.entries.get_mut(key)?;
        let was_low = entry.lane.is_low();
        let answer = entry.lane.take(want, now);
        if !was_low && entry.lane.is_low() {
            entry.mark_due(&mut self.due);
        }
        answer
    }

    /// How many values to take for a client library that wants a block of `wanted`. At least one.
    pub fn block_count(&self, key: &str, wanted: i64, now: Reading) -> i64 {
        self.entries.get(key).map_or(1, |entry| entry.lane.block_count(wanted, now))
    }

    /// For how long from `now` a client library may hand out values that were just taken.
    pub fn block_life_ms(&mut self, key: &str, values: &Values, now: Reading) -> i64 {
        self.entries.get_mut(key).map_or(block::NO_LIFE_MS, |entry| entry.lane.block_life_ms(values, now))
    }

    /// Whether [`Self::poll_action`] should be called before its timeout.
    #[inline]
    pub fn has_work(&self) -> bool {
        !self.due.is_empty() || !self.context.actions.is_empty()
    }

    /// The caller gets exactly one [`Action::Answer`], within 30 seconds, unless it leaves.
    pub fn handle_request(&mut self, key: &str, want: Want, caller: C, now: Reading) {
        self.let_in(key, caller, now, |lane, caller, context| lane.wait(want, caller, now, context));
    }

    /// Answers from memory, or with `None` if the caller has to go to [`Self::handle_question`].
    #[must_use]
    pub fn recall(&self, key: &str, question: Question) -> Option<Finding> {
        self.entries.get(key)?.lane.recall(question)
    }

    /// As [`Self::handle_request`], but unless the caller is refused it gets an [`Action::Inform`].
    pub fn handle_question(&mut self, key: &str, question: Question, caller: C, now: Reading) {
        self.let_in(key, caller, now, |lane, caller, context| lane.wait_to_hear(question, caller, now, context));
    }

    fn let_in(&mut self, key: &str, caller: C, now: Reading, wait: impl FnOnce(&mut Lane<C>, C, &mut Context<C>)) {
        let has_room = self.entries.contains_key(key) || self.entries.len() - self.found < MAX_SEQUENCES;
        let refusal = match check_key(key) {
            Err(invalid) => SequenceError::BadKey(invalid),
            Ok(()) if self.context.is_stopping => SequenceError::Stopping,
            Ok(()) if !has_room => SequenceError::TooManySequences,
            Ok(()) => {
                let entry = open(&mut self.entries, key, now.mono);
                wait(&mut entry.lane, caller, &mut self.context);
                return entry.mark_due(&mut self.due);
            }
        };
        self.context.answer(caller, Err(refusal));
    }

    /// Fetches a first segment with no caller, and keeps the key for good. For a strict sequence, it sees that the
    /// counter and the store answer.
    pub fn warm(&mut self, key: &str, now: Mono) -> Result<(), InvalidSequence> {
        check_key(key)?;
        let entry = open(&mut self.entries, key, now);
        entry.lane.is_named = true;
        entry.lane.is_warming = true;
        entry.mark_due(&mut self.due);
        Ok(())
    }

    pub fn handle_counter_reply(&mut self, key: &str, reply: CounterReply, now: Reading) {
        self.note_pattern(key, &reply);
        let Some(entry) = self.entries.get_mut(key) else { return };
        let has_operator = self.context.pod.is_some();
        self.context.grace_ms = if has_operator { self.lookups.grace_ms(now.mono) } else { 0 };
        let (was_found, waiters) = (entry.lane.standing == Standing::Found, entry.lane.waiters());
        entry.lane.handle_counter_reply(reply, now, &mut self.context);
        entry.mark_due(&mut self.due);
        if was_found {
            return;
        }

        let is_found = entry.lane.standing == Standing::Found;
        self.lookups.end(!is_found && has_operator, now.mono);
        if is_found {
            self.found += 1;
            self.make_room_for(key);
        } else if entry.lane.waiters() < waiters {
            self.lookups.note_refused(&entry.lane.key, now.mono);
        }
    }

    fn note_pattern(&mut self, key: &str, reply: &CounterReply) {
        let pattern = match reply {
            Ok((counter, _)) if counter.spec.key == key && counter.spec.sequence.is_some() => {
                counter.spec.terms.key_pattern.as_deref().map(str::trim)
            }
            Err(CounterError::Withheld(verdict)) => Some(verdict.pattern.as_str()),
            _ => return,
        };
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.pattern.as_deref() != pattern) else { return };
        self.in_patterns = self.in_patterns + usize::from(pattern.is_some()) - usize::from(entry.pattern.is_some());
        entry.pattern = pattern.map(Into::into);
    }

    pub fn handle_store_reply(&mut self, key: &str, reply: Result<StoreReply, StoreError>, now: Reading) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.lane.handle_store_reply(reply, now, &mut self.context);
            entry.mark_due(&mut self.due);
        }
    }

    /// Takes no more values, and records what it has taken. Go on driving it until [`Self::has_stopped`].
    pub fn stop(&mut self) {
        self.context.is_stopping = true;
        // In order, so that a seed gives one run.
        for key in self.entries.keys().cloned().collect::<BTreeSet<_>>() {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.lane.refuse_all(&SequenceError::Stopping, &mut self.context);
                entry.mark_due(&mut self.due);
            }
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.context.is_stopping && !self.has_work() && self.entries.values().all(|entry| entry.lane.is_idle())
    }

    /// The next thing to do. Call it until there is none.
    #[must_use]
    pub fn poll_action(&mut self, now: Reading) -> Option<Action<C>> {
        loop {
            if let Some(action) = self.context.actions.pop_front() {
                return Some(action);
            }
            let rung = self.timers.first().filter(|(time, _)| *time <= now.mono).map(|(_, key)| key.clone());
            match self.due.pop_front().or(rung) {
                Some(key) => self.advance(&key, now),
                None => {
                    let key = self.lookups.pop(now.mono)?;
                    self.look_up(&key, now);
                }
            }
        }
    }

    /// When to call [`Self::poll_action`] again if nothing else happens.
    #[must_use]
    pub fn poll_timeout(&self) -> Option<Mono> {
        [self.timers.first().map(|(time, _)| *time), self.lookups.next_turn()].into_iter().flatten().min()
    }

    fn advance(&mut self, key: &Arc<str>, now: Reading) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.is_due = false;
        let awaited_lookup = entry.lane.awaits_lookup;
        let timer = entry.lane.advance(now, &mut self.context);
        if let Some(old) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(timer.map(|time| (time, key.clone())));

        let lane = &entry.lane;
        if lane.awaits_lookup && !awaited_lookup {
            self.lookups.push(key.clone(), lane.standing == Standing::New);
        }
        let is_given_up = entry.pattern.is_some()
            && lane.health.problem().is_some()
            && lane.held() == 0
            && now.mono - lane.last_request >= FAILING_KEY_LIFE_MS;
        if (lane.standing != Standing::Found || is_given_up) && lane.is_idle() && !lane.is_named && !lane.awaits_lookup
        {
            self.remove(key);
        }
    }

    fn look_up(&mut self, key: &Arc<str>, now: Reading) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        if entry.lane.look_up(now, &mut self.context) {
            self.lookups.begin();
        } else {
            entry.mark_due(&mut self.due);
        }
    }

    /// Keeps to the limit by dropping the key that has been idle longest, with the values that it holds.
    fn make_room_for(&mut self, newcomer: &str) {
        let is_of_pattern = self.entries.get(newcomer).is_some_and(|entry| entry.pattern.is_some());
        let (kept, limit) = if is_of_pattern {
            (self.in_patterns, MAX_PATTERN_KEYS)
        } else {
            (self.found - self.in_patterns, MAX_SEQUENCES)
        };
        if kept <= limit {
            return;
        }
        let lanes = self.entries.values().filter(|it| it.pattern.is_some() == is_of_pattern).map(|entry| &entry.lane);
        let idle = lanes.filter(|lane| lane.standing == Standing::Found && lane.is_idle() && !lane.is_named);
        let oldest = idle.min_by_key(|lane| (lane.last_request, &lane.key)).map(|lane| lane.key.clone());
        if let Some(mut dropped) = self.remove(oldest.as_deref().unwrap_or(newcomer)) {
            dropped.refuse_all(&SequenceError::TooManySequences, &mut self.context);
        }
    }

    fn remove(&mut self, key: &str) -> Option<Box<Lane<C>>> {
        let Entry { lane, timer, pattern, .. } = self.entries.remove(key)?;
        if let Some(pattern) = pattern {
            self.in_patterns -= 1;
            *self.dropped.entry(pattern).or_default() += lane.health.tally;
        }
        if let Some(time) = timer {
            self.timers.remove(&(time, lane.key.clone()));
        }
        self.found -= usize::from(lane.standing == Standing::Found);
        Some(lane)
    }
}

fn open<'a, C: Caller>(entries: &'a mut HashMap<Arc<str>, Entry<C>>, key: &str, now: Mono) -> &'a mut Entry<C> {
    entries.entry(key.into()).or_insert_with_key(|key| Entry {
        lane: Lane::new(key.clone(), now).into(),
        pattern: None,
        timer: None,
        is_due: false,
    })
}
