//! Leases worker IDs to pods.
//!
//! `snowlease_core::lease::allocator` decides; this module watches, calls and reports. It works in rounds: take in what the watches
//! saw, plan every pool, make the calls, report. Only the leader runs it, though a second one would do no harm.

mod cache;
mod calls;
mod metrics;
mod readiness;
mod report;
mod watches;

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::bail;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Client;
use snowlease_core::clock::IdClock;
use snowlease_core::lease::allocator::{Call, Reply};
use snowlease_core::lease::model::Failure;
use snowlease_core::time::UnixMs;
use tokio::sync::{mpsc, watch};

use crate::health::{Pulse, Pulses};
use crate::{clock, election, events};
use cache::{Cache, Planned};
use calls::Caller;
pub use metrics::Metrics;
use report::Reporter;
use watches::Change;

const CONCURRENT_CALLS: usize = 32;
const PAUSE_AFTER_CONFLICT: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Metrics of time left, and a layout's end, come with no event.
const LONGEST_IDLE_MS: i64 = 15_000;
/// Rounds that a leader on its way out still makes. Its successor could not tell its new leases from lost ones.
const PARTING_ROUNDS: usize = 3;

pub async fn run(
    client: Client,
    metrics: Metrics,
    pulses: Pulses,
    mut leading: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    loop {
        leading.wait_for(|leading| *leading).await?;
        let (sender, changes) = mpsc::unbounded_channel();
        let (events, publish) = events::channel(client.clone(), "Lease");
        let controller = Controller {
            cache: Cache::default(),
            caller: Caller::new(client.clone()),
            reporter: Reporter::new(client.clone(), events, metrics.clone()),
            clock: IdClock::default(),
            pulse: pulses.start("the lease controller's rounds"),
        };
        let overdue = election::parting_overdue(leading.clone());
        tokio::select! {
            led = controller.lead(changes, &mut leading) => led?,
            () = overdue => tracing::warn!("abandoning a round that outlasted the leadership"),
            () = watches::forward(&client, &pulses, sender) => bail!("the watches ended"),
            () = publish => bail!("the event publisher ended"),
        }
        metrics.clear_pools();
    }
}

struct Controller {
    cache: Cache,
    caller: Caller,
    reporter: Reporter,
    clock: IdClock,
    pulse: Pulse,
}

impl Controller {
    fn now(&mut self) -> UnixMs {
        self.clock.observe(clock::reading()).time
    }

    async fn lead(
        mut self,
        mut changes: mpsc::UnboundedReceiver<Change>,
        leading: &mut watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        while *leading.borrow_and_update() {
            self.pulse.beat();
            while let Ok(change) = changes.try_recv() {
                self.cache.apply(change);
            }
            let now = self.now();
            let mut pools = self.cache.plan(now, true);
            let was_busy = self.call_all(&mut pools).await;
            let report_due = self.reporter.report(&pools, &mut self.cache, now).await;
            if was_busy {
                continue;
            }
            let wake = pools.iter().filter_map(|pool| pool.plan.wake).chain(report_due).min();
            let idle_ms = wake.map_or(LONGEST_IDLE_MS, |wake| (wake - now).clamp(0, LONGEST_IDLE_MS));
            tokio::select! {
                Some(change) = changes.recv() => self.cache.apply(change),
                () = tokio::time::sleep(Duration::from_millis(idle_ms.unsigned_abs())) => {}
                changed = leading.changed() => changed?,
            }
            // A round looks at every lease, and every renewal is a change. The pause keeps the cost of that linear.
            tokio::time::sleep(Duration::from_millis(10 + self.cache.pod_count() as u64 / 25)).await;
        }
        for _ in 0..PARTING_ROUNDS {
            let now = self.now();
            let mut pools = self.cache.plan(now, false);
            self.call_all(&mut pools).await;
        }
        Ok(())
    }

    /// Makes the planned calls with their follow-ups, and says whether there were any.
    async fn call_all(&mut self, pools: &mut [Planned]) -> bool {
        let mut queue: VecDeque<(&str, Call)> = VecDeque::new();
        for Planned { name, plan, .. } in pools {
            queue.extend(plan.calls.drain(..).map(|call| (name.as_str(), call)));
        }
        let (was_busy, mut pause, mut under_way) = (!queue.is_empty(), Duration::ZERO, FuturesUnordered::new());
        loop {
            while under_way.len() < CONCURRENT_CALLS
                && let Some((pool, call)) = queue.pop_front()
            {
                let caller = self.caller.clone();
                under_way.push(async move { (pool, caller.perform(pool, &call).await, call) });
            }
            let Some((pool, outcome, call)) = under_way.next().await else { break };
            self.pulse.beat();
            self.reporter.on_call(pool, &call, &outcome, &mut self.cache);
            let reply = match outcome {
                Ok((reply, heard)) => {
                    heard.into_iter().for_each(|heard| self.clock.hear(heard));
                    reply
                }
                Err(error) => Reply::Failed(error.failure()),
            };
            match reply {
                Reply::Failed(Failure::Conflict) => pause = pause.max(PAUSE_AFTER_CONFLICT),
                Reply::Failed(Failure::Unknown) => {
                    // In an outage each call takes its whole deadline, and the rest of the plan goes stale meanwhile.
                    pause = PAUSE_AFTER_FAILURE;
                    queue.truncate(CONCURRENT_CALLS / 2);
                }
                _ => {}
            }
            let now = self.now();
            if let Some(follow_up) = self.cache.allocator(pool).handle_reply(call, reply, now) {
                queue.push_front((pool, follow_up));
            }
        }
        tokio::time::sleep(pause).await;
        was_busy
    }
}
