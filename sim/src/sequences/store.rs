//! Where a count lives: a counter in the cluster, and optionally an outside store that can forget.

use snowlease_core::sequence::store::Add;

/// The cluster's object. With an outside store, `next` is the ceiling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub version: u64,
    pub next: i64,
    pub seen: i64,
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    ReadCounter,
    /// To these numbers, from this version.
    SwapCounter(Counter),
    Look,
    Add(Add),
    /// With the identity of a server that had forgotten, it also vouches for that server.
    Raise(i64, Option<u32>),
}

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Counter(Counter),
    Conflict,
    /// Where the count stood before the addition.
    Added(i64),
    Stands(i64),
    Forgot(u32),
    Failed,
}

/// The outside store is like Redis: it restarts from a snapshot, under a new identity.
#[derive(Default)]
pub struct Stores {
    counter: Counter,
    count: i64,
    snapshot: i64,
    identity: u32,
    vouched: Option<u32>,
}

impl Stores {
    pub fn snapshot_or_restart(&mut self, restarts: bool) {
        if restarts {
            (self.count, self.identity) = (self.snapshot, self.identity + 1);
        } else {
            self.snapshot = self.count;
        }
    }

    pub fn answer(&mut self, call: Call) -> Answer {
        match call {
            Call::ReadCounter => Answer::Counter(self.counter),
            Call::SwapCounter(new) if new.version != self.counter.version => Answer::Conflict,
            Call::SwapCounter(new) => {
                self.counter = Counter { version: self.counter.version + u64::from(new != self.counter), ..new };
                Answer::Counter(self.counter)
            }
            Call::Raise(least, identity) => {
                self.count = self.count.max(least);
                self.vouched = identity.filter(|identity| *identity == self.identity).or(self.vouched);
                Answer::Stands(least)
            }
            Call::Look | Call::Add(_) if self.vouched != Some(self.identity) => Answer::Forgot(self.identity),
            Call::Add(add) if (add.lowest..=add.highest).contains(&self.count) => {
                self.count += add.amount;
                Answer::Added(self.count - add.amount)
            }
            Call::Look | Call::Add(_) => Answer::Stands(self.count),
        }
    }
}
