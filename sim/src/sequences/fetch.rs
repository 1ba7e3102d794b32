//! One fetch of a range, call by call, in the order in which the sidecar makes them. The core decides each amount.

use snowlease_core::sequence::ceiling::{Bounds, Move};
use snowlease_core::sequence::store::Add;
use snowlease_core::sequence::{Claim, Clocks, Demand, Rules};
use snowlease_core::time::UnixMs;

use super::store::{Answer, Call, Counter};
use crate::report::{Branch, Report};

const MOST_CALLS: u32 = 24;

pub struct Sequence {
    pub rules: Rules,
    /// In values. `None` keeps the count in the cluster.
    pub headroom: Option<i64>,
}

/// The counter as a sidecar last saw it.
#[derive(Clone, Copy)]
pub struct Reading {
    pub counter: Counter,
    pub time: UnixMs,
    pub clocks: Clocks,
}

pub struct Fetch {
    demand: Demand,
    pub reading: Option<Reading>,
    /// Where the outside store said that its count stands.
    observed: Option<i64>,
    awaited: Awaited,
    calls: u32,
}

enum Awaited {
    Anything,
    Swap(Claim),
    Addition(Add, Claim),
    /// The store has forgotten, and the ceiling must be read afresh.
    Ceiling(Option<u32>),
    Jump,
}

pub enum Next {
    Call(Call),
    Granted(Claim),
    Exhausted,
    Failed,
}

fn bounds_of(counter: Counter) -> Bounds {
    Bounds { seen: counter.seen, ceiling: counter.next, floor: 0 }
}

impl Fetch {
    pub fn new(demand: Demand, known: Option<Reading>) -> Self {
        Self { demand, reading: known, observed: None, awaited: Awaited::Anything, calls: 0 }
    }

    pub fn plan(&mut self, sequence: &Sequence) -> Next {
        self.calls += 1;
        let Some(Reading { counter, time, .. }) = self.reading else { return Next::Call(Call::ReadCounter) };
        let Some(headroom) = sequence.headroom else {
            let Ok(claim) = sequence.rules.claim(counter.next, self.demand, time) else { return Next::Exhausted };
            let swap = Call::SwapCounter(Counter { next: claim.next, ..counter });
            self.awaited = Awaited::Swap(claim);
            return Next::Call(swap);
        };
        let next = self.observed.unwrap_or(0).max(counter.seen).max(self.demand.reached);
        match (bounds_of(counter).plan(&sequence.rules, headroom, next, self.demand, time), self.observed) {
            _ if self.calls > MOST_CALLS => Next::Failed,
            (Ok(Move::Add(add, planned)), _) => {
                self.awaited = Awaited::Addition(add, planned);
                Next::Call(Call::Add(add))
            }
            (_, None) => Next::Call(Call::Look),
            (Err(_), _) => Next::Exhausted,
            (Ok(Move::Skip(to)), _) => Next::Call(Call::Raise(to, None)),
            (Ok(Move::Raise(ceiling)), _) => {
                Next::Call(Call::SwapCounter(Counter { next: ceiling, seen: next, ..counter }))
            }
        }
    }

    /// `heard` is the time of the answer, as periods go by it and as the node's clocks show it.
    pub fn on_answer(
        &mut self,
        answer: Answer,
        heard: (UnixMs, Clocks),
        sequence: &Sequence,
        report: &mut Report,
    ) -> Next {
        let went_back = |next| self.reading.is_some_and(|it| bounds_of(it.counter).went_back(next, self.demand));
        match (std::mem::replace(&mut self.awaited, Awaited::Anything), answer) {
            (_, Answer::Failed) => return Next::Failed,
            (Awaited::Swap(_), Answer::Conflict) => {
                report.reach(Branch::SegmentSwapLost);
                return Next::Failed;
            }
            (Awaited::Swap(claim), _) => return Next::Granted(claim),
            (Awaited::Addition(add, planned), Answer::Added(stood)) => {
                report.reach_if(Branch::SegmentMovedByRival, stood != add.lowest);
                return Next::Granted(add.granted(planned, stood));
            }
            (awaited, Answer::Counter(counter)) => {
                self.reading = Some(Reading { counter, time: heard.0, clocks: heard.1 });
                if let Awaited::Ceiling(identity) = awaited {
                    report.reach_if(Branch::StoreJumpedToCeiling, counter.next > 0);
                    self.awaited = Awaited::Jump;
                    return Next::Call(Call::Raise(counter.next.max(self.demand.reached), identity));
                }
            }
            (_, Answer::Conflict) => {
                report.reach(Branch::CeilingSwapLost);
                self.reading = None;
            }
            (Awaited::Jump, _) => self.observed = None,
            (_, Answer::Stands(next) | Answer::Added(next)) if !went_back(next) => self.observed = Some(next),
            (_, lost) => {
                self.awaited =
                    Awaited::Ceiling(if let Answer::Forgot(identity) = lost { Some(identity) } else { None });
                return Next::Call(Call::ReadCounter);
            }
        }
        self.plan(sequence)
    }
}
