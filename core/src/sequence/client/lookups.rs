//! Paces the first reads of keys that have no counter so far. A caller can make up any number of those, and they must
//! neither flood the API server nor hold up a real key.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::time::Mono;

const AT_ONCE: usize = 4;
/// After a miss, its place stays empty for this long.
const REST_MS: i64 = 50;
/// The operator makes the counter of a new sequence well within this.
const GRACE_MS: i64 = 3000;
/// A pod that has been refused this many names within a minute is guessing, and hears of the next miss at once.
const GUESSES: usize = 8;
const GUESS_MEMORY_MS: i64 = 60_000;

#[derive(Default)]
pub struct Lookups {
    new: VecDeque<Arc<str>>,
    /// Keys that have been missed already, and whose callers wait for the operator.
    again: VecDeque<Arc<str>>,
    takes_newest: bool,
    out: usize,
    rests: VecDeque<Mono>,
    refused: VecDeque<(Arc<str>, Mono)>,
}

impl Lookups {
    pub fn push(&mut self, key: Arc<str>, is_new: bool) {
        if is_new { &mut self.new } else { &mut self.again }.push_back(key);
    }

    /// The key whose turn it is. Follow with [`Self::begin`] if it is still wanted.
    pub fn pop(&mut self, now: Mono) -> Option<Arc<str>> {
        self.rests.retain(|until| now < *until);
        if self.out + self.rests.len() >= AT_ONCE {
            return None;
        }
        // From both ends, so that a real key is quick whether it came before a flood or after it.
        self.takes_newest = !self.takes_newest;
        let new = if self.takes_newest { self.new.pop_back() } else { self.new.pop_front() };
        new.or_else(|| self.again.pop_front())
    }

    pub fn begin(&mut self) {
        self.out += 1;
    }

    pub fn end(&mut self, must_rest: bool, now: Mono) {
        self.out -= 1;
        self.rests.extend(must_rest.then(|| now + REST_MS));
    }

    pub fn next_turn(&self) -> Option<Mono> {
        self.rests.front().copied().filter(|_| !self.new.is_empty() || !self.again.is_empty())
    }

    pub fn note_refused(&mut self, key: &Arc<str>, now: Mono) {
        self.refused.retain(|(known, _)| known != key);
        self.refused.push_back((key.clone(), now));
        if self.refused.len() > GUESSES {
            self.refused.pop_front();
        }
    }

    pub fn grace_ms(&self, now: Mono) -> i64 {
        let recent = self.refused.iter().filter(|(_, at)| now - *at < GUESS_MEMORY_MS).count();
        if recent < GUESSES { GRACE_MS } else { 0 }
    }
}
