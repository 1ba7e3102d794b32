//! IDs as short text, which each library writes and reads by itself.

use anyhow::Result;
use snowlease_core::id::text::Base;

use crate::driver::{Driver, Library, PATIENT_MS};
use crate::relay::{Fault, Relay};
use crate::sidecar::Sidecar;

const BASES: [Base; 2] = [Base::SixtyTwo, Base::ThirtyTwo];

/// By the code that the sidecar runs.
fn written(base: Base, id: i64) -> String {
    let mut text = Vec::new();
    base.write(id, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// What a sidecar and the fake have in common.
async fn check_texts(driver: &mut Driver) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let random = std::iter::repeat_with(|| rng.i64(0..) >> rng.u32(..63)).take(100);
    let ids: Vec<_> = [0, 31, 32, 61, 62, 1 << 53, i64::MAX].into_iter().chain(random).collect();
    for base in BASES {
        let before = written(base, driver.one("id").await?.parse()?);
        let drawn =
            driver.draw(4, 100, &format!("text:{base} text:{base} text:{base} texts:7:{base}")).await?.in_order()?;
        let after = written(base, driver.one("id").await?.parse()?);
        assert_eq!(drawn.len(), 1_000);
        assert!(drawn.iter().all(|text| base.read(text).is_some() && before < *text && *text < after), "{drawn:?}");

        let texts: Vec<_> = ids.iter().map(|&id| written(base, id)).collect();
        let encodes: Vec<_> = ids.iter().map(|id| format!("encode:{base}:{id}")).collect();
        assert_eq!(driver.draw(1, ids.len(), &encodes.join(" ")).await?.values()?, texts);
        let reads: Vec<_> = texts.iter().map(|text| format!("read:{base}:{text}")).collect();
        let decimals: Vec<_> = ids.iter().map(i64::to_string).collect();
        assert_eq!(driver.draw(1, ids.len(), &reads.join(" ")).await?.values()?, decimals);
    }

    for (text, id) in [
        ("1FZYNDFWXYm", 1050118621198921728_i64),
        ("ox4p-5a9y-9bcOO", 1050118621198921728),
        ("0000-0000-0IiLl", 0x8421),
        ("10000000000", 10_000_000_000),
    ] {
        let decimal = driver.call(&format!("decode:{id:019}")).await?;
        assert_eq!(driver.call(&format!("decode:{text}")).await?, decimal, "{text}");
    }
    assert_eq!(driver.draw(1, 2, "note:01000000000 note:1FZYNDFWXYm").await?.values()?, ["true", "false"]);
    for call in [
        "decode:AzL8n0Y58m8",
        "decode:800000000000A",
        "decode:1FZYNDFWXY",
        "decode:000000000000U",
        "decode:00000000000\u{131}A",
        "decode:-1000000000000",
        "read:base32:1FZYNDFWXYm",
        "read:base62:1050118621198921728",
        "encode:base62:-1",
    ] {
        assert_eq!(driver.failure(call).await?.kind_and_code(), ("refused", "bad-id"), "{call}");
    }
    Ok(())
}

pub async fn short_texts_are_the_sidecars_and_come_from_blocks(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let relay = Relay::before(&sidecar, &[Fault::None]).await?;
    let mut driver = library.start(&relay.address).await?;
    check_texts(&mut driver).await?;
    for base in BASES {
        let text = sidecar.get(&format!("/v1/id?format={base}")).await?;
        let id = driver.one(&format!("read:{base}:{text}")).await?;
        assert_eq!(driver.one(&format!("encode:{base}:{id}")).await?, text);
    }

    let asked_before = relay.traffic().requests;
    assert_eq!(driver.draw(1, 10_000, "text:base62").await?.in_order()?.len(), 10_000);
    let requests = relay.traffic().requests - asked_before;
    assert!(requests < 2_500, "10,000 texts took {requests} requests");
    driver.finish().await
}

pub async fn the_fake_serves_short_texts(library: Library) -> Result<()> {
    let never_started = Sidecar::new(&[])?;
    let mut driver = Driver::start(library.command(&never_started.address, PATIENT_MS).await?.arg("fake"))?;
    check_texts(&mut driver).await?;
    driver.finish().await
}
