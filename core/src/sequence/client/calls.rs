//! What the client asks of its driver, and what the driver brings back.

use std::collections::VecDeque;
use std::sync::Arc;

use super::question::Finding;
use crate::sequence::ceiling::Advance;
use crate::sequence::counter::Counter;
use crate::sequence::error::SequenceError;
use crate::sequence::pattern::Verdict;
use crate::sequence::store::{Store, StoreCall};
use crate::sequence::stored::Trouble;
use crate::sequence::values::Values;
use crate::time::UnixMs;

/// Whatever lets the driver answer a waiting caller.
pub trait Caller {
    fn has_left(&self) -> bool;
}

/// Every call needs exactly one reply, or a failure. A key has at most one call out to its counter and one to its store.
#[must_use]
pub enum Action<C> {
    Answer(C, Result<Values, SequenceError>),
    /// In place of an answer, to a caller who asked a question.
    Inform(C, Finding),
    CallCounter {
        key: Arc<str>,
        call: CounterCall,
    },
    /// `counter` is the UID of the counter that guards the count.
    CallStore {
        key: Arc<str>,
        store: Store,
        counter: String,
        call: StoreCall,
    },
    Tell {
        key: Arc<str>,
        notice: Notice,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CounterCall {
    Read,
    /// Applies only if the counter still has this version.
    Swap {
        version: String,
        advance: Advance,
    },
    /// Sets or removes the counter's trouble, whatever its version.
    Report(Option<Trouble>),
}

/// The counter after the call, and the clock of whoever keeps it, to the second or better.
pub type CounterReply = Result<(Counter, UnixMs), CounterError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CounterError {
    NotFound,
    /// No counter serves the key, but a pattern stands for it.
    Withheld(Box<Verdict>),
    /// The version had changed, so nothing was written.
    Conflict,
    Unreachable(String),
    /// The API server is up, but slow or shedding load.
    Busy(String),
    Disk(String),
}

/// Worth a line in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    CannotFetch {
        error: SequenceError,
        held: i64,
    },
    FetchesAgain,
    /// A store has restarted or lost writes.
    Jumps {
        ceiling: i64,
    },
    /// The cluster's own count is below what this process has taken, so etcd was restored.
    CountWentBack,
}

/// What all of a client's keys share.
pub(super) struct Context<C> {
    pub actions: VecDeque<Action<C>>,
    pub rng: fastrand::Rng,
    /// The name under which trouble is reported. `None` in local mode, where nobody would read it.
    pub pod: Option<String>,
    /// How long a caller waits for the counter of an unknown key to appear.
    pub grace_ms: i64,
    pub is_stopping: bool,
}

impl<C> Context<C> {
    pub fn answer(&mut self, caller: C, answer: Result<Values, SequenceError>) {
        self.actions.push_back(Action::Answer(caller, answer));
    }

    pub fn tell(&mut self, key: &Arc<str>, notice: Notice) {
        self.actions.push_back(Action::Tell { key: key.clone(), notice });
    }
}

impl From<CounterError> for SequenceError {
    fn from(error: CounterError) -> Self {
        match error {
            CounterError::NotFound => Self::Unknown,
            CounterError::Withheld(verdict) => verdict.error,
            CounterError::Conflict => Self::Contended,
            CounterError::Unreachable(cause) => Self::ClusterDown(cause),
            CounterError::Busy(cause) => Self::ClusterBusy(cause),
            CounterError::Disk(cause) => Self::Disk(cause),
        }
    }
}
