//! The variables that a client reads.

use anyhow::Result;

use crate::driver::{Driver, Library, PATIENT_MS};
use crate::relay::{Fault, Relay};
use crate::sidecar::Sidecar;

pub async fn a_url_is_read_as_people_write_it(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    // It stands for both the socket and a proxy, neither of which may be used.
    let decoy = Relay::before(&sidecar, &[Fault::WebPage]).await?;
    let (port, proxy) = (sidecar.address.port, format!("http://127.0.0.1:{}", decoy.address.port));
    for url in [format!(" HTTP://LocalHost:{port}/\r\n"), format!("127.0.0.1:{port}"), format!("localhost:{port}")] {
        let mut command = library.command(&decoy.address, PATIENT_MS).await?;
        command
            .env("SNOWLEASE_URL", &url)
            .env("SNOWLEASE_BLOCKS", "")
            .env("HTTP_PROXY", &proxy)
            .env("http_proxy", &proxy);
        Driver::start(&mut command)?.one("id").await?;
    }
    assert_eq!((sidecar.issued("id").await?, decoy.traffic().connections), (3, 0));

    if library != Library::Java8 {
        let mut command = library.command(&sidecar.address, PATIENT_MS).await?;
        let padded = format!(" {}\n", sidecar.address.socket.display());
        Driver::start(command.env("SNOWLEASE_URL", " ").env("SNOWLEASE_SOCKET", padded))?.one("id").await?;
    }
    Ok(())
}

pub async fn a_bad_setting_is_named(library: Library) -> Result<()> {
    let sidecar = Sidecar::start(&[]).await?;
    let host = format!("127.0.0.1:{}", sidecar.address.port);
    let urls = [format!("redis://{host}"), format!("http://{host}/v1/id"), format!("http://app:secret@{host}")];
    let mut settings = Vec::from(urls.map(|url| ("SNOWLEASE_URL", url)));
    settings.extend([("SNOWLEASE_URL", "http://127.0.0.1:70700".into()), ("SNOWLEASE_BLOCKS", "of".into())]);
    if library == Library::Java8 {
        settings.push(("SNOWLEASE_URL", String::new()));
    } else {
        let folder = sidecar.server.folder().display().to_string();
        settings.push(("SNOWLEASE_SOCKET", format!("{folder}/{}.sock", "x".repeat(107))));
        settings.push(("SNOWLEASE_SOCKET", folder));
    }
    for (name, value) in settings {
        let mut command = library.command(&sidecar.address, PATIENT_MS).await?;
        let failure = Driver::start(command.env(name, &value))?.failure("id").await?;
        assert_eq!(failure.kind_and_code(), ("setting", "bad-setting"), "{value}");
        assert!(failure.message.contains(name) && !failure.message.contains("secret"), "{failure:?}");
    }
    assert_eq!(sidecar.issued("id").await?, 0);
    Ok(())
}
