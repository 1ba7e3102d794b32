//! What the sidecar offers, whichever protocol asks.

pub mod ids;
pub mod listing;
pub mod metrics;
pub mod problem;
pub mod status;
pub mod uuids;

use std::num::NonZeroU32;
use std::sync::Arc;

use serde_json::Value;
use snowlease_core::id::generator::Request;
use snowlease_core::id::layout::Layout;
use snowlease_core::id::shard::{self, Description, Gene, ShardKey};

use crate::sequence::Sequences;
use crate::service::ids::Ids;
use crate::service::listing::Listing;
use crate::service::metrics::Metrics;
use crate::service::problem::Problem;
use crate::service::status::{Status, Tracker};
use crate::service::uuids::Uuids;

pub const MAX_COUNT: u32 = 100_000;

/// How many values one request asks for: from 1 to [`MAX_COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count(u32);

impl Count {
    pub const ONE: Self = Self(1);

    pub fn new(count: usize) -> Option<Self> {
        u32::try_from(count).ok().filter(|count| (1..=MAX_COUNT).contains(count)).map(Self)
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        text.trim().parse().ok().and_then(Self::new).ok_or_else(|| {
            let cause = format!("the count {text:?} is not a whole number from 1 to {MAX_COUNT}");
            Problem::bad_request("bad-count", cause, "ask for a count in that range, in several requests if need be")
        })
    }

    pub fn get(self) -> u32 {
        self.0
    }
}

/// How an ID must route.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Routing {
    #[default]
    Any,
    Gene {
        key: ShardKey,
        shards: NonZeroU32,
    },
    Suffix(ShardKey),
}

pub struct Service {
    pub ids: Arc<Ids>,
    pub tracker: Arc<Tracker>,
    pub metrics: Metrics,
    pub sequences: Sequences,
    uuids: Uuids,
}

impl Service {
    pub fn new(ids: Arc<Ids>, tracker: Arc<Tracker>, sequences: Sequences) -> Self {
        Self { ids, tracker, metrics: Metrics::default(), sequences, uuids: Uuids::default() }
    }

    #[inline]
    pub async fn id(&self) -> Result<i64, Problem> {
        Ok(self.ids.one(Gene::ANY).await?)
    }

    pub async fn ids(&self, count: Count, routing: &Routing) -> Result<Listing, Problem> {
        let (gene, suffix) = match routing {
            Routing::Any => (Gene::ANY, None),
            Routing::Gene { key, shards } => (Gene::new(key, shards.get().into(), &self.ids.layout()?)?, None),
            Routing::Suffix(key) => (Gene::ANY, Some(key.suffix())),
        };
        Ok(Listing::of_ids(self.ids.many(Request { count: count.get(), gene }).await?, suffix))
    }

    pub fn uuids(&self, version: uuids::Version, count: Count) -> Listing {
        self.uuids.list(version, count.get() as usize, &self.ids)
    }

    pub fn status(&self) -> Status {
        Status { sequences: self.sequences.status(), ..self.tracker.status(&self.ids) }
    }
}

/// Takes a snowflake or a UUID apart.
pub fn describe(id: &str, suffixed: bool, shards: Option<NonZeroU32>, layout: &Layout) -> Result<Value, Problem> {
    if let Some(uuid) = uuids::describe(id) {
        return Ok(uuid);
    }
    Ok(serde_json::json!(Description::new(&shard::decode(id, suffixed, layout)?, shards, layout)))
}
