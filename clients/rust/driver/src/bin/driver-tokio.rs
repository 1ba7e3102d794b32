//! The conformance driver for the async calls.

use snowlease_client::{AsyncSnowlease, DecodeOptions, Result};
use snowlease_client_driver::{Call, Command, Fallible, Record, Work, client, described, joined, serve, ticket};

fn main() -> Fallible<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    let client = client()?.map(AsyncSnowlease::from);
    serve(|command| match command {
        Command::Draw { threads, work } => {
            let tasks: Vec<_> = (0..threads).map(|_| runtime.spawn(perform(client.clone(), work.clone()))).collect();
            let mut records = Vec::new();
            for task in tasks {
                records.extend(runtime.block_on(task)?);
            }
            Ok(records)
        }
        Command::Fork(_) => Err("a Tokio runtime does not survive a fork".into()),
        Command::Close => {
            client.iter().for_each(|client| runtime.block_on(client.close()));
            Ok(Vec::new())
        }
    })
}

async fn perform(client: Result<AsyncSnowlease>, work: Work) -> Vec<Record> {
    let mut records = Vec::new();
    for call in work.calls() {
        let began = ticket();
        let outcome = match &client {
            Ok(client) => make(client, call).await,
            Err(error) => Err(error.clone()),
        };
        let has_failed = outcome.is_err();
        records.push(Record { began, ended: ticket(), outcome });
        if has_failed {
            break;
        }
        if let Some(pause) = work.pause {
            tokio::time::sleep(pause).await;
        }
    }
    records
}

async fn make(client: &AsyncSnowlease, call: &Call) -> Result<String> {
    Ok(match call {
        Call::Id => client.next_id().await?.to_string(),
        Call::Ids(count) => joined(client.next_ids(*count).await?),
        Call::Text(format) => client.next_text_id(*format).await?,
        Call::Texts(count, format) => client.next_text_ids(*count, *format).await?.join(" "),
        Call::Encode(format, id) => format.encode(*id)?,
        Call::Read(format, text) => {
            described(call, client.decode_with(text, DecodeOptions::default().format(*format)).await?)
        }
        Call::Gene(key, shards) => client.next_gene_id(key, *shards).await?.to_string(),
        Call::Genes(count, key, shards) => joined(client.next_gene_ids(key, *shards, *count).await?),
        Call::Suffix(key) => client.next_suffix_id(key).await?,
        Call::Suffixes(count, key) => client.next_suffix_ids(key, *count).await?.join(" "),
        Call::Value(key) => client.next_value(key).await?,
        Call::Values(count, key) => client.sequence(key)?.next_values(*count).await?.join(" "),
        Call::Number(key) => client.sequence(key)?.next_number().await?.to_string(),
        Call::Uuid7 => client.next_uuid().await?,
        Call::Uuid4 => client.next_uuid_v4().await?,
        Call::Uuids7(count) => client.next_uuids(*count).await?.join(" "),
        Call::Uuids4(count) => client.next_uuids_v4(*count).await?.join(" "),
        Call::Decode(id) | Call::Note(id) => described(call, client.decode(id).await?),
    })
}
