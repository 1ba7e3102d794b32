//! The replies of Meituan's Leaf, for callers that were written against it.

use http::StatusCode;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use snowlease_core::id::shard;

use super::reply::{self, Response, Style};
use crate::sequence::{self, Shape};
use crate::service::problem::Problem;
use crate::service::{Count, Service};

pub enum Route<'a> {
    /// Leaf takes a key here too, and ignores it.
    Snowflake,
    Segment {
        key: &'a str,
    },
    Decode {
        query: &'a str,
    },
}

/// Leaf's callers know one failure, 500. The body still names the cause.
pub async fn answer(route: Route<'_>, service: &Service) -> Result<Response, Problem> {
    let answered = match route {
        Route::Snowflake => service.id().await.map(|id| Style::Text.id(id)),
        Route::Segment { key } => {
            let values = service.sequences.next(key, Count::ONE, Shape::Text).await;
            values.map(|values| Style::Text.one(sequence::listing(values)))
        }
        Route::Decode { query } => decode(query, service),
    };
    answered.map_err(|problem| Problem { status: StatusCode::INTERNAL_SERVER_ERROR, ..problem })
}

fn decode(query: &str, service: &Service) -> Result<Response, Problem> {
    let bad_id = |cause: &dyn ToString| Problem::bad_request("bad-id", cause.to_string(), "pass ?snowflakeId=ID");
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).map_err(|error| bad_id(&error))?;
    let id = pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case("snowflakeId"));
    let (_, id) = id.ok_or_else(|| bad_id(&"the ID is missing"))?;
    let parts = shard::decode(id, false, &service.ids.layout()?)?.parts;
    let time = Timestamp::from_millisecond(parts.time.0).map_err(|error| bad_id(&error))?.to_zoned(TimeZone::system());
    Ok(reply::json(&serde_json::json!({
        "timestamp": format!("{}({})", parts.time.0, time.strftime("%Y-%m-%d %H:%M:%S%.3f")),
        "sequenceId": parts.sequence.to_string(),
        "workerId": parts.worker_id.to_string(),
    })))
}
