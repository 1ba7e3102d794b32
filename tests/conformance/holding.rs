//! What a client holds, and for how long. These tests let time pass, because that is their subject.

use anyhow::{Result, ensure};
use serde_json::json;
use snowlease_tests::clock::{FakeClock, now_ms, pass};
use snowlease_tests::command::signal;
use snowlease_tests::eventually;

use crate::calls::{Calls, check_no_repeat, rank};
use crate::driver::{Driver, Library, PATIENT_MS};
use crate::relay::{Fault, Relay};
use crate::sidecar::Sidecar;

/// Draws until the sidecar has issued more than the client has handed out.
async fn fill(driver: &mut Driver, sidecar: &Sidecar, call: &str) -> Result<Calls> {
    let mut calls = Calls::default();
    eventually("the client to hold values", async || {
        calls.extend(driver.draw(1, 1_000, call).await?);
        ensure!(sidecar.issued(call).await? >= calls.values()?.len() + 20, "it holds few or none");
        Ok(())
    })
    .await?;
    Ok(calls)
}

pub async fn a_busy_caller_makes_few_requests(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::None]).await?;
    let mut driver = library.start(&relay.address).await?;
    for call in ["id", "number:orders", "value:tickets", "uuid:7"] {
        let before = relay.traffic().requests;
        assert_eq!(driver.draw(1, 10_000, call).await?.in_order()?.len(), 10_000);
        let requests = relay.traffic().requests - before;
        assert!(requests < 2_500, "{requests} requests for 10,000 calls of {call}");
    }
    driver.finish().await
}

pub async fn no_timestamp_is_handed_out_after_a_long_pause(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    for (call, route) in [("id", "/v1/id"), ("uuid:7", "/v1/uuid")].repeat(3) {
        driver.draw(1, 1_000, call).await?.values()?;
        signal(driver.pid()?, "STOP").await?;
        // Whatever was asked for before the stop has expired by then.
        let drawn_in_the_pause = sidecar.get(route).await?;
        pass(now_ms() + 150).await;
        signal(driver.pid()?, "CONT").await?;
        let next = driver.one(call).await?;
        assert!(rank(&next) > rank(&drawn_in_the_pause), "{next} is older than {drawn_in_the_pause}");
    }
    driver.finish().await
}

pub async fn no_serial_is_handed_out_after_midnight(library: Library) -> Result<()> {
    let clock = FakeClock::new()?;
    let sidecar = Sidecar::start_on(&clock, &[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    driver.draw(1, 1_000, "value:orders").await?.values()?;

    // Well within the life of a block that is not dated.
    let midnight_ms = now_ms() + 2_000;
    clock.set_offset_ms("2030-12-25T00:00:00Z".parse::<jiff::Timestamp>()?.as_millisecond() - midnight_ms)?;
    let mut calls = fill(&mut driver, &sidecar, "value:tickets").await?;
    pass(midnight_ms + 2).await;
    let after = driver.draw(4, 100, "value:tickets").await?;
    assert_eq!(after.values()?.iter().find(|ticket| !ticket.contains("20301225")), None);
    calls.extend(after);
    calls.in_order()?;
    driver.finish().await
}

pub async fn a_floor_holds_after_ten_seconds(library: Library) -> Result<()> {
    const FLOOR: u64 = 1_000_000_000;
    let mut sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    // Enough for a block that a client leaves to a timer.
    driver.draw(1, 50_000, "number:orders").await?.values()?;
    sidecar.define_orders(json!({"floor": FLOOR}))?;
    sidecar.server.stop("TERM").await?;
    let stopped_ms = now_ms();
    sidecar.server.launch().await?;
    pass(stopped_ms + 10_000).await;
    let next: u64 = driver.one("number:orders").await?.parse()?;
    assert!(next >= FLOOR, "{next}");
    driver.finish().await
}

pub async fn one_call_a_second_wastes_nothing_and_no_steady_rate_half(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    let calls = ["id", "value:orders"];
    let issued = async || anyhow::Ok([sidecar.issued(calls[0]).await?, sidecar.issued(calls[1]).await?]);
    driver.send(&format!("draw 1 8 500 {}", calls.join(" "))).await?.values()?;
    assert_eq!(issued().await?, [4, 4]);

    for (each, pause_ms) in [(30, 10), (200, 1), (20_000, 0)] {
        driver.send("close").await?;
        let before = issued().await?;
        driver.send(&format!("draw 1 {} {pause_ms} {}", 2 * each, calls.join(" "))).await?.values()?;
        for (after, before) in issued().await?.into_iter().zip(before) {
            assert!(after - before < 2 * each, "{} were issued for {each} calls, {pause_ms} ms apart", after - before);
        }
    }
    driver.finish().await
}

pub async fn nothing_is_held_of_a_strict_or_short_sequence(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    assert_eq!(driver.draw(4, 50, "value:strict").await?.in_order()?.len(), 200);
    assert_eq!(sidecar.get("/v1/sequences/strict/next").await?, "201");
    assert_eq!(driver.one("number:strict").await?, "202");

    // Closing throws away what is held, and still every serial of the year is had.
    for _ in 0..3 {
        assert_eq!(driver.draw(3, 111, "value:short").await?.in_order()?.len(), 333);
        driver.send("close").await?;
    }
    assert_eq!(driver.failure("value:short").await?.code, "sequence-exhausted");
    driver.finish().await
}

pub async fn nothing_is_held_with_blocks_off(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::None]).await?;
    let mut command = library.command(&relay.address, PATIENT_MS).await?;
    let mut driver = Driver::start(command.env("SNOWLEASE_BLOCKS", " Off\r\n"))?;
    for call in ["id", "value:orders"] {
        assert_eq!(driver.draw(1, 300, call).await?.in_order()?.len(), 300);
        assert_eq!(sidecar.issued(call).await?, 300);
    }
    let traffic = std::mem::take(&mut *relay.traffic());
    assert_eq!((traffic.requests, traffic.connections), (600, 1));
    driver.finish().await
}

pub async fn a_forked_child_repeats_nothing(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::None]).await?;
    let mut driver = library.start(&relay.address).await?;
    for call in ["value:orders", "id"] {
        let mut values = fill(&mut driver, &sidecar, call).await?.values()?;
        for _ in 0..3 {
            let connections = relay.traffic().connections;
            let childs = driver.send(&format!("fork 500 {call}")).await?.in_order()?;
            assert_eq!(childs.len(), 500);
            assert!(relay.traffic().connections > connections, "the child used its parent's connection");
            values.extend(childs);
            values.extend(driver.draw(1, 1_000, call).await?.in_order()?);
        }
        check_no_repeat(&values)?;
    }
    driver.finish().await
}
