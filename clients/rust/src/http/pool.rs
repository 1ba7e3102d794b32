//! The idle connections.

use std::sync::Mutex;

use super::stream::Stream;
use crate::lock;

const MAX_IDLE: usize = 16;

#[derive(Default)]
pub struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    streams: Vec<Stream>,
    closings: u64,
}

/// The right to put a connection back, which lapses when the pool is closed.
pub struct Loan(u64);

impl Pool {
    pub fn lend(&self) -> (Option<Stream>, Loan) {
        let mut idle = lock(&self.0);
        (idle.streams.pop(), Loan(idle.closings))
    }

    pub fn put_back(&self, stream: Stream, loan: Loan) {
        let mut idle = lock(&self.0);
        if loan.0 == idle.closings && idle.streams.len() < MAX_IDLE {
            idle.streams.push(stream);
        }
    }

    pub fn close(&self) {
        let mut idle = lock(&self.0);
        idle.closings += 1;
        idle.streams.clear();
    }

    /// For a forked child, which must not wait for the lock. Closing its copies leaves the parent's open.
    pub fn close_unless_locked(&self) {
        if let Ok(mut idle) = self.0.try_lock() {
            idle.streams.clear();
        }
    }
}
