//! What a lane decides, under its lock. Nothing here waits or touches the network.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::block::{Block, Sent};
use super::queue::{Offer, Queue, Waiter};
use super::stock::Stock;
use crate::deadline::Cancel;
use crate::error::Error;
use crate::retry::Trouble;
use crate::value::Shape;

/// An older sidecar may be replaced by one with the block route.
const PLAIN_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Holding,
    /// The sidecar said that no value may be held.
    Strict,
    /// The sidecar has no block route.
    Plain { since: Instant },
}

/// The request for the next block.
#[derive(Default)]
pub enum Ahead {
    #[default]
    Idle,
    /// Nobody waits for a thread until it runs, because in a forked child it may never do so.
    Starting,
    /// It has the lane's turn.
    Out(Cancel),
}

/// A request for a block.
pub struct Ask {
    pub count: u64,
    pub sent: Sent,
    /// Callers with a lower ticket were waiting when it was sent.
    ticket: u64,
    closings: u64,
    overlaps_direct_call: bool,
}

#[derive(Default)]
pub struct State {
    pub stock: Stock,
    pub queue: Queue,
    pub ahead: Ahead,
    /// Shared, so that a caller who never had the turn can name the cause too.
    pub trouble: Trouble,
    pub direct_calls: usize,
    mode: Mode,
    closings: u64,
}

impl State {
    pub fn mode(&self, now: Instant) -> Mode {
        match self.mode {
            Mode::Plain { since } if now.saturating_duration_since(since) >= PLAIN_FOR => Mode::Holding,
            mode => mode,
        }
    }

    /// Direct calls get higher values than any that is held.
    pub fn switch_to(&mut self, mode: Mode) {
        self.mode = mode;
        self.stock.throw_away();
        self.queue.wake_first();
    }

    pub fn join(&mut self, shape: Option<Shape>) -> Arc<Waiter> {
        if self.queue.is_empty() {
            self.trouble = Trouble::default();
        }
        self.queue.join(shape)
    }

    pub fn has_turn(&self, waiter: &Waiter) -> bool {
        self.queue.is_first(waiter) && !matches!(self.ahead, Ahead::Out(_))
    }

    #[inline]
    pub fn should_start_ahead(&mut self) -> bool {
        self.stock.running_low().is_some() && matches!(self.ahead, Ahead::Idle) && self.queue.is_empty()
    }

    /// Takes the turn for the thread that has started, unless a caller was faster.
    pub fn begin_ahead(&mut self, cancel: &Cancel, sent: Sent) -> Option<Ask> {
        self.ahead = Ahead::Idle;
        self.stock.running_low().filter(|_| self.queue.is_empty())?.has_asked_ahead = true;
        self.ahead = Ahead::Out(cancel.clone());
        Some(self.begin_request(sent))
    }

    pub fn begin_request(&mut self, sent: Sent) -> Ask {
        let wanted = self.stock.demand.begin_request(self.queue.singles(), sent.at);
        // A direct call may yet get a higher value than this block's, and return before the block is used.
        let overlaps_direct_call = self.direct_calls > 0;
        Ask {
            count: if overlaps_direct_call { 1 } else { wanted },
            sent,
            ticket: self.queue.next_ticket(),
            closings: self.closings,
            overlaps_direct_call,
        }
    }

    /// Serves those who wait, and keeps the rest if it may.
    pub fn receive(&mut self, mut block: Block, ask: &Ask, now: Instant) {
        self.trouble = Trouble::default();
        if self.queue.singles() > 0 {
            self.stock.demand.note_end_of_wait(now);
        }
        let may_hold = block.is_live(now) && !ask.overlaps_direct_call && ask.closings == self.closings;

        // A caller of one value waits only while nothing is held, so this passes over no lower value.
        let demand = &mut self.stock.demand;
        self.queue.serve(if may_hold { u64::MAX } else { ask.ticket }, |shape| {
            let Some(taken) = block.take(shape) else { return Offer::NoMore };
            if taken.is_ok() {
                demand.note_use();
            }
            Offer::Give(taken)
        });

        if !block.is_holdable {
            self.switch_to(Mode::Strict);
        } else if may_hold {
            self.stock.add(block);
        } else if block.left() > 0 {
            self.stock.demand.note_waste();
        }
    }

    /// All who would have made the same request get its refusal, which may have taken seconds to come.
    pub fn refuse(&mut self, error: &Error, asked: Shape, ask: &Ask) {
        self.queue
            .serve(ask.ticket, |shape| if shape == asked { Offer::Give(Err(error.clone())) } else { Offer::Pass });
    }

    pub fn close(&mut self) {
        self.closings += 1;
        self.stock.throw_away();
        if let Ahead::Out(cancel) = &self.ahead {
            cancel.cancel();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::value::{Scheme, Value};

    /// The numbers from 1, for 100 ms.
    fn block(count: u64, ask: &Ask) -> Block {
        let json = json!({"validMs": 100, "runs": [{"first": "1", "count": count, "stride": 1}]});
        Block::read(&json, &Scheme::Snowflake, ask.sent).unwrap()
    }

    fn answer(waiter: &Waiter) -> Option<Value> {
        waiter.answer.get().map(|answer| answer.clone().unwrap())
    }

    #[test]
    fn a_late_block_serves_only_those_who_waited_when_it_was_asked_for() {
        let mut state = State::default();
        let early = [state.join(Some(Shape::Number)), state.join(Some(Shape::Number))];
        let ask = state.begin_request(Sent::now());
        let late = state.join(Some(Shape::Number));
        state.receive(block(9, &ask), &ask, ask.sent.at + Duration::from_millis(100));
        assert_eq!(early.map(|waiter| answer(&waiter)), [1, 2].map(|number| Some(Value::Number(number))));
        assert_eq!(answer(&late), None);
        assert!(state.has_turn(&late));
        assert_eq!(state.stock.count_live(ask.sent.at), 0);
    }

    #[test]
    fn nothing_is_held_while_a_direct_call_is_out() {
        let mut state = State { direct_calls: 1, ..State::default() };
        let _waiters = [state.join(Some(Shape::Number)), state.join(Some(Shape::Number))];
        let ask = state.begin_request(Sent::now());
        assert_eq!(ask.count, 1);
        state.direct_calls = 0;
        state.receive(block(9, &ask), &ask, ask.sent.at);
        assert_eq!(state.stock.count_live(ask.sent.at), 0);
    }

    #[test]
    fn a_block_that_comes_after_close_is_not_held() {
        let mut state = State::default();
        let ask = state.begin_request(Sent::now());
        state.close();
        state.receive(block(9, &ask), &ask, ask.sent.at);
        assert_eq!(state.stock.count_live(ask.sent.at), 0);
    }

    #[test]
    fn a_caller_does_not_wait_for_a_thread_that_has_not_started() {
        let mut state = State::default();
        let ask = state.begin_request(Sent::now());
        state.receive(block(64, &ask), &ask, ask.sent.at);
        while !state.should_start_ahead() {
            state.stock.take(Shape::Number, ask.sent.at).unwrap().unwrap();
        }
        assert_eq!(state.stock.count_live(ask.sent.at), 32);
        state.ahead = Ahead::Starting;
        let batch = state.join(None);
        assert!(state.has_turn(&batch));
        assert!(state.begin_ahead(&Cancel::default(), Sent::now()).is_none());
    }

    #[test]
    fn the_block_route_is_tried_again_after_a_minute() {
        let (mut state, since) = (State::default(), Sent::now().at);
        state.switch_to(Mode::Plain { since });
        assert_eq!(state.mode(since + Duration::from_secs(59)), Mode::Plain { since });
        assert_eq!(state.mode(since + Duration::from_secs(60)), Mode::Holding);
    }
}
