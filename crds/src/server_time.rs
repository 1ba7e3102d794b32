//! The API server's own clock, for a decision that cannot be taken back.
//!
//! A proxy, as often stands between a person and a cluster, may put its own time in a reply's `Date` header. It leaves
//! the body alone. Every user may ask who they are; the answer is stamped by the API server, and nothing is stored.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Client, ResourceExt};
use serde::de::Error;
use snowlease_core::time::UnixMs;

use crate::api::{ApiError, DatedApi};

/// Cut down to a whole second.
pub async fn server_time(client: &Client) -> Result<UnixMs, ApiError> {
    let review = DatedApi::all(client.clone()).create(&SelfSubjectReview::default()).await?.value;
    let stamp = review.creation_timestamp().ok_or_else(|| serde_json::Error::missing_field("creationTimestamp"))?;
    Ok(UnixMs(stamp.0.as_millisecond()))
}
