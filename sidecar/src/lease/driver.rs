//! Makes the calls that the lease keeper decides on.
//!
//! While the keeper rests, a watch on this pod's lease says when to read again. So an idle sidecar writes once per renewal
//! and never polls.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use snowlease_core::clock::ServerDate;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::keeper::{Purpose, Step, Write};
use snowlease_core::lease::model::{Failure, Lease, Version};
use snowlease_core::time::Mono;
use snowlease_crds::api::{ApiError, DatedApi, version_of};
use snowlease_crds::{RestoreReport, WorkerIdLease, lease_name, lease_selector};

use crate::service::ids::Ids;
use crate::service::metrics::Metrics;
use crate::service::status::Tracker;
use crate::{clock, kubernetes};

/// The API server ends a watch after 290 s. One that outlasts this has lost its connection.
const LONGEST_WATCH: Duration = Duration::from_secs(300);
/// A watch that ends sooner is not opened again at once, or a broken proxy would make a busy loop.
const SHORTEST_WATCH_MS: i64 = 1_000;

pub struct LeaseDriver {
    ids: Arc<Ids>,
    tracker: Arc<Tracker>,
    metrics: Metrics,
    leases: DatedApi<WorkerIdLease>,
    pool: String,
    pod_uid: String,
    watch: Watch,
}

impl LeaseDriver {
    pub fn new(
        client: Client,
        ids: Arc<Ids>,
        tracker: Arc<Tracker>,
        metrics: Metrics,
        pool: String,
        pod_uid: &str,
    ) -> Self {
        let watch = Watch { api: Api::all(client.clone()), fields: String::new(), from: None, events: None };
        Self { ids, tracker, metrics, leases: DatedApi::all(client), pool, pod_uid: pod_uid.to_owned(), watch }
    }

    /// Runs until the issuer has been stopped and has released its window. It may be dropped and called again.
    pub async fn run(&mut self) {
        loop {
            let step = self.ids.with(|issuer, reading, save| issuer.poll_step(reading, save));
            self.tracker.log_changes(&self.ids);
            let outcome = match step {
                Step::Read => self.read().await,
                Step::Write(write) => self.write(write).await,
                Step::Rest(until) => self.rest(until).await,
                Step::Done => return,
            };
            if let Err(error) = outcome {
                let expired = matches!(&error, ApiError::Refused(status) if status.code == 410);
                let failure = if expired { Failure::Conflict } else { error.failure() };
                self.tracker.note_error(&kubernetes::explain(&error));
                self.ids.with(|issuer, reading, _| issuer.handle_failure(failure, reading));
                self.watch.restart_from(None);
            }
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let sent = clock::mono();
        let fields = lease_selector(&self.pool, &self.pod_uid, None);
        let reply = self.leases.list(&ListParams::default().fields(&fields)).await;
        // Every try after a failure begins with a read, so in an outage a renewal never gets as far as its write.
        if reply.is_err() && self.ids.with(|issuer, reading, _| issuer.is_renewal_due(reading.mono)) {
            self.metrics.count_renewal("failure");
        }
        let reply = reply?;
        let leases = reply.value.items.into_iter().map(Lease::from).collect();
        self.ids.with(|issuer, reading, _| {
            issuer.handle_read(leases, ServerDate { date: reply.date, sent, received: reading.mono });
        });
        if self.watch.events.is_none() {
            self.watch.restart_from(reply.value.metadata.resource_version);
        }
        Ok(())
    }

    async fn write(&mut self, write: Write) -> Result<(), ApiError> {
        let (name, sent) = (lease_name(&self.pool, write.worker), clock::mono());
        let restore = self.ids.with(|issuer, reading, _| issuer.suspected_restore(reading.mono));
        let report =
            restore.map(|restore| RestoreReport { pod_uid: self.pod_uid.clone(), forgotten_mark_ms: restore.granted });
        let reply = self.leases.patch_status(&name, &WorkerIdLease::holders_patch(&write, report)).await;
        match (write.purpose, reply.as_ref().map_err(ApiError::failure)) {
            (Purpose::Open | Purpose::Renew, Ok(_)) => self.metrics.count_renewal("success"),
            (Purpose::Open | Purpose::Renew, Err(Failure::Conflict)) => self.metrics.count_renewal("conflict"),
            (Purpose::Open | Purpose::Renew, Err(Failure::Unknown)) => self.metrics.count_renewal("failure"),
            (Purpose::GiveUp, Ok(_)) => tracing::info!(lease = name, "gave up a lease that it cannot use"),
            (Purpose::Release, Ok(_)) => tracing::info!(lease = name, "released the window"),
            (Purpose::GiveUp | Purpose::Release, Err(_)) => {}
        }
        let reply = reply?;
        self.ids.with(|issuer, reading, save| {
            let heard = ServerDate { date: reply.date, sent, received: reading.mono };
            issuer.handle_written(reply.value.into(), heard, reading, save)
        });
        Ok(())
    }

    async fn rest(&mut self, until: Mono) -> Result<(), ApiError> {
        let watched = self.ids.with(|issuer, _, _| issuer.watched());
        self.watch.select(lease_selector(&self.pool, &self.pod_uid, watched));
        tokio::select! {
            () = tokio::time::sleep(clock::span(until - clock::mono())) => {}
            () = self.ids.clock_stepped.notified() => {}
            change = self.watch.next_change() => {
                let (worker, version) = change?;
                self.ids.with(|issuer, _, _| issuer.handle_change(worker, version));
            }
        }
        Ok(())
    }
}

type Events = BoxStream<'static, kube::Result<WatchEvent<WorkerIdLease>>>;

struct Watch {
    api: Api<WorkerIdLease>,
    fields: String,
    /// The version to resume from. With none, there is no watch until the next read.
    from: Option<String>,
    /// And when it was opened.
    events: Option<(Events, Mono)>,
}

impl Watch {
    fn restart_from(&mut self, version: Option<String>) {
        self.from = version;
        self.events = None;
    }

    /// The keeper widens its watch only after a read, which has shown it all that the narrow one left out.
    fn select(&mut self, fields: String) {
        if self.fields != fields {
            self.fields = fields;
            self.events = None;
        }
    }

    /// The next lease to change, and its version if it still names this pod. Dropping the future loses nothing.
    async fn next_change(&mut self) -> Result<(WorkerId, Option<Version>), ApiError> {
        loop {
            let Some(from) = self.from.clone() else { return std::future::pending().await };
            let (events, opened) = self.events.get_or_insert_with(|| {
                let (api, params) = (self.api.clone(), WatchParams::default().fields(&self.fields));
                let events = futures::stream::once(async move { api.watch(&params, &from).await }).try_flatten();
                (events.take_until(tokio::time::sleep(LONGEST_WATCH)).boxed(), clock::mono())
            });
            let (lease, is_named) = match events.try_next().await? {
                Some(WatchEvent::Added(lease) | WatchEvent::Modified(lease)) => (lease, true),
                Some(WatchEvent::Deleted(lease)) => (lease, false),
                Some(WatchEvent::Bookmark(bookmark)) => {
                    self.from = Some(bookmark.metadata.resource_version);
                    continue;
                }
                Some(WatchEvent::Error(status)) => return Err(ApiError::Refused(status)),
                None if clock::mono() - *opened < SHORTEST_WATCH_MS => return Err(ApiError::WatchEnded),
                None => {
                    self.events = None;
                    continue;
                }
            };
            self.from.clone_from(&lease.metadata.resource_version);
            let version = is_named.then(|| version_of(&lease));
            return Ok((Lease::from(lease).worker, version));
        }
    }
}
