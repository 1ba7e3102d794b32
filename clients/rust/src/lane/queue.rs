//! The callers who found too little in hand, in the order in which they came. The first has the lane's turn.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, OnceLock};

use crate::error::Result;
use crate::value::{Shape, Value};

#[derive(Default)]
pub struct Queue {
    waiters: BTreeMap<u64, Arc<Waiter>>,
    next_ticket: u64,
    singles: u64,
}

pub struct Waiter {
    ticket: u64,
    /// `None` for a batch, which makes its own request.
    shape: Option<Shape>,
    pub wake: Condvar,
    pub answer: OnceLock<Result<Value>>,
}

impl Queue {
    pub fn join(&mut self, shape: Option<Shape>) -> Arc<Waiter> {
        let waiter =
            Arc::new(Waiter { ticket: self.next_ticket, shape, wake: Condvar::new(), answer: OnceLock::new() });
        self.waiters.insert(waiter.ticket, waiter.clone());
        self.next_ticket += 1;
        self.singles += u64::from(shape.is_some());
        waiter
    }

    pub fn leave(&mut self, waiter: &Waiter) {
        if self.waiters.remove(&waiter.ticket).is_some() {
            self.singles -= u64::from(waiter.shape.is_some());
            self.wake_first();
        }
    }

    /// Offers an answer to each caller of one value who has a ticket below `limit`, until `answer` has none.
    pub fn serve(&mut self, limit: u64, mut answer: impl FnMut(Shape) -> Offer) {
        let mut served = Vec::new();
        for waiter in self.waiters.range(..limit).map(|(_, waiter)| waiter) {
            match waiter.shape.map_or(Offer::Pass, &mut answer) {
                Offer::Give(outcome) => {
                    waiter.answer.get_or_init(|| outcome);
                    served.push(waiter.clone());
                }
                Offer::Pass => {}
                Offer::NoMore => break,
            }
        }
        for waiter in served {
            self.waiters.remove(&waiter.ticket);
            self.singles -= 1;
            waiter.wake.notify_one();
        }
        self.wake_first();
    }

    pub fn wake_first(&self) {
        if let Some(first) = self.waiters.values().next() {
            first.wake.notify_one();
        }
    }

    pub fn is_first(&self, waiter: &Waiter) -> bool {
        self.waiters.keys().next() == Some(&waiter.ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// How many wait for one value.
    pub fn singles(&self) -> u64 {
        self.singles
    }

    /// All who wait now have a lower one.
    pub fn next_ticket(&self) -> u64 {
        self.next_ticket
    }
}

pub enum Offer {
    Give(Result<Value>),
    Pass,
    NoMore,
}
