//! A count is never lost, and no edit makes it repeat.

use anyhow::Result;
use serde_json::{Value, json};
use snowlease_tests::clock::{FakeClock, now_ms};
use snowlease_tests::cluster::{anywhere, merged, on_harness};

use super::{ask, check_refused, create_ready, edit, next, next_after, sequence, wait_for_reason};

/// What a backup tool creates: the same object with a new UID and no status.
fn restored(object: &Value) -> Value {
    let metadata = json!({"name": object["metadata"]["name"], "annotations": object["metadata"]["annotations"]});
    json!({"kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

#[test]
fn a_count_outlives_its_sequence_and_its_namespace() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({})).await?;
        let shop = t.in_namespace(&format!("{}-shop", t.name));
        for first in [1, 1001] {
            t.create_namespace(&shop.name).await?;
            shop.create(json!({"kind": "IdSequence", "metadata": {"name": "orders"}})).await?;
            wait_for_reason(&shop, "orders", "Counting").await?;
            let pod = shop.start_pod(t.pod("web")).await?;
            assert_eq!(shop.curl(&pod, "/v1/sequences/orders/next").await?.trim_end(), first.to_string());

            shop.delete("IdSequence", "orders").await?;
            create_ready(&shop, "orders", json!({})).await?;
            let next = (first + 1000).to_string();
            shop.wait_for("IdSequence", "orders", |sequence| sequence["status"]["next"] == next).await?;
            let table = shop.kubectl(&["get", "idsequences"]).await?;
            let words: Vec<_> = table.split_whitespace().collect();
            assert_eq!(words[..7], ["NAME", "KEY", "STORE", "NEXT", "READY", "REASON", "AGE"]);
            assert_eq!(words[7..13], ["orders", "orders", "Cluster", &next, "True", "Counting"]);

            if first == 1 {
                shop.delete_pod(&pod).await?;
                t.delete("Namespace", &shop.name).await?;
                t.wait_until_gone("Namespace", &shop.name).await?;
            }
        }
        Ok(())
    })
}

#[test]
fn a_count_that_was_deleted_or_restored_refuses_until_it_is_given_a_new_floor() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        create_ready(t, "orders", json!({"mode": "Strict"})).await?;
        let (pod, counter_name) = (t.start_pod(t.pod("web")).await?, format!("{}.orders", t.name));
        assert_eq!(next(&pod, "orders").await?, 1);

        let losses = ["counter deleted", "sequence restored", "counter restored", "both restored"];
        for (loss, floor) in losses.into_iter().zip((1000..).step_by(1000)) {
            let backup = (t.get("IdSequence", "orders").await?, t.get("IdCounter", &counter_name).await?);
            if loss != "counter deleted" {
                t.delete("IdSequence", "orders").await?;
                t.wait_for("IdCounter", &counter_name, |counter| counter["spec"]["sequence"].is_null()).await?;
                check_refused(&pod, "orders", "unknown-sequence", "orders").await?;
            }
            t.delete("IdCounter", &counter_name).await?;
            if ["counter restored", "both restored"].contains(&loss) {
                t.create(restored(&backup.1)).await?;
            }
            match loss {
                "counter deleted" => {}
                "counter restored" => drop(t.create(sequence("orders", backup.0["spec"].clone())).await?),
                _ => drop(t.create(restored(&backup.0)).await?),
            }
            wait_for_reason(t, "orders", "CountLost").await?;
            snowlease_tests::eventually(loss, async || {
                let reply = ask(&pod, "orders", 1).await?;
                assert_ne!(reply.status, 200, "{loss}: {reply:?}");
                check_refused(&pod, "orders", "sequence-stopped", "spec.floor").await
            })
            .await?;
            edit(t, "orders", json!({"floor": floor})).await?;
            assert_eq!(next_after("sequence-stopped", &pod, "orders").await?, floor);
        }
        Ok(())
    })
}

#[test]
fn no_edit_makes_a_sequence_repeat() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let spec = json!({"key": "order:id", "mode": "Strict", "start": 100, "offset": 1, "stride": 3});
        create_ready(t, "orders", spec.clone()).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        assert_eq!(next(&pod, "order:id").await?, 100);
        let counter = t.wait_for("IdSequence", "orders", |sequence| sequence["status"]["pinned"] == true).await?;

        for (change, field) in [
            (json!({"key": "other"}), "key"),
            (json!({"key": null}), "key"),
            (json!({"offset": 2}), "offset"),
            (json!({"stride": null}), "stride"),
            (json!({"serial": {}}), "serial"),
            (json!({"store": {"type": "Redis", "secret": "cache"}}), "store.type"),
        ] {
            let reason = format!("spec.{field} cannot change");
            t.rejects_patch("IdSequence", "orders", json!({"spec": change}), &reason).await?;
        }
        let count = format!("{}/status", snowlease_tests::cluster::text(&counter["status"]["counter"]));
        t.rejects_patch("IdCounter", &count, json!({"status": {"next": 5}}), "can only rise").await?;
        t.rejects_patch("IdCounter", &count, json!({"status": null}), "can only rise").await?;

        edit(t, "orders", json!({"start": 1, "floor": 2})).await?;
        wait_for_reason(t, "orders", "Counting").await?;
        assert_eq!(next(&pod, "order:id").await?, 103);

        t.create(sequence("again", json!({"key": "order:id"}))).await?;
        wait_for_reason(t, "again", "DuplicateKey").await?;
        assert_eq!(next(&pod, "order:id").await?, 106);

        t.delete("IdSequence", "orders").await?;
        wait_for_reason(t, "again", "PinnedFieldChanged").await?;
        check_refused(&pod, "order:id", "invalid-sequence", "another stride").await?;
        t.patch("IdSequence", "again", json!({"spec": spec})).await?;
        assert_eq!(next_after("invalid-sequence", &pod, "order:id").await?, 109);
        Ok(())
    })
}

#[test]
fn a_bad_pattern_or_zone_is_named_to_callers_and_can_be_put_right() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        for (name, serial, cause) in
            [("orders", json!({"pattern": "MMdd"}), "no year"), ("bills", json!({"zone": "Mars/Base"}), "Mars/Base")]
        {
            t.create(sequence(name, json!({"serial": serial}))).await?;
            assert!(wait_for_reason(t, name, "Invalid").await?["status"].to_string().contains(cause));
            check_refused(&pod, name, "invalid-sequence", cause).await?;
        }
        edit(t, "orders", json!({"serial": {"pattern": "yyyyMMdd"}})).await?;
        assert_eq!(next_after("invalid-sequence", &pod, "orders").await? % 1_000_000, 1);
        Ok(())
    })
}

#[test]
fn a_pod_with_a_wrong_clock_cannot_open_a_later_period() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        create_ready(t, "orders", json!({"serial": {}})).await?;
        let clock = FakeClock::new()?;
        let pod = t.start_pod(t.on_clock(t.pod("web"), &clock).await?).await?;
        let today = || anyhow::Ok(jiff::Timestamp::from_millisecond(now_ms())?.strftime("%Y%m%d").to_string());
        for days in [2, 4] {
            clock.set_offset_ms(days * 86_400_000)?;
            let (before, serial, after) = (today()?, next(&pod, "orders").await?.to_string(), today()?);
            assert!(serial.starts_with(&before) || serial.starts_with(&after), "{serial}");
        }
        Ok(())
    })
}

#[test]
fn server_side_apply_can_remove_the_floor_when_it_is_the_only_field() -> Result<()> {
    anywhere(async |t| {
        let manifest = tempfile::NamedTempFile::new()?;
        for spec in [json!({"floor": 500}), json!({})] {
            let object = merged(sequence("orders", spec), json!({"apiVersion": "snowlease.dev/v1alpha1"}));
            std::fs::write(&manifest, object.to_string())?;
            t.kubectl(&["apply", "--server-side", "--filename", &manifest.path().to_string_lossy()]).await?;
            assert_eq!(wait_for_reason(t, "orders", "Counting").await?["status"]["next"], "500");
        }
        Ok(())
    })
}
