//! A key for each tenant or day.

use anyhow::{Result, ensure};
use serde_json::json;
use snowlease_tests::{eventually, scaled};

use crate::driver::Library;
use crate::sidecar::Sidecar;

/// How many entries a process has in its `task` or `fd` folder.
fn count(pid: u32, folder: &str) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/{folder}"))?.count())
}

pub async fn many_keys_each_count_from_one_and_leave_no_threads_or_connections(library: Library) -> Result<()> {
    // Some differ only in what a client or the sidecar could escape or unescape once too often.
    let marks = ["2026:12:26", "a/b", "a%2Fb", "a%252Fb", "../b", "100%", "a+b", "Müller", "单号", "\u{1F600}"];
    let key = |index: usize| format!("tenant:{}:{}", index / marks.len(), marks[index % marks.len()]);
    let keys: Vec<_> = (0..scaled(50, 2_000)).map(key).collect();
    let mut sidecar = Sidecar::new(&[])?;
    sidecar.define_orders(json!({"keyPattern": "tenant:*"}))?;
    sidecar.server.launch().await?;

    let mut driver = library.start(&sidecar.address).await?;
    driver.one("id").await?;
    let pid = driver.pid()?;
    let before = [count(pid, "task")?, count(pid, "fd")?];
    let calls = |name: &str| keys.iter().map(|key| format!("{name}:{key}")).collect::<Vec<_>>().join(" ");
    assert_eq!(driver.draw(1, keys.len(), &calls("value")).await?.values()?, vec!["1"; keys.len()]);
    assert_eq!(driver.draw(1, keys.len(), &calls("values:2")).await?.values()?, ["2", "3"].repeat(keys.len()));
    assert_eq!(driver.draw(4, keys.len(), &calls("number")).await?.values()?.len(), 4 * keys.len());
    eventually("the client to hold nothing for each key", async || {
        let after = [count(pid, "task")?, count(pid, "fd")?];
        ensure!(
            after[0] <= before[0] + 20 && after[1] <= before[1] + 50,
            "threads and files: {before:?}, then {after:?}"
        );
        Ok(())
    })
    .await?;
    driver.finish().await
}
