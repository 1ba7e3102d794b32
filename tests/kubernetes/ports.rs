//! TCP: on loopback for runtimes without Unix sockets, and on any address for a container on its own.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{image, merged, on_harness};
use snowlease_tests::socket::Connection;
use snowlease_tests::{eventually, in_repository};
use tokio::net::TcpStream;

#[test]
fn the_annotated_ports_serve_the_app_and_nobody_outside_the_pod() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let annotations = json!({"snowlease.dev/http-port": "8081", "snowlease.dev/redis-port": "6380"});
        let pod = t.start_pod(merged(t.pod("app"), json!({"metadata": {"annotations": annotations}}))).await?;

        let first: u64 = t.exec(&pod, "curl -fsS http://localhost:8081/api/snowflake/get/any").await?.parse()?;
        let replies = t.exec(&pod, r"printf 'INCR snowflake\r\nQUIT\r\n' | nc 127.0.0.1 6380").await?;
        let second: u64 = replies.trim_start_matches(':').trim_end_matches("\r\n+OK\r\n").parse()?;
        ensure!(first < second && second < pod.socket()?.id().await?);

        // The pod's address does answer, on another port.
        pod.metrics().await?;
        for port in [8081, 6380] {
            let refusal = TcpStream::connect((pod.ip.as_str(), port)).await.err().map(|error| error.kind());
            ensure!(refusal == Some(std::io::ErrorKind::ConnectionRefused), "port {port}: {refusal:?}");
        }
        Ok(())
    })
}

#[test]
fn the_image_serves_on_its_own_with_the_manuals_line() -> Result<()> {
    on_harness(async |t| {
        let manual = std::fs::read_to_string(in_repository("docs/clients.md"))?;
        let line = manual.lines().find(|line| line.starts_with("docker run")).context("no such line")?;
        let arguments: Vec<_> = line.split(' ').skip_while(|word| *word != "serve").collect();
        // No label, no volume and no user: all that it has is the image, as under Docker.
        let container = json!({"name": "ids", "image": image()?, "args": arguments});
        let pod = json!({"kind": "Pod", "metadata": {"name": "ids"}, "spec": {"containers": [container]}});
        let address = format!("{}:7070", t.start_pod(pod).await?.ip);

        let mut connection = eventually("the port", async || Connection::tcp(&address).await).await?;
        assert_eq!(connection.get("/v1/ids?count=2").await?.numbers()?.len(), 2);
        let from_a_page = connection.send("GET", "/v1/id", &[("origin", "https://example.com")], "").await?;
        assert_eq!(from_a_page.json()?["code"], "forbidden-origin");
        Ok(())
    })
}
