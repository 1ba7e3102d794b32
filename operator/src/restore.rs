//! Keeps the heartbeat by which a restore of etcd is noticed, and fences after one. Every replica does this, since the
//! one that outlives a restore need not be the leader. `snowlease_core::lease::restore` makes the decisions.

use std::time::Duration;

use anyhow::Context;
use kube::Client;
use kube::api::ListParams;
use kube::runtime::events::EventType;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use snowlease_core::lease::fence::Bounds;
use snowlease_core::lease::restore::{Lookout, Restore};
use snowlease_core::time::UnixMs;
use snowlease_crds::WorkerIdPool;
use snowlease_crds::api::{Dated, DatedApi};
use snowlease_crds::fence::{Aim, Fenced, Order, bounds_of, fence};
use snowlease_crds::heartbeat::{HeartbeatApi, HeartbeatError};
use snowlease_crds::server_time::server_time;

use crate::events::{self, Events};
use crate::health::Pulses;

const BEAT_EVERY: Duration = Duration::from_secs(3);
/// A restore comes with an outage, and IDs can repeat from its end until the fence.
const RETRY_AFTER: Duration = Duration::from_millis(500);

struct Guard {
    client: Client,
    heartbeat: HeartbeatApi,
    lookout: Lookout,
    events: Events,
    is_open: Gauge,
    /// The floor of the last fence that this replica announced.
    announced: Option<UnixMs>,
}

pub fn run(
    client: Client,
    identity: &str,
    pulses: Pulses,
    registry: &mut Registry,
) -> impl Future<Output = anyhow::Result<()>> + use<> {
    let is_open = Gauge::default();
    let help = "Whether a restore of etcd was noticed, and is not yet acknowledged";
    registry.register("snowlease_operator_restore_noticed", help, is_open.clone());
    let (events, publish) = events::channel(client.clone(), "Fence");
    let heartbeat = HeartbeatApi::new(client.clone(), client.default_namespace());
    let guard = Guard { client, heartbeat, lookout: Lookout::new(identity.into()), events, is_open, announced: None };
    async move {
        tokio::join!(guard.run(pulses), publish);
        Ok(())
    }
}

impl Guard {
    async fn run(mut self, pulses: Pulses) {
        let start_pulse = || pulses.start("the heartbeat");
        let (mut pulse, mut is_failing) = (start_pulse(), false);
        loop {
            let pause = match self.beat().await {
                Ok(owed) => {
                    is_failing = false;
                    pulse.beat();
                    if let Some(restore) = owed {
                        // A large fence must not pass for a hang, and be cut short by a restart.
                        drop(pulse);
                        self.fence(restore).await;
                        pulse = start_pulse();
                    }
                    BEAT_EVERY
                }
                Err(error) => {
                    pulse.miss();
                    let is_lost_race = error.downcast_ref().is_some_and(HeartbeatError::is_lost_race);
                    if !is_lost_race && !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(error = format!("{error:#}"), "cannot look out for a restore of etcd");
                    }
                    RETRY_AFTER
                }
            };
            // Replicas that keep in step would keep losing the swap to each other.
            tokio::time::sleep(pause.mul_f32(0.9 + fastrand::f32() / 5.0)).await;
        }
    }

    /// Returns a restore whose fence is still owed.
    async fn beat(&mut self) -> anyhow::Result<Option<Restore>> {
        let pools = DatedApi::<WorkerIdPool>::all(self.client.clone()).list_all(ListParams::default()).await;
        let Dated { value: pools, date } = pools.context("the pools cannot be read")?;
        // A pool with an impossible maxWindow has never granted a window.
        let bounds = pools.iter().filter_map(|pool| bounds_of(pool, date).ok()).fold(Bounds::default(), Bounds::with);

        let (version, mut read) = match self.heartbeat.read().await? {
            Some(found) => found,
            None => self.heartbeat.create().await?,
        };
        if self.lookout.has_gone_back(&read) {
            // The alert must not wait for calls that may fail.
            self.is_open.set(1);
            read.now = server_time(&self.client).await.context("the API server's clock cannot be read")?;
        }
        let written = self.heartbeat.swap(version, &self.lookout.next_beat(&read, bounds)).await?;
        let open = written.heartbeat.open_restore();
        self.lookout.handle_written(written, bounds);
        self.is_open.set(open.is_some().into());

        let owed = open.filter(|restore| !restore.is_fenced());
        if let Some(restore) = owed {
            self.announce(restore, &pools);
        }
        Ok(owed)
    }

    fn announce(&mut self, Restore { last_contact, floor, .. }: Restore, pools: &[WorkerIdPool]) {
        if self.announced.replace(floor) == Some(floor) {
            return;
        }
        let note = format!(
            "etcd was restored after {}, so every pool is fenced at {} and sequences need floors; `kubectl snowlease \
             doctor` says what is left to do",
            last_contact.in_words(),
            floor.in_words()
        );
        tracing::error!("{note}");
        for pool in pools {
            self.events.on_pool(pool, EventType::Warning, "RestoreNoticed", note.clone());
        }
    }

    /// What fails stays owed in the heartbeat, and is tried again after the next beat of any replica.
    async fn fence(&self, restore: Restore) {
        let order = Order {
            pools: &[],
            aim: Aim::At(restore.floor),
            stops_sequences: restore.owes_stops,
            operator_namespace: Some(self.client.default_namespace()),
            dry_run: false,
        };
        let fenced = async {
            let Fenced { untold, unrecorded, .. } = fence(&self.client, order).await?;
            unrecorded.map_or(Ok(()), Err)?;
            anyhow::Ok(untold.map_or(Ok(()), Err)?)
        };
        match fenced.await {
            Ok(()) => tracing::info!(floor = %restore.floor, "the fence is complete"),
            Err(error) => tracing::error!(error = format!("{error:#}"), "the fence is not complete; trying again"),
        }
    }
}
