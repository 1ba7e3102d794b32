//! `NEXTID` with arguments, which draws anything as text.
//!
//! One argument is a count. More are pairs of a name and a value, so a key that is all digits is never taken for a count.

use std::collections::BTreeMap;

use snowlease_core::id::text::Form;

use super::error::RedisError;
use super::words::{Key, is, quoted};
use crate::service::batch_size::BatchSize;
use crate::service::error::ServiceError;
use crate::service::listing::Listing;
use crate::service::{Routing, Service};

const OPTIONS: [&str; 6] = ["COUNT", "SEQUENCE", "GENE", "SHARDS", "SUFFIX", "FORMAT"];

#[derive(Clone, Debug, PartialEq, Eq)]
enum Source {
    Ids(Routing, Form),
    Sequence(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NextId {
    source: Source,
    count: Option<BatchSize>,
    /// Of its arguments.
    bytes: usize,
}

fn misplaced(word: &[u8]) -> RedisError {
    RedisError::BadOption { command: "nextid", word: quoted(word) }
}

impl NextId {
    pub fn read(arguments: &[&[u8]]) -> Result<Self, RedisError> {
        let mut options = BTreeMap::new();
        match arguments {
            [count] if !count.first().is_some_and(u8::is_ascii_alphabetic) => drop(options.insert("COUNT", *count)),
            _ => {
                for pair in arguments.chunks(2) {
                    let name = OPTIONS.into_iter().find(|name| is(pair[0], name) && !options.contains_key(name));
                    let (name, value) = name.zip(pair.get(1)).ok_or_else(|| misplaced(pair[0]))?;
                    options.insert(name, *value);
                }
            }
        }

        let count = options.remove("COUNT").map(|count| BatchSize::parse(&quoted(count))).transpose()?;
        let source = match options.remove("SEQUENCE").map(Key::read).transpose()? {
            Some(Key::Sequence(key)) => Source::Sequence(key),
            Some(Key::Snowflake) | None => {
                let form = options.remove("FORMAT").map(|name| quoted(name).parse().map_err(|_| misplaced(name)));
                Source::Ids(take_routing(&mut options)?, form.unwrap_or(Ok(Form::Decimal))?)
            }
        };
        match options.into_keys().next() {
            Some(unused) => Err(misplaced(unused.as_bytes())),
            None => Ok(Self { source, count, bytes: arguments.iter().map(|word| word.len()).sum() }),
        }
    }

    pub fn is_array(&self) -> bool {
        self.count.is_some()
    }

    pub async fn draw(&self, service: &Service) -> Result<Listing, ServiceError> {
        let count = self.count.unwrap_or(BatchSize::ONE);
        match &self.source {
            Source::Ids(routing, Form::Decimal) => service.list_ids(count, routing).await,
            Source::Ids(routing, Form::Short(base)) => service.list_texts(count, routing, *base).await,
            Source::Sequence(key) => service.list_values(key, count).await,
        }
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.bytes
    }
}

fn take_routing(options: &mut BTreeMap<&str, &[u8]>) -> Result<Routing, RedisError> {
    // Whole, as a key that was cut would route elsewhere.
    let shard_key = |word| String::from_utf8_lossy(word).parse();
    if let Some(key) = options.remove("SUFFIX") {
        return Ok(Routing::Suffix(shard_key(key)?));
    }
    let Some(key) = options.remove("GENE") else { return Ok(Routing::Any) };
    let shards = options.remove("SHARDS").ok_or_else(|| misplaced(b"GENE"))?;
    Ok(Routing::Gene { key: shard_key(key)?, shards: quoted(shards).trim().parse().map_err(|_| misplaced(shards))? })
}
