//! Calls to the API server that have a deadline and return its clock.
//!
//! The lease rules take the time from each reply's `Date` header, which `kube::Api` drops. The client must be built with
//! `default_retry` off: a compare-and-swap that is sent twice conflicts with itself.

use std::marker::PhantomData;
use std::time::Duration;

use http::header::DATE;
use http_body_util::BodyExt;
use kube::api::{DeleteParams, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{Request, Status};
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use snowlease_core::lease::model::{Failure, Version};
use snowlease_core::time::UnixMs;

const TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_SIZE: u32 = 500;

/// A reply, and the API server's clock when it was sent, cut down to a whole second.
#[derive(Clone, Debug)]
pub struct Dated<T> {
    pub value: T,
    pub date: UnixMs,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Box<Status>),
    #[error("the API server did not answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the API server cannot be reached: {}", causes(.0))]
    Unreachable(Box<kube::Error>),
    #[error("the request cannot be built: {0}")]
    Request(#[from] kube::core::request::Error),
    #[error("the object does not fit its type: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the API server's reply has no usable Date header; a proxy in between may have removed it")]
    Undated,
    #[error("the API server ended a watch at once")]
    WatchEnded,
    #[error("{0} has a finalizer, so it is not deleted yet; remove the finalizer")]
    Lingers(String),
}

/// An error with all that led to it. HTTP clients keep the telling part, such as "connection refused", at the bottom.
fn causes(error: &kube::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let text = chain.last().map(ToString::to_string).unwrap_or_default();
    if text.contains("certificate not valid yet") || text.contains("certificate expired") {
        return format!("{text}; check this node's clock");
    }
    text
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Unreachable(Box::new(other)),
        }
    }
}

impl ApiError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 404)
    }

    /// Whether another writer created or changed the object first.
    pub fn is_lost_race(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 409)
    }

    /// Whether the API server does not accept the caller's token.
    pub fn is_unauthorized(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 401)
    }

    /// What a failed compare-and-swap means for the rules.
    pub fn failure(&self) -> Failure {
        if self.is_not_found() || self.is_lost_race() { Failure::Conflict } else { Failure::Unknown }
    }
}

/// The API server's versions of one resource are increasing numbers. 0 stands for an object that was never stored.
pub fn version_of(object: &impl Resource) -> Version {
    Version(object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0))
}

pub struct DatedApi<K> {
    client: Client,
    request: Request,
    kind: PhantomData<fn() -> K>,
}

impl<K> Clone for DatedApi<K> {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), request: self.request.clone(), kind: PhantomData }
    }
}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned> DatedApi<K> {
    pub fn all(client: Client) -> Self {
        Self { client, request: Request::new(K::url_path(&(), None)), kind: PhantomData }
    }

    pub fn namespaced(client: Client, namespace: &str) -> Self {
        Self { client, request: Request::new(K::url_path(&(), Some(namespace))), kind: PhantomData }
    }

    pub async fn get(&self, name: &str) -> Result<Dated<K>, ApiError> {
        self.send(self.request.get(name, &GetParams::default())?).await
    }

    pub async fn list(&self, params: &ListParams) -> Result<Dated<ObjectList<K>>, ApiError> {
        self.send(self.request.list(params)?).await
    }

    /// Every page of a list. The pages are one snapshot, so the date is the first one's.
    pub async fn list_all(&self, params: ListParams) -> Result<Dated<Vec<K>>, ApiError> {
        let params = params.limit(PAGE_SIZE);
        let Dated { value: mut page, date } = self.list(&params).await?;
        let mut items = Vec::new();
        loop {
            items.append(&mut page.items);
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = self.list(&params.clone().continue_token(&token)).await?.value,
                None => return Ok(Dated { value: items, date }),
            }
        }
    }

    pub async fn create(&self, object: &K) -> Result<Dated<K>, ApiError>
    where
        K: Serialize,
    {
        self.send(self.request.create(&PostParams::default(), serde_json::to_vec(object)?)?).await
    }

    /// A merge patch. With `metadata.resourceVersion` in it, it is a compare-and-swap.
    pub async fn patch(&self, name: &str, patch: &Value) -> Result<Dated<K>, ApiError> {
        self.send(self.request.patch(name, &PatchParams::default(), &Patch::Merge(patch))?).await
    }

    pub async fn patch_status(&self, name: &str, patch: &Value) -> Result<Dated<K>, ApiError> {
        self.send(self.request.patch_subresource("status", name, &PatchParams::default(), &Patch::Merge(patch))?).await
    }

    /// A compare-and-swap. It succeeds only if this very version is gone, and returns the reply's date.
    pub async fn delete_unchanged(&self, name: &str, version: Version) -> Result<UnixMs, ApiError> {
        let preconditions = Preconditions { resource_version: Some(version.0.to_string()), uid: None };
        let request = self.request.delete(name, &DeleteParams::default().preconditions(preconditions))?;
        let Dated { value, date } = self.send::<Value>(request).await?;
        let lingers = value["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty());
        if lingers { Err(ApiError::Lingers(name.to_owned())) } else { Ok(date) }
    }

    async fn send<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<Dated<T>, ApiError> {
        let (date, body) = within(TIMEOUT, exchange(&self.client, request)).await?;
        Ok(Dated { value: serde_json::from_slice(&body)?, date })
    }
}

/// Gives a call a deadline, which `kube` does not.
pub async fn within<T, E>(limit: Duration, call: impl Future<Output = Result<T, E>>) -> Result<T, ApiError>
where
    ApiError: From<E>,
{
    Ok(tokio::time::timeout(limit, call).await.map_err(|_| ApiError::TimedOut(limit))??)
}

async fn exchange(client: &Client, request: http::Request<Vec<u8>>) -> Result<(UnixMs, Vec<u8>), ApiError> {
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = Vec::from(body.collect().await?.to_bytes());
    if !head.status.is_success() {
        let plain = |_| Status::failure(String::from_utf8_lossy(&body).trim(), "Unknown");
        let status = serde_json::from_slice(&body).unwrap_or_else(plain);
        return Err(ApiError::Refused(status.with_code(head.status.as_u16()).boxed()));
    }
    let date = head.headers.get(DATE).ok_or(ApiError::Undated)?;
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).map_err(|_| ApiError::Undated)?;
    Ok((UnixMs(date.as_millisecond()), body))
}
