//! A lane hands out the values of one scheme, in order. It has one request out at a time, unless it holds nothing.

mod block;
mod demand;
mod queue;
mod state;
mod stock;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::arguments::Count;
use crate::deadline::{Cancel, Deadline};
use crate::error::{Error, Result};
use crate::http::Transport;
use crate::http::routes::{self, Plain};
use crate::retry::{Backoff, Failure, Setback, Trouble};
use crate::value::{Scheme, Shape, Value};
use crate::{clock, lock};
use block::{Block, Sent};
use queue::Waiter;
use state::{Ahead, Ask, Mode, State};

type Locked<'a> = MutexGuard<'a, State>;

/// Many keys on a slow store must not each have a thread. A lane that gets none asks when it runs out.
const MOST_AHEAD_THREADS: usize = 32;

pub struct Lane {
    scheme: Scheme,
    transport: Arc<Transport>,
    timeout: Duration,
    state: Mutex<State>,
    ahead_ended: Condvar,
}

impl Lane {
    pub fn new(scheme: Scheme, transport: Arc<Transport>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { scheme, transport, timeout, state: Mutex::default(), ahead_ended: Condvar::new() })
    }

    /// A value from the block in hand. It never waits for the network.
    #[inline]
    pub fn take(self: &Arc<Self>, shape: Shape) -> Option<Result<Value>> {
        // The clock is the slowest step, so it is read outside the lock.
        let now = clock::now();
        let mut state = lock(&self.state);
        let taken = state.stock.take(shape, now)?;
        self.fetch_ahead_if_due(state);
        Some(taken)
    }

    pub fn take_many(self: &Arc<Self>, shape: Shape, count: Count) -> Option<Result<Vec<Value>>> {
        let mut state = lock(&self.state);
        let taken = state.stock.take_many(shape, count, clock::now())?;
        self.fetch_ahead_if_due(state);
        Some(taken)
    }

    pub fn draw(&self, shape: Shape, deadline: &Deadline) -> Result<Value> {
        let mut state = lock(&self.state);
        if let Some(taken) = state.stock.take(shape, clock::now()) {
            return taken;
        }
        let waiter = state.join(Some(shape));
        let mut backoff = Backoff::new();
        loop {
            state = self.await_turn(state, &waiter, deadline)?;
            if let Some(answer) = waiter.answer.get() {
                return answer.clone();
            }
            let mode = state.mode(clock::now());
            if mode != Mode::Holding {
                state.queue.leave(&waiter);
                return self.directly(state, || self.draw_directly(mode, shape, deadline));
            }

            let ask = state.begin_request(Sent::now());
            drop(state);
            let reply = self.fetch(&ask, shape, deadline);
            state = lock(&self.state);
            match reply {
                Ok(block) => state.receive(block, &ask, clock::now()),
                Err(Failure::Lasting(error)) if lacks_block_route(&error) => {
                    state.switch_to(Mode::Plain { since: clock::now() });
                }
                Err(Failure::Lasting(error)) => state.refuse(&error, shape, &ask),
                Err(Failure::Passing(setback)) => {
                    state = self.back_off(state, setback, &mut backoff, deadline);
                }
            }
        }
    }

    pub fn draw_many(&self, shape: Shape, count: Count, deadline: &Deadline) -> Result<Vec<Value>> {
        let plain = Plain::of_scheme(&self.scheme, Some(count));
        let mut state = lock(&self.state);
        let waiter = state.join(None);
        let mut backoff = Backoff::new();
        let outcome = loop {
            state = self.await_turn(state, &waiter, deadline)?;
            if state.mode(clock::now()) != Mode::Holding {
                state.queue.leave(&waiter);
                return self.directly(state, || self.transport.get_many(&plain, deadline));
            }
            if let Some(taken) = state.stock.take_many(shape, count, clock::now()) {
                break taken;
            }

            drop(state);
            let reply = self.transport.get_once(&plain.target, deadline, |json| plain.read_many(json));
            state = lock(&self.state);
            match reply {
                Ok(values) => {
                    // All that is held is lower than these.
                    state.stock.throw_away();
                    state.trouble = Trouble::default();
                    break Ok(values);
                }
                Err(Failure::Lasting(error)) => break Err(error),
                Err(Failure::Passing(setback)) => {
                    state = self.back_off(state, setback, &mut backoff, deadline);
                }
            }
        };
        state.queue.leave(&waiter);
        outcome
    }

    pub fn holds_values(&self) -> bool {
        lock(&self.state).stock.count_live(clock::now()) > 0
    }

    /// Throws away what is held, and cancels the request for more.
    pub fn close(&self) {
        lock(&self.state).close();
    }

    pub fn await_cancelled_request(&self) {
        let is_ending = |state: &mut State| matches!(&state.ahead, Ahead::Out(cancel) if cancel.is_cancelled());
        drop(self.ahead_ended.wait_while(lock(&self.state), is_ending));
    }

    /// Returns once the caller has an answer or the turn, or may call directly. If its time is up, it leaves the queue.
    fn await_turn<'a>(&self, mut state: Locked<'a>, waiter: &Waiter, deadline: &Deadline) -> Result<Locked<'a>> {
        while waiter.answer.get().is_none() {
            let Some(wait) = deadline.next_wait() else {
                state.queue.leave(waiter);
                return Err(state.trouble.to_error(&self.transport.address, deadline));
            };
            if state.has_turn(waiter) || state.mode(clock::now()) != Mode::Holding {
                break;
            }
            state = waiter.wake.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(state)
    }

    /// The caller keeps the turn meanwhile, so that a crowd asks no more often than one.
    fn back_off(
        &self,
        mut state: Locked<'_>,
        setback: Setback,
        backoff: &mut Backoff,
        deadline: &Deadline,
    ) -> Locked<'_> {
        state.trouble.note(setback);
        drop(state);
        backoff.sleep(deadline);
        lock(&self.state)
    }

    fn fetch(&self, ask: &Ask, shape: Shape, deadline: &Deadline) -> Result<Block, Failure> {
        let target = routes::block(&self.scheme, shape, ask.count);
        self.transport.get_once(&target, deadline, |json| Block::read(json, &self.scheme, ask.sent))
    }

    /// Makes a call beside any others, and counts it while it is out.
    fn directly<T>(&self, mut state: Locked<'_>, call: impl FnOnce() -> T) -> T {
        state.direct_calls += 1;
        drop(state);
        let outcome = call();
        lock(&self.state).direct_calls -= 1;
        outcome
    }

    fn draw_directly(&self, mode: Mode, shape: Shape, deadline: &Deadline) -> Result<Value> {
        if mode == Mode::Strict {
            let reply = self.transport.get(&routes::block(&self.scheme, shape, 1), deadline, |json| {
                let mut block = Block::read(json, &self.scheme, Sent::now())?;
                Some((block.take(shape)?, block.is_holdable))
            });
            match reply {
                Ok((taken, is_holdable)) => {
                    if is_holdable {
                        self.leave_strict_for(Mode::Holding);
                    }
                    return taken;
                }
                Err(error) if lacks_block_route(&error) => self.leave_strict_for(Mode::Plain { since: clock::now() }),
                Err(error) => return Err(error),
            }
        }
        self.transport.get_one(&Plain::of_scheme(&self.scheme, None), deadline)
    }

    fn leave_strict_for(&self, mode: Mode) {
        let mut state = lock(&self.state);
        if state.mode(clock::now()) == Mode::Strict {
            state.switch_to(mode);
        }
    }

    #[inline]
    fn fetch_ahead_if_due(self: &Arc<Self>, mut state: Locked<'_>) {
        if state.should_start_ahead() {
            state.ahead = Ahead::Starting;
            drop(state);
            self.start_ahead();
        }
    }

    /// A thread for each request costs little beside a block of 25 ms, and an idle client then has none.
    #[cold]
    fn start_ahead(self: &Arc<Self>) {
        let lane = self.clone();
        let place = self.transport.ahead_threads.clone();
        let is_room = Arc::strong_count(&place) <= MOST_AHEAD_THREADS + 1;
        let fetch = move || {
            lane.fetch_ahead();
            drop(place);
        };
        if !is_room || thread::Builder::new().name("snowlease-ahead".to_owned()).spawn(fetch).is_err() {
            let mut state = lock(&self.state);
            state.ahead = Ahead::Idle;
            if let Some(block) = state.stock.running_low() {
                block.has_asked_ahead = true;
            }
        }
    }

    fn fetch_ahead(&self) {
        let cancel = Cancel::default();
        let Some(ask) = lock(&self.state).begin_ahead(&cancel, Sent::now()) else { return };
        let reply = self.fetch(&ask, Shape::Text, &Deadline::after(self.timeout).or_on(cancel));

        // After a failure, the next caller who finds nothing asks again and hears the cause.
        let mut state = lock(&self.state);
        state.ahead = Ahead::Idle;
        match reply {
            Ok(block) => state.receive(block, &ask, clock::now()),
            Err(_) => state.queue.wake_first(),
        }
        self.ahead_ended.notify_all();
    }
}

fn lacks_block_route(error: &Error) -> bool {
    error.code() == "no-such-route"
}
