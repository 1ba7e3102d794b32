//! The client for programs that run on Tokio.

use std::fmt::Display;

use tokio::runtime::Handle;

use crate::arguments::{Count, Routing, SequenceKey, id_to_decode};
use crate::backend::Backend;
use crate::client::Snowlease;
use crate::deadline::{Cancel, Deadline};
use crate::decoded::{DecodeOptions, Decoded};
use crate::error::{Error, Result};
use crate::status::Status;
use crate::text::TextFormat;
use crate::value::{Form, Scheme};

/// A [`Snowlease`] with async calls, for the feature `tokio`. It shares values and their order with the client that it
/// is made from.
///
/// A call takes from the block in hand if it can, and otherwise waits on one of Tokio's threads for blocking work.
/// Dropping its future ends that wait, and at worst leaves a gap.
///
/// ```
/// use snowlease_client::{AsyncSnowlease, Fake};
///
/// # let runtime = tokio::runtime::Builder::new_current_thread().build()?;
/// # runtime.block_on(async {
/// let ids = AsyncSnowlease::from(Fake::new().client());
/// assert!(ids.next_id().await? < ids.next_id().await?);
/// # Ok::<(), snowlease_client::Error>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct AsyncSnowlease(Snowlease);

impl From<Snowlease> for AsyncSnowlease {
    fn from(client: Snowlease) -> Self {
        Self(client)
    }
}

impl AsyncSnowlease {
    /// See [`Snowlease::from_env`].
    pub fn from_env() -> Result<Self> {
        Snowlease::from_env().map(Self)
    }

    /// See [`Snowlease::next_id`].
    pub async fn next_id(&self) -> Result<i64> {
        self.one(&Scheme::Snowflake).await
    }

    /// See [`Snowlease::next_ids`].
    pub async fn next_ids(&self, count: usize) -> Result<Vec<i64>> {
        self.many(&Scheme::Snowflake, count).await
    }

    /// See [`Snowlease::next_text_id`].
    pub async fn next_text_id(&self, format: TextFormat) -> Result<String> {
        format.encode(self.next_id().await?)
    }

    /// See [`Snowlease::next_text_ids`].
    pub async fn next_text_ids(&self, count: usize, format: TextFormat) -> Result<Vec<String>> {
        format.encode_all(self.next_ids(count).await?)
    }

    /// See [`Snowlease::next_gene_id`].
    pub async fn next_gene_id(&self, key: impl Display, shards: u32) -> Result<i64> {
        let routing = Routing::gene(key, shards)?;
        self.off_runtime(move |backend, deadline| backend.draw_routed(&routing, deadline)).await
    }

    /// See [`Snowlease::next_gene_ids`].
    pub async fn next_gene_ids(&self, key: impl Display, shards: u32, count: usize) -> Result<Vec<i64>> {
        let (routing, count) = (Routing::gene(key, shards)?, Count::new(count)?);
        self.off_runtime(move |backend, deadline| backend.draw_many_routed(&routing, count, deadline)).await
    }

    /// See [`Snowlease::next_suffix_id`].
    pub async fn next_suffix_id(&self, key: impl Display) -> Result<String> {
        let routing = Routing::suffix(key)?;
        self.off_runtime(move |backend, deadline| backend.draw_routed(&routing, deadline)).await
    }

    /// See [`Snowlease::next_suffix_ids`].
    pub async fn next_suffix_ids(&self, key: impl Display, count: usize) -> Result<Vec<String>> {
        let (routing, count) = (Routing::suffix(key)?, Count::new(count)?);
        self.off_runtime(move |backend, deadline| backend.draw_many_routed(&routing, count, deadline)).await
    }

    /// See [`Snowlease::sequence`].
    pub fn sequence(&self, key: &str) -> Result<AsyncSequence> {
        Ok(AsyncSequence { client: self.clone(), scheme: Scheme::Sequence(SequenceKey::new(key)?) })
    }

    /// See [`Snowlease::next_value`].
    pub async fn next_value(&self, key: &str) -> Result<String> {
        self.one(&Scheme::Sequence(SequenceKey::new(key)?)).await
    }

    /// See [`Snowlease::next_uuid`].
    pub async fn next_uuid(&self) -> Result<String> {
        self.one(&Scheme::Uuid7).await
    }

    /// See [`Snowlease::next_uuids`].
    pub async fn next_uuids(&self, count: usize) -> Result<Vec<String>> {
        self.many(&Scheme::Uuid7, count).await
    }

    /// See [`Snowlease::next_uuid_v4`].
    pub async fn next_uuid_v4(&self) -> Result<String> {
        self.one(&Scheme::Uuid4).await
    }

    /// See [`Snowlease::next_uuids_v4`].
    pub async fn next_uuids_v4(&self, count: usize) -> Result<Vec<String>> {
        self.many(&Scheme::Uuid4, count).await
    }

    /// See [`Snowlease::decode`].
    pub async fn decode(&self, id: impl Display) -> Result<Decoded> {
        self.decode_with(id, DecodeOptions::default()).await
    }

    /// See [`Snowlease::decode_with`].
    pub async fn decode_with(&self, id: impl Display, options: DecodeOptions) -> Result<Decoded> {
        let id = id_to_decode(id, options)?;
        self.off_runtime(move |backend, deadline| backend.decode(&id, options, deadline)).await
    }

    /// See [`Snowlease::status`].
    pub async fn status(&self) -> Result<Status> {
        self.off_runtime(Backend::status).await
    }

    /// See [`Snowlease::close`].
    pub async fn close(&self) {
        let close = |backend: &Backend, _: &Deadline| {
            backend.close();
            Ok(())
        };
        if self.off_runtime(close).await.is_err() {
            // There is no runtime left to hold up.
            self.0.close();
        }
    }

    async fn one<T: Form>(&self, scheme: &Scheme) -> Result<T> {
        if let Some(taken) = self.0.backend.take(scheme) {
            return taken;
        }
        let scheme = scheme.clone();
        self.off_runtime(move |backend, deadline| backend.draw(&scheme, deadline)).await
    }

    async fn many<T: Form>(&self, scheme: &Scheme, count: usize) -> Result<Vec<T>> {
        let count = Count::new(count)?;
        if let Some(taken) = self.0.backend.take_many(scheme, count) {
            return taken;
        }
        let scheme = scheme.clone();
        self.off_runtime(move |backend, deadline| backend.draw_many(&scheme, count, deadline)).await
    }

    async fn off_runtime<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Backend, &Deadline) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let backend = self.0.backend.clone();
        let on_drop = CancelOnDrop(Cancel::default());
        let deadline = backend.deadline().or_on(on_drop.0.clone());
        if let Backend::Fake(_) = *backend {
            return call(&backend, &deadline);
        }
        let runtime = Handle::try_current().map_err(no_runtime)?;
        runtime.spawn_blocking(move || call(&backend, &deadline)).await.map_err(no_runtime)?
    }
}

/// A runtime that shuts down waits for its blocking work, so that must end when its future does.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn no_runtime(cause: impl Display) -> Error {
    let remedy = "await it on a Tokio runtime that is running, or use the blocking Snowlease";
    Error::setting(format!("the call has no thread to wait on: {cause}"), remedy)
}

/// A [`Sequence`](crate::Sequence) with async calls, from [`AsyncSnowlease::sequence`].
#[derive(Clone, Debug)]
pub struct AsyncSequence {
    client: AsyncSnowlease,
    scheme: Scheme,
}

impl AsyncSequence {
    /// See [`Sequence::next_value`](crate::Sequence::next_value).
    pub async fn next_value(&self) -> Result<String> {
        self.client.one(&self.scheme).await
    }

    /// See [`Sequence::next_number`](crate::Sequence::next_number).
    pub async fn next_number(&self) -> Result<i64> {
        self.client.one(&self.scheme).await
    }

    /// See [`Sequence::next_values`](crate::Sequence::next_values).
    pub async fn next_values(&self, count: usize) -> Result<Vec<String>> {
        self.client.many(&self.scheme, count).await
    }
}
