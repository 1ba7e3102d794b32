//! What the conformance suite cannot see through its driver. Run these with `tasks test`, beside a sidecar.
#![cfg(test)]

mod arguments;
#[cfg(feature = "tokio")]
mod asynchronous;
mod fake;
#[cfg(unix)]
mod fork;
mod script;
mod waiting;

use snowlease_client::{Builder, Snowlease};

fn sidecar() -> Builder {
    let url = std::env::var("SNOWLEASE_TEST_URL").expect("these tests run under tests/with-sidecar");
    Snowlease::builder().url(url)
}
