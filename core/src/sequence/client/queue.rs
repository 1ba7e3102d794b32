//! The callers who wait for one sequence, oldest first: those who draw, and those with a question.
//!
//! A write is made only for callers who are **admitted**: those whom it is sure to satisfy. So a request that cannot be
//! met takes nothing from the count.

use std::collections::VecDeque;

use super::calls::{Action, Caller, Context};
use super::question::{Finding, Question};
use crate::sequence::buffer::Buffer;
use crate::sequence::error::SequenceError;
use crate::sequence::values::Want;
use crate::time::Mono;

struct Waiter<C> {
    want: Want,
    caller: C,
    since: Mono,
    /// How many came before it.
    number: u64,
    is_admitted: bool,
}

struct Inquiry<C> {
    question: Question,
    caller: C,
    since: Mono,
    number: u64,
}

impl<C> Inquiry<C> {
    fn settle(self, outcome: Result<Finding, SequenceError>, context: &mut Context<C>) {
        match outcome {
            Ok(finding) => context.actions.push_back(Action::Inform(self.caller, finding)),
            Err(error) => context.answer(self.caller, Err(error)),
        }
    }
}

/// What can still be had.
#[derive(Clone, Copy)]
pub struct Supply {
    /// In the count.
    pub left: i64,
    /// In hand, of a kind that can go into one answer with those.
    pub held: i64,
}

impl Supply {
    pub fn can_meet(self, want: Want) -> bool {
        want.count - if want.is_unbroken() { 0 } else { self.held } <= self.left
    }
}

pub struct Queue<C> {
    waiters: VecDeque<Waiter<C>>,
    inquiries: VecDeque<Inquiry<C>>,
    arrivals: u64,
}

impl<C: Caller> Queue<C> {
    pub fn new() -> Self {
        Self { waiters: VecDeque::new(), inquiries: VecDeque::new(), arrivals: 0 }
    }

    pub fn len(&self) -> usize {
        self.waiters.len() + self.inquiries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn has_drawers(&self) -> bool {
        !self.waiters.is_empty()
    }

    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    pub fn waiting_since(&self) -> Option<Mono> {
        let inquiry = self.inquiries.front().map(|inquiry| inquiry.since);
        self.waiters.front().map(|waiter| waiter.since).into_iter().chain(inquiry).min()
    }

    pub fn push(&mut self, want: Want, caller: C, since: Mono) {
        self.waiters.push_back(Waiter { want, caller, since, number: self.arrivals, is_admitted: false });
        self.arrivals += 1;
    }

    pub fn push_inquiry(&mut self, question: Question, caller: C, since: Mono) {
        self.inquiries.push_back(Inquiry { question, caller, since, number: self.arrivals });
        self.arrivals += 1;
    }

    /// The oldest inquiry and its number, unless a caller who draws came earlier. So neither kind starves the other.
    pub fn next_inquiry(&self) -> Option<(u64, Question)> {
        let Inquiry { number, question, .. } = *self.inquiries.front()?;
        self.waiters.front().is_none_or(|waiter| number < waiter.number).then_some((number, question))
    }

    /// Ends each inquiry among the first `arrivals` for which `answer` has an outcome.
    pub fn inform(
        &mut self,
        arrivals: u64,
        answer: impl Fn(Question) -> Option<Result<Finding, SequenceError>>,
        context: &mut Context<C>,
    ) {
        for inquiry in std::mem::take(&mut self.inquiries) {
            match answer(inquiry.question).filter(|_| inquiry.number < arrivals) {
                Some(outcome) => inquiry.settle(outcome, context),
                None => self.inquiries.push_back(inquiry),
            }
        }
    }

    /// Ends the oldest inquiry, if that is still the one with this number.
    pub fn settle(&mut self, number: u64, outcome: Result<Finding, SequenceError>, context: &mut Context<C>) {
        if let Some(inquiry) = self.inquiries.pop_front_if(|inquiry| inquiry.number == number) {
            inquiry.settle(outcome, context);
        }
    }

    pub fn forget_those_who_left(&mut self) {
        self.inquiries.retain(|inquiry| !inquiry.caller.has_left());
        self.waiters.retain(|waiter| !waiter.caller.has_left());
    }

    /// The wishes of those among the first `arrivals` who still wait.
    pub fn wants(&self, arrivals: u64) -> impl Iterator<Item = Want> {
        self.waiters.iter().take_while(move |waiter| waiter.number < arrivals).map(|waiter| waiter.want)
    }

    /// Refuses each of the first `arrivals` whose wish fails the check.
    pub fn refuse_each(
        &mut self,
        arrivals: u64,
        check: impl Fn(Want) -> Result<(), SequenceError>,
        context: &mut Context<C>,
    ) {
        for waiter in std::mem::take(&mut self.waiters) {
            match check(waiter.want) {
                Err(error) if waiter.number < arrivals => context.answer(waiter.caller, Err(error)),
                _ => self.waiters.push_back(waiter),
            }
        }
    }

    /// Refuses all who came at or before `time`.
    pub fn refuse_until(&mut self, time: Mono, error: &SequenceError, context: &mut Context<C>) {
        while let Some(waiter) = self.waiters.pop_front_if(|waiter| waiter.since <= time) {
            context.answer(waiter.caller, Err(error.clone()));
        }
        while let Some(inquiry) = self.inquiries.pop_front_if(|inquiry| inquiry.since <= time) {
            inquiry.settle(Err(error.clone()), context);
        }
    }

    /// Admits as many of the first `arrivals` as fit, oldest first, and returns how many values they want. That is more
    /// than are left only if a single caller also needs those in hand.
    pub fn admit(&mut self, supply: Supply, arrivals: u64) -> i64 {
        let mut wanted = 0;
        for waiter in &mut self.waiters {
            let fits = wanted + waiter.want.count <= supply.left || (wanted == 0 && supply.can_meet(waiter.want));
            waiter.is_admitted = fits && waiter.number < arrivals;
            wanted += if waiter.is_admitted { waiter.want.count } else { 0 };
        }
        wanted
    }

    /// How many values the admitted want.
    pub fn admitted(&self) -> i64 {
        self.waiters.iter().filter(|waiter| waiter.is_admitted).map(|waiter| waiter.want.count).sum()
    }

    /// Serves those whom `buffer` can satisfy, and returns how many values that took.
    pub fn serve(&mut self, buffer: &mut Buffer, only_admitted: bool, context: &mut Context<C>) -> u64 {
        let mut issued = 0;
        for waiter in std::mem::take(&mut self.waiters) {
            if waiter.caller.has_left() {
                continue;
            }
            let values = if waiter.is_admitted || !only_admitted { buffer.take(waiter.want) } else { None };
            match values {
                Some(values) => {
                    issued += values.len() as u64;
                    context.answer(waiter.caller, Ok(values));
                }
                None => self.waiters.push_back(Waiter { is_admitted: false, ..waiter }),
            }
        }
        issued
    }
}
