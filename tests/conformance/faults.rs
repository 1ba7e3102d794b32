//! A sidecar that dies, stalls or runs out, and replies that go wrong on the way.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use snowlease_tests::clock::FakeClock;
use snowlease_tests::command::signal;
use snowlease_tests::{eventually, scaled};

use crate::calls::Calls;
use crate::driver::{Driver, Library};
use crate::relay::{Fault, Relay};
use crate::sidecar::Sidecar;

pub async fn threads_ride_out_kills_in_order(library: Library) -> Result<()> {
    let mut sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    for call in ["id", "value:orders"] {
        let is_killing = Cell::new(true);
        let kill = async {
            for signal in ["KILL", "TERM", "KILL"].into_iter().cycle().take(scaled(3, 20)) {
                eventually("the client to draw from this run", async || {
                    ensure!(sidecar.issued(call).await? >= 500, "too few");
                    Ok(())
                })
                .await?;
                sidecar.server.stop(signal).await?;
                sidecar.server.launch().await?;
            }
            is_killing.set(false);
            anyhow::Ok(())
        };
        let draw = async {
            let mut calls = Calls::default();
            while is_killing.get() {
                let more = driver.draw(4, 500, call).await?;
                more.values()?;
                calls.extend(more);
            }
            calls.extend(driver.draw(4, 500, call).await?);
            Ok(calls)
        };
        tokio::try_join!(kill, draw)?.1.in_order()?;
    }
    driver.finish().await
}

pub async fn only_a_whole_reply_is_believed(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let whole = Fault::None;
    let faults = [whole, Fault::CutInBody, whole, whole, Fault::CutInHead, whole, Fault::BadGateway];
    let relay = Relay::before(&sidecar, &faults).await?;
    let mut driver = library.start(&relay.address).await?;

    let mut values = driver.draw(1, 30, "gene:1:2 genes:3:1:2").await?.in_order()?;
    let (connections, cuts, requests) = {
        let traffic = relay.traffic();
        (traffic.connections, traffic.cuts, traffic.requests)
    };
    // A client may leave a connection on which a proxy has failed it.
    assert!(cuts >= 10 && connections <= 1 + cuts + requests / faults.len(), "{connections} for {cuts} cuts");
    for (calls, what) in [(30, "id ids:3"), (3_000, "id"), (3_000, "value:orders")] {
        values.extend(driver.draw(2, calls, what).await?.in_order()?);
    }
    let traffic = std::mem::take(&mut *relay.traffic());
    assert_eq!(values.iter().find(|value| !traffic.delivered.contains(*value)), None);
    driver.finish().await
}

pub async fn a_frozen_or_dead_sidecar_gives_an_error_and_never_an_id(library: Library) -> Result<()> {
    let mut sidecar = Sidecar::start(&[]).await?;
    let mut driver = Driver::start(&mut library.command(&sidecar.address, 300).await?)?;
    signal(sidecar.server.pid()?, "STOP").await?;
    let mut calls = driver.draw(4, 1, "id").await?;
    sidecar.server.stop("KILL").await?;
    for call in ["id", "ids:2", "value:orders", "uuid:4"] {
        calls.extend(driver.draw(2, 1, call).await?);
    }
    let failures = calls.failures();
    assert_eq!(failures.len(), 12, "{calls:?}");
    for failure in failures {
        assert_eq!(failure.kind_and_code(), ("unavailable", "unreachable"));
        assert!(failure.message.contains("no ID from snowlease at"), "{failure:?}");
    }

    sidecar.server.launch().await?;
    eventually("the same client to work again", async || driver.one("id").await).await?;
    driver.finish().await
}

pub async fn another_servers_answer_is_no_id(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::WebPage]).await?;
    let mut driver = library.start(&relay.address).await?;
    for call in ["id", "ids:1", "gene:1:2", "suffix:1", "value:orders", "values:1:orders", "uuid:7", "decode:1"] {
        assert_eq!(driver.failure(call).await?.kind_and_code(), ("refused", "bad-reply"), "{call}");
    }
    driver.finish().await
}

pub async fn a_full_layout_slows_callers_and_a_spent_one_refuses_them(library: Library) -> Result<()> {
    // 4,000 IDs a second, 65,536 apart within a tick.
    let clock = FakeClock::new()?;
    let sidecar = Sidecar::start_on(&clock, &["--layout", "t41 s2 w16", "--worker-id", "9"]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    let ids = driver.draw(4, 2_000, "id").await?.in_order()?;
    assert_eq!(ids.len(), 8_000);
    for id in ids {
        assert_eq!(id.parse::<u64>()? % 65_536, 9, "{id} is another worker's");
    }

    clock.set_offset_ms(80 * 365 * 86_400_000)?;
    let refused = async || driver.draw(1, 100, "id").await?.failures().pop().context("it still holds IDs");
    assert_eq!(eventually("a refusal", refused).await?.kind_and_code(), ("refused", "layout-run-out"));
    driver.finish().await
}
