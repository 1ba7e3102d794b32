//! The API server pins a format, and the status and the plugin follow it.

use anyhow::Result;
use serde_json::json;
use snowlease_tests::cluster::on_harness;

use super::{ask, create_ready, edit, wait_for_reason};

#[test]
fn the_first_value_pins_a_format_but_for_an_unscrambled_width() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let scramble = json!({"key": "choose-your-own"});
        let specs = [
            ("plain", json!({})),
            ("padded", json!({"mode": "Strict", "format": "A{seq:9}-EU"})),
            ("dated", json!({"format": "{yyyy}-{seq}"})),
            ("hidden", json!({"mode": "Strict", "format": "H{seq:7}", "scramble": scramble})),
            ("serial", json!({"serial": {}, "scramble": scramble})),
        ];
        for (name, spec) in &specs {
            create_ready(t, name, spec.clone()).await?;
        }
        let pod = t.start_pod(t.pod("web")).await?;
        for (name, _) in specs {
            ask(&pod, name, 1).await?.ok()?;
            t.wait_for("IdSequence", name, |sequence| sequence["status"]["pinned"] == true).await?;
        }

        for (name, change, field) in [
            ("plain", json!({"format": "1{seq:3}"}), "format"),
            ("padded", json!({"format": null}), "format"),
            ("padded", json!({"format": "A{seq:8}-EU"}), "format"),
            ("padded", json!({"format": "A{seq}-EU"}), "format"),
            ("padded", json!({"format": "B{seq:10}-EU"}), "format"),
            ("padded", json!({"scramble": scramble}), "scramble.key"),
            ("dated", json!({"format": "{yyyy}-{seq:14}"}), "format"),
            ("dated", json!({"zone": "Asia/Tokyo"}), "zone"),
            ("hidden", json!({"format": "H{seq:8}"}), "format"),
            ("hidden", json!({"scramble": {"key": "another"}}), "scramble.key"),
            ("hidden", json!({"scramble": null}), "scramble.key"),
            ("serial", json!({"serial": {"digits": 7}}), "serial.digits"),
        ] {
            t.rejects_patch("IdSequence", name, json!({"spec": change}), &format!("spec.{field} cannot change"))
                .await?;
        }
        edit(t, "padded", json!({"format": "A{seq:10}-EU"})).await?;
        wait_for_reason(t, "padded", "Counting").await?;
        assert_eq!(ask(&pod, "padded", 1).await?.ok()?, "A0000000002-EU\n");

        t.wait_for("IdSequence", "hidden", |sequence| sequence["status"]["next"] == "H8678773").await?;
        let counted = t.plugin_json(0, &format!("count hidden H2198381 H2190213 -n {}", t.name)).await?;
        assert_eq!(counted["floor"], "4");
        Ok(())
    })
}
