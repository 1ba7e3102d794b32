//! Gives each `IdSequence` its `IdCounter`, and reports the count in the sequence's status.
//!
//! `snowlease_core::sequence` decides; this module watches and writes, for one counter's name at a time. Sidecars
//! need the operator only to set up a new sequence or key, and to pass on an edit.

mod index;
mod key;
mod patterns;
mod quota;
mod report;
mod work;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::{Stream, StreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use snowlease_core::lease::model::Failure;
use snowlease_crds::api::ApiError;
use snowlease_crds::{IdCounter, IdSequence};
use tokio::sync::watch;

use crate::events;
use crate::health::Pulses;
use crate::watch::changes_in;
use index::{Index, Kind};
use key::Key;
use patterns::Namespaces;
use quota::Quota;
pub use report::Metrics;
use writer::Writer;

const CONCURRENT_KEYS: u16 = 16;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// The winner may have written a page of the record, which does not bring this key back.
const PAUSE_AFTER_LOST_RACE: Duration = Duration::from_millis(50);

/// For one namespace.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of sequences.
    pub counters: usize,
    /// Of patterns.
    pub keys: usize,
}

pub async fn run(
    client: Client,
    metrics: Metrics,
    limit: Limits,
    pulses: Pulses,
    mut leading: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    loop {
        leading.wait_for(|leading| *leading).await?;
        tokio::select! {
            ended = lead(&client, &metrics, limit, &pulses) => return ended,
            lost = leading.wait_for(|leading| !leading) => drop(lost?),
        }
        metrics.clear();
    }
}

async fn lead(client: &Client, metrics: &Metrics, limit: Limits, pulses: &Pulses) -> anyhow::Result<()> {
    let quota = Arc::new(Quota::new(limit.counters));
    let namespaces = Arc::new(Namespaces::new(limit.keys));
    let (events, publish) = events::channel(client.clone(), "Count");
    let writer = Arc::new(Writer::new(client.clone(), quota.clone(), namespaces.clone(), events));

    let mut index = Index::new(quota, namespaces, metrics.clone());
    let keys = index.keys();
    // The controller polls the watches in its own loop, so their pulses are its pulse too.
    let sequences = watch::<IdSequence>(client, Kind::Sequence, pulses);
    let changed = stream::select(sequences, watch::<IdCounter>(client, Kind::Counter, pulses))
        .flat_map(move |(kind, event)| stream::iter(index.apply(kind, event)))
        .map(Ok);
    let controller = Controller::for_stream(changed, keys)
        .with_config(Config::default().concurrency(CONCURRENT_KEYS))
        .run(reconcile, on_error, writer);
    tokio::select! {
        // `on_error` has seen each failure, and a key that is gone needs nothing more.
        () = controller.for_each(|_| std::future::ready(())) => bail!("the watches ended"),
        () = publish => bail!("the event publisher ended"),
    }
}

/// Untyped, so that an object which this program cannot decode neither breaks the list nor passes for deleted.
fn watch<K: Resource<DynamicType = ()>>(
    client: &Client,
    kind: Kind,
    pulses: &Pulses,
) -> impl Stream<Item = (Kind, watcher::Event<DynamicObject>)> + Send + use<K> {
    let api = Api::all_with(client.clone(), &ApiResource::erase::<K>(&()));
    changes_in(api, watcher::Config::default(), pulses).map(move |event| (kind, event))
}

async fn reconcile(key: Arc<Key>, writer: Arc<Writer>) -> Result<Action, ApiError> {
    // Each write to a busy counter brings us here, and must not become another attempt at a write that fails.
    if let Some(rest) = key.last_failure.rest_of(PAUSE_AFTER_FAILURE) {
        return Ok(Action::requeue(rest));
    }
    let next_look = writer.settle(&key).await?;
    key.last_failure.forget();
    Ok(next_look.map_or_else(Action::await_change, Action::requeue))
}

fn on_error(key: Arc<Key>, error: &ApiError, _: Arc<Writer>) -> Action {
    if error.is_lost_race() {
        return Action::requeue(PAUSE_AFTER_LOST_RACE);
    }
    if error.failure() != Failure::Conflict {
        if !key.last_failure.has_happened() {
            tracing::warn!(counter = key.name_any(), %error, "cannot update a sequence or its counter");
        }
        key.last_failure.note();
    }
    Action::requeue(PAUSE_AFTER_FAILURE)
}
