//! Callers that draw IDs, and values of each kind of sequence in each store, without pause.

use std::io::Write;
use std::ops::Range;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};
use snowlease_tests::cluster::{Pod, Test, merged};
use snowlease_tests::draws::Drawer;
use snowlease_tests::eventually;
use snowlease_tests::stores::{Kind, Store};

/// Small, so that every pod keeps going back to the store.
const STEP: usize = 10;

pub async fn create_sequence(t: &Test, name: &str, spec: Value) -> Result<()> {
    t.create(json!({"kind": "IdSequence", "metadata": {"name": name}, "spec": spec})).await?;
    t.wait_for_condition("IdSequence", name, "Ready", "True").await.map(drop)
}

struct Sequence {
    key: String,
    is_in_cluster: bool,
    /// The most values that a pod can give out without its store.
    most_held: usize,
    drawer: Drawer,
}

pub struct Load {
    ids: Drawer,
    sequences: Vec<Sequence>,
}

impl Load {
    /// Creates the sequences, with their Secrets and rows. Nothing is drawn until pods are added.
    pub async fn prepare(t: &Test, stores: &[Store]) -> Result<Self> {
        for store in stores {
            t.create(json!({"kind": "Secret", "metadata": {"name": store.name()}, "stringData": store.secret()}))
                .await?;
        }
        let kinds = [
            ("segments", json!({})),
            ("strict", json!({"mode": "Strict"})),
            ("serial", json!({"serial": {"digits": 9}})),
        ];
        let mut sequences = Vec::new();
        for store in stores.iter().map(Some).chain([None]) {
            for (kind, spec) in &kinds {
                let key = format!("{}-{kind}", store.map_or("cluster".into(), Store::name));
                if let Some(database) = store.filter(|store| store.kind != Kind::Redis) {
                    database.run(&format!("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('{key}', {STEP});")).await?;
                }
                let common = json!({"step": STEP, "maxStep": STEP, "store": store.map(Store::spec)});
                create_sequence(t, &key, merged(spec.clone(), common)).await?;
                let most_held = if spec["mode"] == "Strict" { 0 } else { 2 * STEP };
                let drawer = Drawer::of_route(&format!("/v1/sequences/{key}/next"));
                sequences.push(Sequence { key, is_in_cluster: store.is_none(), most_held, drawer });
            }
        }
        Ok(Self { ids: Drawer::default(), sequences })
    }

    pub fn add<'a>(&mut self, pods: impl IntoIterator<Item = &'a Pod>) -> Result<()> {
        for pod in pods {
            self.ids.add_pods([pod])?;
            self.sequences.iter_mut().try_for_each(|sequence| sequence.drawer.add_pods([pod]))?;
        }
        Ok(())
    }

    /// Waits until every caller has had another answer.
    pub async fn progress(&self) -> Result<()> {
        let drawers = self.sequences.iter().map(|sequence| &sequence.drawer).chain([&self.ids]);
        try_join_all(drawers.map(Drawer::progress)).await.map(drop)
    }

    /// Waits until each pod has given out more of each sequence than it can have held, and so has been to every store.
    pub async fn reach_every_store(&self, pods: &[Pod]) -> Result<()> {
        let mut waits = Vec::new();
        for Sequence { key, most_held, drawer, .. } in &self.sequences {
            for pod in pods {
                // The first answer may be to a call that was already under way.
                let wanted = drawer.count(&pod.name) + most_held + 2;
                waits.push(async move {
                    let what = format!("{} to draw more of {key}", pod.name);
                    eventually(&what, async || drawer.check_has_drawn(&pod.name, wanted)).await
                });
            }
        }
        try_join_all(waits).await?;
        self.ids.progress().await
    }

    /// Nothing came twice or out of order, and no call failed but for a store that was down.
    pub async fn stop_and_check(self, outage_ms: &Range<i64>) -> Result<()> {
        let ids = self.ids.stop().await;
        ids.check().and(ids.check_no_failure(&[])).context("IDs")?;
        for Sequence { key, is_in_cluster, drawer, .. } in self.sequences {
            let mut draws = drawer.stop().await;
            let values: usize = draws.ids.values().map(Vec::len).sum();
            writeln!(std::io::stderr(), "{key}: {values} values; {} calls failed", draws.failures.len())?;
            draws.failures.retain(|failure| is_in_cluster || !outage_ms.contains(&failure.at_ms));
            draws.check().and(draws.check_no_failure(&[])).context(key)?;
        }
        Ok(())
    }
}
