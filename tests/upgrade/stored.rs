//! What the release left in the cluster must still be there, and mean the same, after the upgrade.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;
use snowlease_tests::cluster::{Test, mark_of, text};

/// The objects as they were at one moment.
pub struct Stored {
    pool: Value,
    leases: Vec<Value>,
    counters: Vec<Value>,
    sequences: Vec<Value>,
}

impl Stored {
    pub async fn read(t: &Test) -> Result<Self> {
        Ok(Self {
            pool: t.get("WorkerIdPool", &t.name).await?,
            leases: t.leases().await?,
            counters: t.list("IdCounter", "").await?,
            sequences: t.list("IdSequence", "").await?,
        })
    }

    pub async fn check_is_kept(&self, t: &Test) -> Result<()> {
        check_same(&self.pool, &t.get("WorkerIdPool", &t.name).await?, &["/metadata/uid", "/spec"])?;
        for old in &self.leases {
            let mark = mark_of(old)?;
            let is_renewed = |lease: &Value| mark_of(lease).is_ok_and(|new_mark| new_mark > mark);
            let new = t.wait_for("WorkerIdLease", name_of(old), is_renewed).await?;
            check_same(old, &new, &["/metadata/uid", "/spec/holder", "/status/token", "/status/startMs"])?;
        }
        for old in &self.counters {
            let new = t.get("IdCounter", name_of(old)).await?;
            check_same(old, &new, &["/metadata/uid", "/status/uid"])?;
            let [was, is] = [old, &new].map(|counter| counter["status"]["next"].as_i64());
            ensure!(was.is_some() && is >= was, "a count fell: {old} became {new}");
        }
        for old in &self.sequences {
            t.wait_for_condition("IdSequence", name_of(old), "Ready", "True").await?;
            check_same(old, &t.get("IdSequence", name_of(old)).await?, &["/spec", "/status/counterUid"])?;
        }
        Ok(())
    }
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn check_same(old: &Value, new: &Value, pointers: &[&str]) -> Result<()> {
    for pointer in pointers {
        ensure!(old.pointer(pointer).is_some(), "there is no {pointer} in {old}");
        ensure!(old.pointer(pointer) == new.pointer(pointer), "{pointer} changed: {old} became {new}");
    }
    Ok(())
}

/// Helm itself never upgrades a definition, and the API server drops without a word any field that its own lacks.
pub async fn check_definitions_are_this_checkouts(t: &Test) -> Result<()> {
    let fields = |definition: &Value| fields_of("", &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    for definition in snowlease_crds::definitions() {
        let ours = serde_json::to_value(definition)?;
        let installed = t.get("CustomResourceDefinition", name_of(&ours)).await?;
        let differing = &fields(&ours) ^ &fields(&installed);
        ensure!(differing.is_empty(), "the installed {} differs in {differing:?}", name_of(&ours));
    }
    Ok(())
}

fn fields_of(path: &str, schema: &Value) -> BTreeSet<String> {
    let mut fields = BTreeSet::from([path.to_owned()]);
    for (name, field) in schema.get("items").unwrap_or(schema)["properties"].as_object().into_iter().flatten() {
        fields.extend(fields_of(&format!("{path}.{name}"), field));
    }
    fields
}
