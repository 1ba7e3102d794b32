//! What each call gives.

use anyhow::{Context, Result};
use serde_json::json;
use snowlease_tests::draws::{time_of, worker_of};

use crate::calls::check_no_repeat;
use crate::driver::{Driver, Library, PATIENT_MS};
use crate::relay::{Fault, Relay};
use crate::sidecar::{AWKWARD_KEY, Sidecar};

/// What a sidecar and the fake have in common.
async fn check_every_scheme(driver: &mut Driver) -> Result<()> {
    assert_eq!(driver.draw(1, 4, "id ids:1 id ids:100000").await?.in_order()?.len(), 100_003);
    let id: u64 = driver.one("id").await?.parse()?;
    let parts = [time_of(id), worker_of(id), (id % 4096) as i64].map(|part| part.to_string());
    assert_eq!(driver.call(&format!("decode:{id}")).await?, parts);

    let genes = driver.draw(1, 4, "gene:10086:1000 genes:50:0010086:1000").await?.in_order()?;
    assert!(genes.len() == 102 && genes.iter().all(|id| id.ends_with("086")), "{genes:?}");
    let suffixed = driver.draw(1, 4, "suffix:10086 suffixes:50:99999999999999999999010086").await?.in_order()?;
    assert!(suffixed.len() == 102 && suffixed.iter().all(|id| id.ends_with("010086")), "{suffixed:?}");

    for key in ["orders", "strict", AWKWARD_KEY] {
        let values = driver.draw(1, 3, &format!("value:{key} values:3:{key} number:{key}")).await?;
        assert_eq!(values.values()?, ["1", "2", "3", "4", "5"], "{key}");
    }
    for version in ['7', '4'] {
        let calls =
            driver.draw(1, 40, &format!("uuid:{version} uuid:{version} uuid:{version} uuids:7:{version}")).await?;
        let uuids = if version == '7' { calls.in_order()? } else { calls.values()? };
        check_no_repeat(&uuids)?;
        assert_eq!(uuids.len(), 100);
        assert!(uuids.iter().all(|uuid| uuid.len() == 36 && uuid.chars().nth(14) == Some(version)), "{uuids:?}");
    }

    for (call, code) in [
        ("ids:0", "bad-count"),
        ("ids:100001", "bad-count"),
        ("values:0:orders", "bad-count"),
        ("gene:x7:16", "bad-key"),
        ("gene:7:5000", "bad-shards"),
        ("suffix:-7", "bad-key"),
        ("value:snowflake", "bad-sequence-key"),
        ("decode:12x", "bad-id"),
    ] {
        assert_eq!(driver.failure(call).await?.kind_and_code(), ("refused", code), "{call}");
    }
    Ok(())
}

async fn check_serials_and_strides(driver: &mut Driver) -> Result<()> {
    let tickets = driver.draw(1, 2_000, "value:tickets").await?.in_order()?;
    assert!(tickets[0].starts_with("S\"单\\20") && tickets[0].ends_with("0000000001"), "{}", tickets[0]);
    assert!(tickets.iter().all(|ticket| ticket.len() == tickets[0].len()));
    let yearly = driver.draw(1, 200, "number:yearly value:yearly").await?.in_order()?;
    assert!(yearly[0].ends_with("00000001") && yearly.iter().all(|serial| serial.len() == 12), "{yearly:?}");
    for value in driver.draw(1, 2_000, "number:thirds value:thirds").await?.in_order()? {
        let value: i64 = value.parse()?;
        assert!(value >= 8_000_000_000_000_000_000 && value % 3 == 2, "{value}");
    }
    let failure = driver.failure("number:tickets").await?;
    assert_eq!(failure.kind_and_code(), ("refused", "wrong-sequence-shape"));
    Ok(())
}

pub async fn every_scheme_is_served(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&["--worker-id", "347"]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    check_every_scheme(&mut driver).await?;
    check_serials_and_strides(&mut driver).await?;
    driver.finish().await
}

/// Runs `check` on a client of a sidecar whose sequence `orders` has this spec.
async fn with_orders(
    library: Library,
    spec: serde_json::Value,
    check: impl AsyncFnOnce(&mut Driver) -> Result<()>,
) -> Result<()> {
    let mut sidecar = Sidecar::new(&[])?;
    sidecar.define_orders(spec.clone())?;
    sidecar.server.launch().await?;
    let mut driver = library.start(&sidecar.address).await?;
    check(&mut driver).await.with_context(|| spec.to_string())?;
    driver.finish().await
}

pub async fn every_format_is_served(library: Library) -> Result<()> {
    // A list, a prefix that is empty, and a prefix before a count that outgrows its padding.
    for (format, before, width, after) in
        [("单{seq:8}\"\\", "单", 8, "\"\\"), ("{seq:9}", "", 9, ""), ("C{seq}", "C", 1, "")]
    {
        with_orders(library, json!({"format": format}), async |driver| {
            let values = driver.draw(1, 300, "value:orders").await?.in_order()?;
            assert_eq!(values[0], format!("{before}{:0width$}{after}", 1));
            for value in values.into_iter().chain(driver.call("values:2000:orders").await?) {
                let count: u64 = value.trim_start_matches(before).trim_end_matches(after).parse()?;
                assert_eq!(value, format!("{before}{count:0width$}{after}"));
            }
            assert_eq!(driver.failure("number:orders").await?.kind_and_code(), ("refused", "wrong-sequence-shape"));
            Ok(())
        })
        .await?;
    }

    let spec = json!({"format": "1{seq:7}", "scramble": {"key": "choose-your-own"}});
    with_orders(library, spec, async |driver| {
        let first = driver.draw(1, 3, "value:orders number:orders values:1:orders").await?.values()?;
        assert_eq!(first, ["12190213", "18678773", "12198381"]);
        let mut values = driver.draw(4, 500, "value:orders number:orders").await?.values()?;
        values.extend(driver.call("values:2000:orders").await?);
        assert!(values.len() == 4_000 && values.iter().all(|value| value.len() == 8), "{values:?}");
        check_no_repeat(&values)
    })
    .await
}

pub async fn the_fake_serves_every_scheme_with_no_sidecar(library: Library) -> Result<()> {
    let never_started = Sidecar::new(&[])?;
    let mut driver = Driver::start(library.command(&never_started.address, PATIENT_MS).await?.arg("fake"))?;
    check_every_scheme(&mut driver).await?;
    assert_eq!(driver.draw(4, 5_000, "id").await?.in_order()?.len(), 20_000);
    driver.finish().await
}

pub async fn a_refusal_has_its_code_and_uses_up_nothing(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    let unknown = driver.failure("value:typo").await?;
    assert_eq!(unknown.kind_and_code(), ("refused", "unknown-sequence"));
    assert!(unknown.message.contains("typo"), "{unknown:?}");
    assert_eq!(driver.failure("number:short").await?.kind_and_code(), ("refused", "wrong-sequence-shape"));
    assert_eq!(driver.failure("values:1000:short").await?.code, "sequence-exhausted");
    assert!(driver.one("value:short").await?.ends_with("001"));
    driver.finish().await
}

pub async fn many_threads_get_each_scheme_in_order(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let mut driver = library.start(&sidecar.address).await?;
    let rarely = |one: &str, many: &str| format!("{}{many}", format!("{one} ").repeat(49));
    let calls = snowlease_tests::scaled(3_000, 100_000);
    for (threads, calls, what, each) in [
        (8, calls, "id".into(), calls),
        (8, calls, "number:orders".into(), calls),
        (8, 1_000, rarely("id", "ids:51"), 2_000),
        (8, 1_000, rarely("value:tickets", "values:51:tickets"), 2_000),
        (8, 500, rarely("uuid:7", "uuids:51:7"), 1_000),
        (64, 4, "value:strict values:2:strict".into(), 6),
    ] {
        let values = driver.draw(threads, calls, &what).await?.in_order().with_context(|| what.clone())?;
        assert_eq!(values.len(), threads * each, "{what}");
    }
    driver.finish().await
}

pub async fn a_sidecar_without_the_block_route_serves_every_scheme(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::HideBlockRoute]).await?;
    let mut driver = library.start(&relay.address).await?;
    check_every_scheme(&mut driver).await?;
    let asked_before = relay.traffic().block_requests;
    assert_eq!(driver.draw(4, 200, "id").await?.in_order()?.len(), 800);
    assert!(relay.traffic().block_requests <= asked_before + 8, "it asks for the missing route again and again");
    driver.finish().await
}

pub async fn the_released_sidecar_serves_every_scheme(library: Library) -> Result<()> {
    let released = std::env::var_os("SNOWLEASE_TEST_RELEASED_SIDECAR").context("use `tests/run --full clients`")?;
    let mut sidecar = Sidecar::new(&[])?;
    sidecar.server.program = Some(released.into());
    sidecar.server.launch().await?;
    assert_eq!(sidecar.server.socket().get("/v1/block?count=1").await?.json()?["code"], "no-such-route");
    let mut driver = library.start(&sidecar.address).await?;
    check_every_scheme(&mut driver).await?;
    check_serials_and_strides(&mut driver).await?;

    // The sidecar is upgraded under the client.
    let mut calls = driver.draw(4, 200, "id").await?;
    sidecar.server.stop("TERM").await?;
    sidecar.server.program = None;
    sidecar.server.launch().await?;
    calls.extend(driver.draw(4, 200, "id").await?);
    assert_eq!(calls.in_order()?.len(), 1_600);
    driver.finish().await
}

pub async fn a_block_may_be_a_list_and_have_new_fields(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::Relist]).await?;
    let mut driver = library.start(&relay.address).await?;
    assert_eq!(driver.draw(1, 500, "id").await?.in_order()?.len(), 500);
    assert_eq!(driver.draw(1, 500, "value:orders number:orders").await?.in_order()?[..3], ["1", "2", "3"]);
    driver.finish().await
}
