//! Sequences in local mode, in its own folder and in real databases.

mod counting;
mod forgetting;
mod formats;
mod gapless;
mod gaps;
mod guest;
mod joining;
mod logins;
mod patterns;
mod redis;
mod serials;
mod sql;
mod tables;
mod topologies;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::local::Server;
use snowlease_tests::socket::Reply;
use snowlease_tests::stores::{Kind, PASSWORD, Store, USER};

async fn start_store(kind: Kind) -> Result<Store> {
    Store::start(kind, "127.0.0.1").await
}

/// A server, not yet started, with these sequences: a spec for each name.
pub fn prepared(sequences: Value) -> Result<Server> {
    let mut server = Server::new(&[])?;
    for (flag, file) in [("--sequences", "sequences.yaml"), ("--store-secrets", "secrets")] {
        server.arguments.extend([flag.into(), server.scratch().join(file).display().to_string()]);
    }
    define(&server, sequences)?;
    Ok(server)
}

/// Applies from the next start.
pub fn define(server: &Server, sequences: Value) -> Result<()> {
    let manifest = |(name, spec): (&String, &Value)| {
        let (version, metadata) = ("snowlease.dev/v1alpha1", json!({"name": name}));
        format!("---\n{}\n", json!({"apiVersion": version, "kind": "IdSequence", "metadata": metadata, "spec": spec}))
    };
    let text: String = sequences.as_object().into_iter().flatten().map(manifest).collect();
    Ok(std::fs::write(server.scratch().join("sequences.yaml"), text)?)
}

pub fn mount(server: &Server, name: &str, secret: Value) -> Result<()> {
    let folder = server.scratch().join("secrets").join(name);
    std::fs::create_dir_all(&folder)?;
    for (key, value) in secret.as_object().into_iter().flatten() {
        std::fs::write(folder.join(key), value.as_str().unwrap_or_default())?;
    }
    Ok(())
}

pub async fn serve(sequences: Value, store: Option<&Store>) -> Result<Server> {
    let mut server = prepared(sequences)?;
    server.environment.push(("SNOWLEASE_LOG".into(), "trace".into()));
    if let Some(store) = store {
        mount(&server, &store.name(), store.secret())?;
    }
    server.launch().await?;
    Ok(server)
}

/// A server whose Secret reaches `store` at these hosts.
async fn serve_at(sequences: Value, store: &Store, hosts: &str) -> Result<Server> {
    let server = serve(sequences, None).await?;
    mount(&server, &store.name(), store.secret_at(hosts))?;
    Ok(server)
}

pub async fn restart(server: &mut Server) -> Result<()> {
    server.stop("KILL").await?;
    server.launch().await
}

async fn ask(server: &Server, key: &str, count: usize) -> Result<Reply> {
    server.socket().get(&format!("/v1/sequences/{key}/next?count={count}")).await
}

async fn next(server: &Server, key: &str, count: usize) -> Result<Vec<u64>> {
    ask(server, key, count).await?.numbers()
}

/// The entry of one sequence in `/v1/status`.
async fn status(server: &Server, key: &str) -> Result<Value> {
    Ok(server.socket().status().await?["sequences"][key].take())
}

/// The reply is a problem with this status and code, which says `words` and holds no credential.
fn check_problem(reply: Reply, status: u16, code: &str, words: &str) -> Result<()> {
    ensure!(reply.status == status && reply.json()?["code"] == code && reply.body.contains(words), "{reply:?}");
    check_no_credentials(&reply.body)
}

fn check_no_credentials(text: &str) -> Result<()> {
    ensure!(!text.contains(&PASSWORD[..6]) && !text.contains(USER), "a credential shows in:\n{text}");
    Ok(())
}

/// A store that cannot be used is named with the cause, and works as soon as its Secret is right.
async fn check_bad_secrets(store: &mut Store, key: &str) -> Result<()> {
    let spec = json!({"ids": {"key": key, "mode": "Strict", "store": store.spec()}});
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?.cert.pem();
    let wrong = |keys| snowlease_tests::cluster::merged(store.secret(), keys);
    let cases = [
        (json!({}), "store-misconfigured", "snowlease.dev/store-secrets"),
        (json!({"url": format!("{USER}:{PASSWORD}@db")}), "store-misconfigured", "not of the form"),
        (wrong(json!({"password": format!("{PASSWORD}!")})), "store-misconfigured", "refused the login"),
        (wrong(json!({"ca.crt": stranger})), "store-misconfigured", "certificate"),
    ];
    for (secret, code, words) in cases {
        let server = serve(spec.clone(), None).await?;
        mount(&server, &store.name(), secret)?;
        check_problem(ask(&server, key, 1).await?, 503, code, words)?;
        mount(&server, &store.name(), wrong(json!({"password": PASSWORD})))?;
        let draw = async || next(&server, key, 1).await;
        snowlease_tests::eventually_despite(&[code], "the new Secret to be used", draw).await?;
        check_no_credentials(&server.log())?;
    }

    let server = serve(spec, Some(store)).await?;
    let before = next(&server, key, 1).await?;
    store.crash()?;
    check_problem(ask(&server, key, 1).await?, 503, "store-unavailable", "Connection refused")?;
    store.launch().await?;
    ensure!(next(&server, key, 1).await? > before);
    check_no_credentials(&server.log())
}
