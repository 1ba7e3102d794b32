//! What the serving thread and a sequence's supplier share.

use std::sync::Arc;

use snowlease_core::sequence::{Clocks, Demand, Dispenser, Grant, Values, Want};
use snowlease_core::time::Mono;
use tokio::sync::{Notify, oneshot};

use super::{SequenceError, Shape, clocks};

/// For this long a lasting error is repeated from memory, so that a busy caller does not hammer the store.
pub const REFUSAL_LIFE_MS: i64 = 1000;

pub struct Caller {
    pub shape: Shape,
    pub since: Mono,
    pub reply: oneshot::Sender<Result<Values, SequenceError>>,
}

/// What a sequence's values look like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Form {
    integers: bool,
    stride: i64,
}

impl Form {
    pub fn of(Grant { run, label, .. }: &Grant) -> Self {
        let prints_as_itself = |text: &str, digits| text == (run.first / 10_i64.pow(digits)).to_string();
        let integers = label.as_ref().is_none_or(|label| prints_as_itself(&label.text, label.digits));
        Self { integers, stride: run.stride }
    }

    fn admit(self, shape: Shape) -> Result<(), SequenceError> {
        match shape {
            Shape::Integers | Shape::Consecutive if !self.integers => Err(SequenceError::NotIntegers),
            Shape::Consecutive if self.stride > 1 => Err(SequenceError::NotConsecutive(self.stride)),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Slot {
    pub dispenser: Dispenser<Caller>,
    pub wake: Arc<Notify>,
    /// Known from the first grant on.
    pub form: Option<Form>,
    pub lineage: Option<(String, i64)>,
    /// Why the last fetch failed.
    pub trouble: Option<SequenceError>,
    /// Whether the last fetch lost a race, which shows that the store is up.
    pub contended: bool,
    pub refusal: Option<(Mono, SequenceError)>,
    pub issued: u64,
    pub fetches: u64,
    pub conflicts: u64,
    pub failures: u64,
}

impl Slot {
    /// An answer, if there is one without waiting.
    pub fn answer(&mut self, want: Want, shape: Shape, now: Clocks) -> Option<Result<Values, SequenceError>> {
        if let Some(Err(misfit)) = self.form.map(|form| form.admit(shape)) {
            return Some(Err(misfit));
        }
        let Some(values) = self.dispenser.take(want, now) else {
            let fresh = self.refusal.as_ref().filter(|(since, _)| now.mono - *since < REFUSAL_LIFE_MS);
            return fresh.map(|(_, error)| Err(error.clone()));
        };
        self.issued += want.count as u64;
        if self.dispenser.wants_fetch(now.mono) {
            self.wake.notify_one();
        }
        Some(Ok(values))
    }

    pub fn is_deserted(&mut self) -> bool {
        self.dispenser.retain_waiters(|caller| !caller.reply.is_closed());
        self.dispenser.waiters() == 0
    }

    pub fn waiting_since(&self) -> Option<Mono> {
        self.dispenser.first_waiter().map(|caller| caller.since)
    }

    pub fn poll_fetch(&mut self) -> Option<Demand> {
        self.is_deserted();
        self.dispenser.poll_fetch(clocks().mono)
    }

    pub fn refuse(&mut self, error: &SequenceError, remember: bool) {
        self.refusal = remember.then(|| (clocks().mono, error.clone()));
        for caller in self.dispenser.dismiss_waiters(|_| true) {
            // A caller that has left needs no answer.
            let _ = caller.reply.send(Err(error.clone()));
        }
    }

    /// Answers those who asked, before the form was known, for a shape that it cannot take.
    pub fn dismiss_misfits(&mut self, form: Form) {
        for caller in self.dispenser.dismiss_waiters(|caller| form.admit(caller.shape).is_err()) {
            if let Err(misfit) = form.admit(caller.shape) {
                let _ = caller.reply.send(Err(misfit));
            }
        }
    }
}
