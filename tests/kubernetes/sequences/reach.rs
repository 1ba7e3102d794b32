//! A pod reaches only the sequences of its own namespace, and only to count.

use anyhow::Result;
use serde_json::{Value, json};
use snowlease_tests::cluster::{Test, anywhere, on_harness};

use super::{check_refused, counter_calls, create_ready, edit, next, wait_for_reason};

/// Patches a counter's status as a pod of this namespace, and returns the reply's code and any complaint.
async fn patch_as_pod(t: &Test, counter: &str, patch: &Value) -> Result<(u16, String)> {
    let content = if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
    let request = http::Request::patch(format!("{}/{counter}/status", t.path("IdCounter")?))
        .header("content-type", content)
        .header("impersonate-user", format!("system:serviceaccount:{}:default", t.name))
        .body(patch.to_string().into_bytes())?;
    match t.client.request_text(request).await {
        Ok(_) => Ok((200, String::new())),
        Err(kube::Error::Api(status)) => Ok((status.code, status.message)),
        Err(error) => Err(error.into()),
    }
}

#[test]
fn a_pod_reaches_only_the_sequences_of_its_own_namespace() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        // Its name begins with ours, which a careless comparison would accept.
        let other = t.in_namespace(&format!("{}-b", t.name));
        t.create_namespace(&other.name).await?;
        create_ready(t, "orders", json!({})).await?;
        create_ready(t, "bills", json!({})).await?;
        create_ready(&other, "orders", json!({"start": 7000})).await?;

        let pod = other.start_pod(t.pod("web")).await?;
        assert_eq!(counter_calls(&other)?, 0, "a pod that uses no sequence asks about none");
        assert_eq!(next(&pod, "orders").await?, 7000);
        check_refused(&pod, "bills", "unknown-sequence", "bills").await?;

        let account = format!("--as=system:serviceaccount:{}:default", other.name);
        let refusal = async |arguments: &[&str]| {
            let outcome = t.kubectl(&[&[account.as_str()], arguments].concat()).await;
            outcome.err().map(|error| error.to_string()).unwrap_or_default()
        };
        let (ours, theirs) = (format!("{}.orders", t.name), format!("{}.orders", other.name));
        for read in [["get", "idcounter", &ours], ["get", "idsequence", "orders"]] {
            assert!(refusal(&read).await.contains("Forbidden"), "{read:?}");
        }

        // kubectl reads before it patches, which this account may not do.
        for (counter, patch, reason) in [
            (&ours, json!({}), "its own namespace"),
            (&ours, json!({"status": {"next": 99_999}}), "its own namespace"),
            (&theirs, json!({"status": {"uid": "another"}}), "not open, stop or restart"),
            (&theirs, json!({"status": {"floor": 5}}), "not open, stop or restart"),
        ] {
            let (code, message) = patch_as_pod(&other, counter, &patch).await?;
            assert!(code == 403 && message.contains(reason), "{patch}: {code} {message}");
        }
        Ok(())
    })
}

#[test]
fn a_strangers_guess_at_a_count_gets_the_same_answer_whether_it_is_high_or_low() -> Result<()> {
    anywhere(async |t| {
        let (stranger, counter) = (t.in_namespace("default"), format!("{}.orders", t.name));
        create_ready(t, "orders", json!({"floor": 500})).await?;
        assert_eq!(patch_as_pod(t, &counter, &json!({"status": {"used": true}})).await?.0, 200);
        let version = t.get("IdCounter", &counter).await?["metadata"]["resourceVersion"].take();

        let refusal = patch_as_pod(&stranger, &counter, &json!({"status": {"next": 501}})).await?;
        assert!(refusal.0 == 403 && refusal.1.contains("its own namespace"), "{refusal:?}");
        for guess in [
            json!({"status": {"next": 499}}),
            json!({"status": {"used": false}}),
            json!({"status": null}),
            json!({"metadata": {"resourceVersion": version}}),
            json!({"metadata": {"resourceVersion": "1"}}),
            // The schema's complaint would quote the value.
            json!([{"op": "copy", "from": "/status/next", "path": "/status/used"}]),
        ] {
            assert_eq!(patch_as_pod(&stranger, &counter, &guess).await?, refusal, "{guess}");
        }
        let own = patch_as_pod(t, &counter, &json!({"status": {"next": 499}})).await?;
        assert!(own.0 == 422 && own.1.contains("a count can only rise"), "{own:?}");
        Ok(())
    })
}

#[test]
fn a_pod_may_lower_seen_only_where_the_count_is_in_the_cluster() -> Result<()> {
    anywhere(async |t| {
        let counter = format!("{}.orders", t.name);
        // What the sidecars of the first release write. On the cluster store, they always give 0 for `seen`.
        let swap = async |next: u64, seen: Value| {
            patch_as_pod(t, &counter, &json!({"status": {"next": next, "seen": seen, "used": true}})).await
        };
        create_ready(t, "orders", json!({"store": {"type": "MySQL", "secret": "db"}})).await?;
        assert_eq!([swap(1000, json!(500)).await?.0, swap(2000, json!(500)).await?.0], [200, 200]);
        for lower in [json!(499), json!(0), Value::Null] {
            let (code, message) = swap(3000, lower).await?;
            assert!(code == 403 && message.contains("may not lower seen"), "{code} {message}");
        }

        edit(t, "orders", json!({"store": null, "floor": 5000})).await?;
        wait_for_reason(t, "orders", "Counting").await?;
        assert_eq!([swap(6000, json!(0)).await?.0, swap(7000, json!(0)).await?.0], [200, 200]);
        Ok(())
    })
}
