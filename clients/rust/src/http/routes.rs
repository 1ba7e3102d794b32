//! The sidecar's routes: what to ask, and how the plain ones answer.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value as Json;

use crate::arguments::{Count, Routing};
use crate::decoded::DecodeOptions;
use crate::value::{Scheme, Shape, Value, is_decimal, parse_number};

pub const STATUS: &str = "/v1/status";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

pub fn block(scheme: &Scheme, shape: Shape, count: u64) -> String {
    match scheme {
        Scheme::Snowflake => format!("/v1/block?count={count}"),
        Scheme::Uuid7 => format!("/v1/block?count={count}&uuid=7"),
        Scheme::Uuid4 => format!("/v1/block?count={count}&uuid=4"),
        Scheme::Sequence(key) => {
            let integers = if shape == Shape::Number { "&integers=true" } else { "" };
            format!("/v1/block?count={count}&sequence={}{integers}", encode(key.as_str()))
        }
    }
}

pub fn decode(id: &str, options: DecodeOptions) -> String {
    let shards = options.shards.map(|shards| format!("&shards={shards}")).unwrap_or_default();
    format!("/v1/decode/{}?suffixed={}{shards}", encode(id), options.suffixed)
}

/// An older sidecar does not escape a serial's prefix in JSON.
pub fn answers_in_text(target: &str) -> bool {
    target.starts_with("/v1/sequences/")
}

/// A sequence's values, as JSON would have them. Each is a word with a count in it, which another server's "OK" is not.
pub fn lines_as_json(body: &[u8]) -> Option<Json> {
    let lines: Vec<_> = std::str::from_utf8(body).ok()?.lines().collect();
    let is_value = |line: &&str| line.contains(|c: char| c.is_ascii_digit()) && !line.contains(char::is_whitespace);
    let only = if let [only] = lines[..] { Some(only) } else { None };
    lines.iter().all(is_value).then(|| serde_json::json!({"id": only, "ids": lines}))
}

/// A request for values that are not held. Without a count it uses the route for one, which batches never hold up.
pub struct Plain {
    pub target: String,
    count: Option<Count>,
    parse: fn(&str) -> Option<Value>,
}

impl Plain {
    pub fn of_scheme(scheme: &Scheme, count: Option<Count>) -> Self {
        let and_count = count.map(|count| format!("&count={}", count.get())).unwrap_or_default();
        let only_count = and_count.replace('&', "?");
        let target = match scheme {
            Scheme::Snowflake => format!("{}{only_count}", id_route(count)),
            Scheme::Uuid7 => format!("/v1/uuid?version=7{and_count}"),
            Scheme::Uuid4 => format!("/v1/uuid?version=4{and_count}"),
            Scheme::Sequence(key) => format!("/v1/sequences/{}/next{only_count}", encode(key.as_str())),
        };
        Self { target, count, parse: if matches!(scheme, Scheme::Snowflake) { as_number } else { as_text } }
    }

    pub fn of_routing(routing: &Routing, count: Option<Count>) -> Self {
        let and_count = count.map(|count| format!("&count={}", count.get())).unwrap_or_default();
        let route = id_route(count);
        match routing {
            Routing::Gene { key, shards } => {
                Self { target: format!("{route}?gene={key}&shards={shards}{and_count}"), count, parse: as_number }
            }
            Routing::Suffix { key } => {
                Self { target: format!("{route}?suffix={key}{and_count}"), count, parse: as_digits }
            }
        }
    }

    pub fn read_one(&self, json: &Json) -> Option<Value> {
        (self.parse)(json["id"].as_str()?)
    }

    pub fn read_many(&self, json: &Json) -> Option<Vec<Value>> {
        let values = json["ids"].as_array().filter(|values| Some(values.len()) == self.count.map(Count::get))?;
        values.iter().map(|value| (self.parse)(value.as_str()?)).collect()
    }
}

fn id_route(count: Option<Count>) -> &'static str {
    if count.is_some() { "/v1/ids" } else { "/v1/id" }
}

fn as_number(text: &str) -> Option<Value> {
    parse_number(text).map(Value::Number)
}

fn as_digits(text: &str) -> Option<Value> {
    is_decimal(text).then(|| Value::Text(text.to_owned()))
}

fn as_text(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| Value::Text(text.to_owned()))
}
