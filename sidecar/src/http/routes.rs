//! The routes. A request is checked in full before anything is drawn, so a bad one uses up no ID.

use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use percent_encoding::percent_decode_str;

use super::query::Query;
use super::reply::{self, Response, Style};
use super::{leaf, web_pages};
use crate::sequence::{self, Shape};
use crate::service::problem::Problem;
use crate::service::{self, Count, Service};

/// No route reads a body, but clients send `{}` and the like with a POST.
const MAX_BODY_BYTES: usize = 4 * 1024;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[inline]
pub async fn answer(request: Request<Incoming>, is_open_to_browsers: bool, service: &Service) -> Response {
    let is_one_id = request.uri().path_and_query().is_some_and(|target| target == "/v1/id");
    let answered = if is_open_to_browsers && let Err(problem) = web_pages::check(request.headers()) {
        Err(problem)
    } else if is_one_id && is_allowed(request.method()) && request.body().is_end_stream() {
        service.id().await.map(|id| Style::asked_in(request.headers()).id(id))
    } else {
        // Boxed, so that the common request does not pay to move the others' state about.
        Box::pin(route(request, service)).await
    };
    answered.unwrap_or_else(|problem| {
        service.metrics.count_refusal(&problem);
        let mut response = reply::problem(&problem);
        if problem.status == StatusCode::PAYLOAD_TOO_LARGE {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    })
}

fn is_allowed(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::POST)
}

async fn route(request: Request<Incoming>, service: &Service) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    if !is_allowed(&head.method) {
        let cause = format!("the method {} is not served", head.method);
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "bad-method", cause, "use GET or POST"));
    }
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 || Limited::new(body, MAX_BODY_BYTES).collect().await.is_err() {
        let cause = format!("the request's body is longer than {MAX_BODY_BYTES} bytes");
        let remedy = "send none: parameters go in the query string";
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "request-too-large", cause, remedy));
    }

    let style = Style::asked_in(&head.headers);
    let query = |known| Query::parse(head.uri.query(), known);
    let segments = head.uri.path().split('/').filter(|segment| !segment.is_empty());
    let given: Vec<_> = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    let lowered: Vec<_> = given.iter().map(|segment| segment.trim().to_ascii_lowercase()).collect();
    match lowered.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["v1", "id"] => {
            let routing = query(&["gene", "shards", "suffix"])?.routing()?;
            Ok(style.one(service.ids(Count::ONE, &routing).await?))
        }
        ["v1", "ids"] => {
            let query = query(&["count", "gene", "shards", "suffix"])?;
            let missing = || Problem::bad_request("bad-count", "the count is missing", "ask for /v1/ids?count=N");
            Ok(style.many(service.ids(query.count()?.ok_or_else(missing)?, &query.routing()?).await?))
        }
        ["v1", "uuid"] => {
            let query = query(&["version", "count"])?;
            Ok(match (query.uuid_version()?, query.count()?) {
                (version, Some(count)) => style.many(service.uuids(version, count)),
                (version, None) => style.one(service.uuids(version, Count::ONE)),
            })
        }
        ["v1", "sequences", _, "next"] => {
            let count = query(&["count"])?.count()?;
            let values = service.sequences.next(given[2].trim(), count.unwrap_or(Count::ONE), Shape::Text).await?;
            let values = sequence::listing(values);
            Ok(if count.is_some() { style.many(values) } else { style.one(values) })
        }
        ["v1", "decode", _] => {
            let query = query(&["shards", "suffixed"])?;
            let layout = service.ids.layout()?;
            Ok(reply::json(&service::describe(&given[2], query.flag("suffixed")?, query.shards()?, &layout)?))
        }
        ["v1", "status"] => Ok(reply::json(&serde_json::json!(service.status()))),
        ["api", "snowflake", "get", _] => leaf::answer(leaf::Route::Snowflake, service).await,
        ["api", "segment", "get", _] => leaf::answer(leaf::Route::Segment { key: given[3].trim() }, service).await,
        ["decodesnowflakeid"] => {
            leaf::answer(leaf::Route::Decode { query: head.uri.query().unwrap_or_default() }, service).await
        }
        _ => Err(no_route(
            head.uri.path(),
            "use /v1/id, /v1/ids?count=N, /v1/uuid, /v1/sequences/NAME/next, /v1/decode/ID or /v1/status",
        )),
    }
}

pub fn metrics(request: &Request<Incoming>, service: &Service) -> Response {
    let scraped = match request.uri().path() {
        "/metrics" => crate::service::metrics::scrape(service)
            .map_err(|error| Problem::unavailable("metrics-failed", error, "scrape again")),
        path => Err(no_route(path, "this port serves only /metrics; IDs are served on the pod's socket")),
    };
    match scraped {
        Ok(text) => reply::whole(HeaderValue::from_static(OPEN_METRICS), text),
        Err(problem) => reply::problem(&problem),
    }
}

fn no_route(path: &str, remedy: &'static str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "no-such-route", format!("there is no route {path:?}"), remedy)
}
