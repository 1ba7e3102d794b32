//! The ConfigMap that holds the record, and the writes that a handover rests on.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use snowlease_core::lease::model::{Failure, Version};
use snowlease_core::lease::record::Record;
use snowlease_core::time::UnixMs;
use snowlease_crds::WorkerIdLease;
use snowlease_crds::api::{DatedApi, version_of};
use snowlease_crds::record::{RECORD, RecordApi};
use snowlease_tests::cluster::{RELEASE, alone, anywhere, text};
use snowlease_tests::eventually;

use super::Pools;

#[test]
fn the_record_is_not_written_and_a_lease_is_not_deleted_with_a_stale_version() -> Result<()> {
    anywhere(async |t| {
        let records = RecordApi::new(t.client.clone(), &t.name);
        let with_fence = |record: &Record, fence| Record { fence: UnixMs(fence), ..record.clone() };
        let absent = records.read().await?.value;
        let first = records.write(&with_fence(&absent, 1)).await?.value;
        let second = records.write(&with_fence(&first, 2)).await?.value;
        for stale in [absent, first] {
            let refusal = records.write(&with_fence(&stale, 3)).await.err().context("a stale write was accepted")?;
            assert_eq!(refusal.failure(), Failure::Conflict, "{refusal}");
        }
        assert_eq!(records.read().await?.value, second);

        let (leases, name) = (DatedApi::<WorkerIdLease>::all(t.client.clone()), t.lease_name(7));
        let spec = json!({"pool": t.name, "workerId": 7});
        t.create(json!({"kind": "WorkerIdLease", "metadata": {"name": name}, "spec": spec})).await?;
        let created = version_of(&leases.get(&name).await?.value);
        let set_finalizers = async |finalizers| {
            anyhow::Ok(version_of(&leases.patch(&name, &json!({"metadata": {"finalizers": finalizers}})).await?.value))
        };
        let failure =
            async |version: Version| leases.delete_unchanged(&name, version).await.err().map(|it| it.failure());
        let held_back = set_finalizers(json!(["example.com/backup"])).await?;
        assert_eq!(failure(created).await, Some(Failure::Conflict));
        assert_eq!(failure(held_back).await, Some(Failure::Unknown), "a lease that lingers could still be used");
        set_finalizers(json!(null)).await.map(drop)
    })
}

#[test]
fn a_damaged_record_stops_new_leases_and_says_so_and_a_deleted_one_is_written_again() -> Result<()> {
    alone(async |t| {
        let (pools, home) = (Pools::of(t), t.in_namespace(RELEASE));
        let holds_the_pool = async || {
            let record = home.get("ConfigMap", RECORD).await?;
            ensure!(text(&record["data"]["record.json"]).contains(&pools.name("gone")));
            Ok(())
        };
        pools.create("gone", 0, 0, json!({})).await?;
        eventually("the pool's entry", holds_the_pool).await?;
        t.delete(super::POOL, &pools.name("gone")).await?;
        pools.create("kept", 1, 1, json!({})).await?;
        pools.wait_for("kept", "Ready").await?;

        home.patch("ConfigMap", RECORD, json!({"data": {"record.json": "{\"format\": 1"}})).await?;
        let why = pools.wait_for("kept", "DamagedRecord").await;
        home.delete("ConfigMap", RECORD).await?;
        assert!(why?.contains("Restore it from a backup"));
        pools.wait_for("kept", "Ready").await?;
        eventually("the deleted pool's entry", holds_the_pool).await
    })
}
