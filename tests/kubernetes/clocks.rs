//! A real sidecar's wall clock steps, and its layout runs out.

use anyhow::{Result, ensure};
use serde_json::json;
use snowlease_tests::clock::{self, FakeClock};
use snowlease_tests::cluster::{Pod, on_harness, short_windows};
use snowlease_tests::draws::{Draws, time_of};
use snowlease_tests::{NO_ANSWER, eventually, eventually_despite, metrics, scaled};

const HOUR_MS: i64 = 3_600_000;
/// The API server's whole seconds, a wall clock's allowed disagreement with them, and borrowed ticks.
const TRUTHFUL_WITHIN_MS: i64 = 4_000;

/// Draws with no retry, and checks that the timestamps are true whatever the sidecar's clock says.
async fn draw_truthful(pod: &Pod, draws: &mut Draws) -> Result<()> {
    let before = clock::now_ms();
    let ids = pod.socket()?.ids(5000).await?;
    let truthful = before - TRUTHFUL_WITHIN_MS..clock::now_ms() + TRUTHFUL_WITHIN_MS;
    ensure!(ids.iter().all(|id| truthful.contains(&time_of(*id))), "{} is outside {truthful:?}", time_of(ids[0]));
    draws.record(&pod.name, ids);
    Ok(())
}

/// Proves that the false clock reached the sidecar.
async fn await_skew(pod: &Pod, offset_ms: i64) -> Result<()> {
    eventually("the skew to show in the metrics", async || {
        let skew_ms = 1000.0 * metrics::sum(&pod.metrics().await?, "snowlease_clock_skew_seconds", "")?;
        ensure!((skew_ms as i64 - offset_ms).abs() < 2500, "it is {skew_ms} ms, not {offset_ms}");
        Ok(())
    })
    .await
}

#[test]
fn clock_steps_with_restarts_between_cause_no_repeat_and_no_stall() -> Result<()> {
    on_harness(async |t| {
        let (clock, mut draws) = (FakeClock::new()?, Draws::default());
        t.create_pool(short_windows(json!({}))).await?;
        let pod = t.start_pod(t.on_clock(t.pod("web"), &clock).await?).await?;
        draw_truthful(&pod, &mut draws).await?;
        let mut offset_ms = 0;
        for step_ms in [-5, -5_000, -8 * HOUR_MS, 24 * HOUR_MS] {
            offset_ms += step_ms;
            clock.set_offset_ms(offset_ms)?;
            draw_truthful(&pod, &mut draws).await?;
            await_skew(&pod, offset_ms).await?;
            let steps = metrics::sum(&pod.metrics().await?, "snowlease_clock_steps_total", "")?;
            assert!(steps >= 1.0, "the step of {step_ms} ms was not counted");
            pod.restart_sidecar("KILL").await?;
            draw_truthful(&pod, &mut draws).await?;
        }
        clock.set_offset_ms(0)?;
        draw_truthful(&pod, &mut draws).await?;
        draws.check()
    })
}

#[test]
fn a_restart_with_an_earlier_clock_replays_nothing() -> Result<()> {
    on_harness(async |t| {
        let (clock, mut draws) = (FakeClock::new()?, Draws::default());
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.on_clock(t.pod("web"), &clock).await?).await?;
        // The first step is small enough to be believed, so only the checkpoint stands between it and a replay.
        for offset_ms in [-900, -HOUR_MS] {
            draws.record("web", pod.socket()?.ids(100_000).await?);
            pod.signal_sidecar("STOP").await?;
            clock.set_offset_ms(offset_ms)?;
            pod.restart_sidecar("KILL").await?;
            draw_truthful(&pod, &mut draws).await?;
        }
        await_skew(&pod, -HOUR_MS).await?;
        draws.check()
    })
}

#[test]
fn uuids_increase_across_a_restart_in_a_pod_that_has_no_lease() -> Result<()> {
    on_harness(async |t| {
        let clock = FakeClock::new()?;
        t.create_pool(json!({"workerIds": {"max": 0}})).await?;
        t.start_pod(t.pod("holder")).await?;
        let pod = Pod::from(t.create(t.on_clock(t.pod("web"), &clock).await?).await?);
        let socket = pod.socket()?;
        eventually_despite(&[NO_ANSWER], "the sidecar", async || socket.status().await).await?;
        // A sidecar that has never reached the API server has no witness against its clock.
        pod.signal_sidecar("STOP").await?;
        t.cut_off(&Pod::from(t.wait_for("Pod", "web", |pod| pod["status"]["podIP"].is_string()).await?)).await?;
        pod.lose_checkpoint()?;
        pod.restart_sidecar("KILL").await?;

        let before = socket.get("/v1/uuid").await?.ok()?;
        clock.set_offset_ms(-HOUR_MS)?;
        pod.restart_sidecar("KILL").await?;
        let after = socket.get("/v1/uuid").await?.ok()?;
        assert!(before < after, "{after} came after {before}");
        assert_eq!(socket.get("/v1/id").await?.json()?["code"], "no-lease");
        t.heal(&Pod::from(t.get("Pod", "web").await?)).await
    })
}

#[test]
fn a_clock_that_is_wrong_from_the_start_is_not_believed() -> Result<()> {
    on_harness(async |t| {
        let (clock, mut draws) = (FakeClock::new()?, Draws::default());
        clock.set_offset_ms(24 * HOUR_MS)?;
        t.create_pool(json!({})).await?;
        let pod = t.start_pod(t.on_clock(t.pod("web"), &clock).await?).await?;
        await_skew(&pod, 24 * HOUR_MS).await?;
        draw_truthful(&pod, &mut draws).await
    })
}

#[test]
fn a_pool_that_refuses_rollbacks_gives_an_error_and_then_continues_above() -> Result<()> {
    on_harness(async |t| {
        let (clock, mut draws) = (FakeClock::new()?, Draws::default());
        t.create_pool(json!({"onClockRollback": "Refuse"})).await?;
        let pod = t.start_pod(t.on_clock(t.pod("web"), &clock).await?).await?;
        draw_truthful(&pod, &mut draws).await?;
        clock.set_offset_ms(-20)?;
        draw_truthful(&pod, &mut draws).await?;

        clock.set_offset_ms(-HOUR_MS)?;
        let refusal = pod.socket()?.get("/v1/id").await?;
        assert!(refusal.status == 503 && refusal.body.contains("clock"), "{refusal:?}");
        clock.set_offset_ms(0)?;
        draw_truthful(&pod, &mut draws).await?;
        draws.check()
    })
}

#[test]
fn a_layout_that_runs_out_gives_an_error_and_never_wraps() -> Result<()> {
    on_harness(async |t| {
        // Long enough for a pod to start on a busy machine.
        let end_ms = clock::now_ms() + scaled(60_000, 180_000);
        t.create_pool(json!({"layout": {"fields": "t20 w10 s12", "epoch": end_ms - (1 << 20)}})).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        let years_left = metrics::sum(&pod.metrics().await?, "snowlease_layout_years_left", "")?;
        assert!(0.0 < years_left && years_left < 1e-5, "{years_left}");

        let (socket, mut draws) = (pod.socket()?, Draws::default());
        let refusal = eventually("the layout's end", async || match socket.get("/v1/ids?count=100").await? {
            reply if reply.status == 200 => {
                draws.record("web", reply.numbers()?);
                anyhow::bail!("it still serves")
            }
            refusal => Ok(refusal),
        })
        .await?;
        assert!(clock::now_ms() > end_ms - TRUTHFUL_WITHIN_MS && refusal.body.contains("layout"), "{refusal:?}");
        clock::pass(end_ms + TRUTHFUL_WITHIN_MS).await;
        assert_eq!(socket.get("/v1/id").await?.status, refusal.status);
        t.wait_for_condition("WorkerIdPool", &t.name, "Ready", "False").await?;
        draws.check()
    })
}
