//! Several pods that seed one count on the Redis socket.

use anyhow::Result;
use serde_json::json;
use snowlease_tests::cluster::{Pod, merged, on_harness};

use super::{create_ready, next};

#[test]
fn two_pods_may_send_one_seed_and_neither_may_raise_it_past_what_the_other_holds() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        create_ready(t, "orders", json!({})).await?;
        let port = json!({"metadata": {"annotations": {"snowlease.dev/redis-port": "6380"}}});
        let first = t.start_pod(merged(t.pod("first"), port.clone())).await?;
        let second = t.start_pod(merged(t.pod("second"), port)).await?;
        let send = async |pod: &Pod, command: &str| {
            let replies = t.exec(pod, &format!(r"printf '{command}\r\nQUIT\r\n' | nc 127.0.0.1 6380")).await?;
            anyhow::Ok(replies.lines().next().unwrap_or_default().to_owned())
        };

        for pod in [&first, &second] {
            assert_eq!(send(pod, "EXISTS orders").await?, ":0");
        }
        for (pod, value) in [(&first, 5001), (&second, 6001)] {
            assert_eq!(send(pod, "SET orders 5000").await?, "+OK");
            assert_eq!(next(pod, "orders").await?, value);
        }
        for pod in [&first, &second] {
            let refusal = send(pod, "SET orders 9000").await?;
            assert!(refusal.ends_with("[seed-refused]"), "{refusal}");
        }
        assert_eq!(next(&first, "orders").await?, 5002);
        Ok(())
    })
}
