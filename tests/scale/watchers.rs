//! What the API server's flow control charges for a renewal, while many sidecars each keep a watch open.
//!
//! A node cannot run thousands of sidecars, so these are simulated: each is the real keeper, with its own pod, token and
//! connections. They first watch as the keeper says, and then, for comparison, by holder as the first release does.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use futures::stream::LocalBoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::{Value, json};
use snowlease_core::clock::{Now, ServerDate};
use snowlease_core::id::generator::Window;
use snowlease_core::lease::keeper::{Keeper, Position, Step, Tokens};
use snowlease_core::lease::model::Lease;
use snowlease_core::time::{Mono, UnixMs};
use snowlease_crds::api::{ApiError, DatedApi, version_of};
use snowlease_crds::{WorkerIdLease, lease_name, lease_selector};
use snowlease_tests::cluster::{Pod, Test};
use snowlease_tests::{clock, eventually_within, metrics};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::{pods, seconds};

/// Between one sidecar's start and the next, and likewise when they change their watches.
const STAGGER: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watching {
    ByName,
    ByHolder,
}

#[derive(Default)]
struct Tally {
    writes: Cell<usize>,
    reads: Cell<usize>,
    failures: Cell<usize>,
    /// The sidecars that have a window, and have opened the watch that is asked of them.
    settled: Cell<usize>,
}

impl Tally {
    fn calls(&self) -> [usize; 3] {
        [&self.writes, &self.reads, &self.failures].map(Cell::get)
    }
}

fn count_one(count: &Cell<usize>) {
    count.update(|count| count + 1);
}

pub async fn measure(t: &Test, count: usize) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    t.create_idle_node().await?;
    t.create_pool(json!({"layout": {"preset": "wide"}})).await?;
    // The level that a pod's requests have anyway. The schema only gives the writes a name of their own in the metrics.
    t.create_flow_schema(&["patch"], "workload-low").await?;
    pods::create_pods(t, count).await?;
    pods::await_leases(t, count).await?;

    let (tally, (order, orders)) = (Tally::default(), watch::channel(Watching::ByName));
    let pods: Vec<_> = t.list("Pod", "").await?.into_iter().map(Pod::from).collect();
    let sidecars = pods.iter().zip(0..).map(async |(pod, index)| {
        let delay = STAGGER * index;
        sleep(delay).await;
        Sidecar::new(t, pod, &tally).await?.run(orders.clone(), delay).await
    });
    let observer = async {
        println!("{count} sidecars that watch by name: {}", observe(t, count, &tally).await?);
        tally.settled.set(0);
        order.send(Watching::ByHolder)?;
        println!("{count} sidecars that watch by holder: {}", observe(t, count, &tally).await?);
        Ok(())
    };
    tokio::select! {
        ended = try_join_all(sidecars) => ended.map(drop),
        measured = observer => measured,
    }
}

/// Reads the API server's metrics before and after as many renewals as there are sidecars.
async fn observe(t: &Test, count: usize, tally: &Tally) -> Result<String> {
    reach("every sidecar to watch", &tally.settled, count).await?;
    let before = t.request("GET", "/metrics", &Value::Null).await?;
    let (began_ms, [writes, reads, failures]) = (clock::now_ms(), tally.calls());
    reach("the renewals", &tally.writes, writes + count).await?;
    let (span_ms, [all_writes, all_reads, all_failures]) = (clock::now_ms() - began_ms, tally.calls());
    let after = t.request("GET", "/metrics", &Value::Null).await?;

    let schema = format!(r#"flow_schema="{}""#, t.name);
    let rise =
        |name: String| anyhow::Ok(metrics::sum(&after, &name, &schema)? - metrics::sum(&before, &name, &schema)?);
    let mean = |histogram: &str| {
        let name = format!("apiserver_flowcontrol_{histogram}");
        anyhow::Ok(rise(format!("{name}_sum"))? / rise(format!("{name}_count"))?)
    };
    Ok(format!(
        "a write was charged {:.2} seats, for {:.1} watches; {} writes, {} reads and {} failures in {:.0} s; \
         {} watches of leases were open",
        mean("work_estimated_seats")?,
        mean("watch_count_samples")?,
        all_writes - writes,
        all_reads - reads,
        all_failures - failures,
        seconds(span_ms),
        metrics::sum(&after, "apiserver_longrunning_requests", r#"resource="workeridleases""#)?,
    ))
}

async fn reach(what: &str, count: &Cell<usize>, wanted: usize) -> Result<()> {
    eventually_within(LONGEST_WAIT, what, async || match count.get() {
        reached if reached < wanted => bail!("there are {reached} of {wanted}"),
        _ => Ok(()),
    })
    .await
}

fn now() -> Now {
    let now_ms = clock::now_ms();
    Now { mono: Mono(now_ms), time: UnixMs(now_ms), rolled_back_ms: 0, step_ms: 0 }
}

type Events = LocalBoxStream<'static, kube::Result<WatchEvent<WorkerIdLease>>>;

/// The sidecar's loop around its keeper, with no callers.
struct Sidecar<'a> {
    pool: &'a str,
    uid: &'a str,
    tally: &'a Tally,
    client: kube::Client,
    keeper: Keeper,
    window: Option<Window>,
    rng: fastrand::Rng,
    /// The version from which a watch resumes, and the watch with its selector.
    from: Option<String>,
    events: Option<(String, Events)>,
    watching: Watching,
    is_settled: bool,
}

impl<'a> Sidecar<'a> {
    async fn new(t: &'a Test, pod: &'a Pod, tally: &'a Tally) -> Result<Self> {
        Ok(Self {
            pool: &t.name,
            uid: &pod.uid,
            tally,
            client: t.client_for(pod).await.context("no token for a pod")?,
            keeper: Keeper::new(pod.uid.clone(), Tokens::default()),
            window: None,
            rng: fastrand::Rng::new(),
            from: None,
            events: None,
            watching: Watching::ByName,
            is_settled: false,
        })
    }

    async fn run(mut self, mut orders: watch::Receiver<Watching>, delay: Duration) -> Result<()> {
        let mut change = std::pin::pin!(async {
            orders.changed().await?;
            sleep(delay).await;
            anyhow::Ok(*orders.borrow())
        });
        loop {
            let position = Position { window: self.window.as_ref(), point: UnixMs(0) };
            let outcome = match self.keeper.poll_step(position, now(), &mut self.rng) {
                Step::Rest(until) => {
                    let may_change = self.watching == Watching::ByName;
                    tokio::select! {
                        () = clock::pass(until.0) => Ok(()),
                        watched = self.watch() => watched,
                        watching = &mut change, if may_change => {
                            (self.watching, self.is_settled) = (watching?, false);
                            Ok(())
                        }
                    }
                }
                step => self.call(step).await,
            };
            if let Err(error) = outcome {
                count_one(&self.tally.failures);
                self.keeper.handle_failure(error.failure(), self.window.as_ref(), now().mono, &mut self.rng);
                (self.from, self.events) = (None, None);
            }
        }
    }

    async fn call(&mut self, step: Step) -> Result<(), ApiError> {
        let (leases, sent) = (DatedApi::<WorkerIdLease>::all(self.client.clone()), now().mono);
        let heard = |date| ServerDate { date, sent, received: now().mono };
        if let Step::Write(write) = step {
            let patch = WorkerIdLease::holders_patch(&write, None);
            let reply = leases.patch_status(&lease_name(self.pool, write.worker), &patch).await?;
            let granted =
                self.keeper.handle_written(reply.value.into(), heard(reply.date), UnixMs(0), now(), &mut self.rng);
            self.window = granted.or(self.window);
            count_one(&self.tally.writes);
        } else {
            let reply = leases.list(&ListParams::default().fields(&lease_selector(self.pool, self.uid, None))).await?;
            self.keeper.handle_read(reply.value.items.into_iter().map(Lease::from).collect(), heard(reply.date));
            self.from = self.from.take().or(reply.value.metadata.resource_version);
            count_one(&self.tally.reads);
        }
        Ok(())
    }

    /// Opens the watch if need be, and takes one event from it.
    async fn watch(&mut self) -> Result<(), ApiError> {
        let Some(from) = &self.from else { return std::future::pending().await };
        let only = self.keeper.watched().filter(|_| self.watching == Watching::ByName);
        let fields = lease_selector(self.pool, self.uid, only);
        self.events.take_if(|(open, _)| *open != fields);
        let (_, events) = match &mut self.events {
            Some(open) => open,
            none => {
                let params = WatchParams::default().fields(&fields);
                let events = Api::<WorkerIdLease>::all(self.client.clone()).watch(&params, from).await?;
                none.insert((fields, events.boxed_local()))
            }
        };
        if self.window.is_some() && !std::mem::replace(&mut self.is_settled, true) {
            count_one(&self.tally.settled);
        }
        match events.try_next().await? {
            Some(WatchEvent::Added(lease) | WatchEvent::Modified(lease)) => {
                self.from.clone_from(&lease.metadata.resource_version);
                let version = version_of(&lease);
                self.keeper.handle_change(Lease::from(lease).worker, Some(version));
            }
            Some(WatchEvent::Deleted(lease)) => {
                self.from.clone_from(&lease.metadata.resource_version);
                self.keeper.handle_change(Lease::from(lease).worker, None);
            }
            Some(WatchEvent::Bookmark(bookmark)) => self.from = Some(bookmark.metadata.resource_version),
            Some(WatchEvent::Error(status)) => return Err(ApiError::Refused(status)),
            None => self.events = None,
        }
        Ok(())
    }
}
