//! The calls that are queued or under way. Each pool has a lane of its own, so calls that hang or fail hold up no other.

use std::collections::{HashMap, VecDeque};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use snowlease_core::lease::steward::{Errand, RecordCall};
use snowlease_crds::api::ApiError;
use snowlease_crds::{WorkerIdPool, WorkerIdPoolStatus};

use super::calls::{Caller, Outcome, RecordOutcome};

const MOST_CALLS_IN_A_LANE: usize = 32;
/// Shared evenly among the busy lanes, except that each may always have one.
const MOST_CALLS: usize = 64;

pub enum Done {
    Errand(Errand, Box<Outcome>),
    Record(RecordCall, RecordOutcome),
    Status(String, Result<Box<WorkerIdPool>, ApiError>),
}

#[derive(Default)]
struct Lane {
    queued: VecDeque<Errand>,
    under_way: usize,
}

pub struct Dispatch {
    caller: Caller,
    lanes: HashMap<String, Lane>,
    under_way: FuturesUnordered<BoxFuture<'static, Done>>,
}

impl Dispatch {
    pub fn new(caller: Caller) -> Self {
        Self { caller, lanes: HashMap::new(), under_way: FuturesUnordered::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty() && self.under_way.is_empty()
    }

    pub fn queue(&mut self, errand: Errand) {
        self.lanes.entry(errand.pool.clone()).or_default().queued.push_back(errand);
    }

    pub fn queue_first(&mut self, errand: Errand) {
        self.lanes.entry(errand.pool.clone()).or_default().queued.push_front(errand);
    }

    /// Takes back what the pool has queued, but for a few, so that one call that is always refused blocks no other.
    pub fn withdraw(&mut self, pool: &str) -> VecDeque<Errand> {
        let withdraw = |lane: &mut Lane| lane.queued.split_off(lane.queued.len().min(MOST_CALLS_IN_A_LANE / 2));
        self.lanes.get_mut(pool).map(withdraw).unwrap_or_default()
    }

    pub fn call_record(&mut self, call: RecordCall) {
        let caller = self.caller.clone();
        let perform = async move {
            let outcome = caller.perform_on_record(&call).await;
            Done::Record(call, outcome)
        };
        self.under_way.push(perform.boxed());
    }

    pub fn write_status(&mut self, pool: String, status: WorkerIdPoolStatus) {
        let caller = self.caller.clone();
        let write = async move {
            let written = caller.write_status(&pool, status).await;
            Done::Status(pool, written.map(Box::new))
        };
        self.under_way.push(write.boxed());
    }

    /// Waits for a call to end, and is `None` if there is none. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Done> {
        self.start_queued();
        let done = self.under_way.next().await?;
        if let Done::Errand(Errand { pool, .. }, _) = &done
            && let Some(lane) = self.lanes.get_mut(pool)
        {
            lane.under_way -= 1;
            if lane.under_way == 0 && lane.queued.is_empty() {
                self.lanes.remove(pool);
            }
        }
        Some(done)
    }

    fn start_queued(&mut self) {
        let share = (MOST_CALLS / self.lanes.len().max(1)).clamp(1, MOST_CALLS_IN_A_LANE);
        for lane in self.lanes.values_mut() {
            while lane.under_way < share
                && let Some(errand) = lane.queued.pop_front()
            {
                let caller = self.caller.clone();
                let perform = async move {
                    let outcome = caller.perform(&errand.pool, &errand.call).await;
                    Done::Errand(errand, Box::new(outcome))
                };
                lane.under_way += 1;
                self.under_way.push(perform.boxed());
            }
        }
    }
}
