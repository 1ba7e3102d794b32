//! Gives each `IdSequence` its `IdCounter`, and reports the count in the sequence's status.
//!
//! `snowlease_crds::counter_plan` decides; this module watches and writes. Sidecars need the operator only to set up a
//! new sequence and to pass on an edit.

mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use anyhow::bail;
use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use kube::{Client, Resource, ResourceExt};
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use snowlease_crds::{IdCounter, IdSequence};
use tokio::sync::{Notify, watch};

use crate::clock;
use crate::watch::changes;
use writer::{Outcome, Writer};

const PAUSE_BETWEEN_PASSES: Duration = Duration::from_millis(200);
/// A busy count changes many times a second. Its copy in the status is for people, and follows at this pace.
const DISPLAY_INTERVAL: Duration = Duration::from_secs(2);
/// A dated serial's status changes at the end of a period, with no event.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);

pub struct Metrics {
    unready: Family<[(&'static str, String); 3], Gauge>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let unready = Family::default();
        registry.register("snowlease_sequence_unready", "1 for each sequence that is not ready", unready.clone());
        Self { unready }
    }

    fn report(&self, sequences: &[IdSequence]) {
        self.unready.clear();
        for sequence in sequences {
            let conditions = sequence.status.iter().flat_map(|status| &status.conditions);
            for condition in conditions.take(1).filter(|ready| ready.status == "False") {
                let labels = [
                    ("sequence_namespace", sequence.namespace().unwrap_or_default()),
                    ("sequence", sequence.name_any()),
                    ("reason", condition.reason.clone()),
                ];
                self.unready.get_or_create(&labels).set(1);
            }
        }
    }
}

pub async fn run(client: Client, metrics: Metrics, mut leading: watch::Receiver<bool>) -> anyhow::Result<()> {
    loop {
        leading.wait_for(|leading| *leading).await?;
        tokio::select! {
            ended = lead(&client, &metrics) => return ended,
            lost = leading.wait_for(|leading| !leading) => drop(lost?),
        }
        metrics.unready.clear();
    }
}

async fn lead(client: &Client, metrics: &Metrics) -> anyhow::Result<()> {
    let changed = Notify::new();
    let (sequences, watch_sequences) = mirror::<IdSequence>(client, &changed);
    let (counters, watch_counters) = mirror::<IdCounter>(client, &changed);
    let writer = Writer::new(client.clone());

    let passes = async {
        sequences.wait_until_ready().await?;
        counters.wait_until_ready().await?;
        let mut displayed = clock::monotonic();
        let mut failing = BTreeSet::new();
        loop {
            let display = clock::monotonic() - displayed >= DISPLAY_INTERVAL;
            if display {
                displayed = clock::monotonic();
            }
            let sequences = readable(&sequences);
            metrics.report(&sequences);
            let mut pause = IDLE_INTERVAL;
            for (name, (sequences, counter)) in by_counter(sequences, readable(&counters)) {
                match writer.settle(&name, sequences, counter, display).await {
                    Ok(Outcome::Settled) => {
                        failing.remove(&name);
                        continue;
                    }
                    Ok(Outcome::Unfinished) => {}
                    Err(error) if error.is_lost_race() || !failing.insert(name.clone()) => {}
                    Err(error) => tracing::warn!(counter = name, %error, "cannot update a sequence or its counter"),
                }
                pause = DISPLAY_INTERVAL;
            }
            tokio::time::sleep(PAUSE_BETWEEN_PASSES).await;
            tokio::select! {
                () = changed.notified() => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    };
    tokio::select! {
        ended = passes => ended,
        () = watch_sequences => bail!("the watch on sequences ended"),
        () = watch_counters => bail!("the watch on counters ended"),
    }
}

/// A cache of every `K`, and the future that keeps it current.
fn mirror<K>(client: &Client, changed: &Notify) -> (Store<DeserializeGuard<K>>, impl Future<Output = ()>)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, mut writer) = reflector::store();
    let watch = changes(client, watcher::Config::default()).for_each(move |event| {
        writer.apply_watcher_event(&event);
        changed.notify_one();
        std::future::ready(())
    });
    (store, watch)
}

fn readable<K: Resource<DynamicType = ()> + Clone>(store: &Store<DeserializeGuard<K>>) -> Vec<K> {
    store.state().iter().filter_map(|object| object.0.as_ref().ok().cloned()).collect()
}

/// Each counter's name with the sequences that lead to it, oldest first.
fn by_counter(
    mut sequences: Vec<IdSequence>,
    counters: Vec<IdCounter>,
) -> BTreeMap<String, (Vec<IdSequence>, Option<IdCounter>)> {
    let mut groups: BTreeMap<_, _> =
        counters.into_iter().map(|counter| (counter.name_any(), (Vec::new(), Some(counter)))).collect();
    sequences.sort_by_key(|sequence| (sequence.creation_timestamp(), sequence.name_any()));
    for sequence in sequences {
        let name = IdCounter::name_for(&sequence.namespace().unwrap_or_default(), &sequence.key());
        groups.entry(name).or_default().0.push(sequence);
    }
    for (sequences, counter) in groups.values_mut() {
        // Ages have whole seconds, so the sequence that already has the counter keeps it.
        let owner = counter.as_ref().and_then(|counter| counter.spec.settings.sequence.as_ref());
        sequences.sort_by_key(|sequence| sequence.metadata.name.as_ref() != owner);
    }
    groups
}
