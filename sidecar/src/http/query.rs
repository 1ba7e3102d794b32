//! A request's parameters. One that a route does not know is refused: a misspelt `shards` would silently misroute rows.

use std::num::NonZeroU32;

use crate::service::problem::Problem;
use crate::service::uuids::Version;
use crate::service::{Count, Routing};

pub struct Query(Vec<(String, String)>);

fn bad_parameter(cause: impl ToString, remedy: &'static str) -> Problem {
    Problem::bad_request("bad-parameter", cause, remedy)
}

impl Query {
    pub fn parse(query: Option<&str>, known: &[&str]) -> Result<Self, Problem> {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query.unwrap_or_default())
            .map_err(|error| bad_parameter(error, "write parameters as NAME=VALUE, joined by &"))?;
        let mut query = Self(Vec::with_capacity(pairs.len()));
        // Browsers' libraries add `_` to defeat caches.
        for (name, value) in pairs.into_iter().filter(|(name, _)| name != "_") {
            let name = name.trim().to_ascii_lowercase();
            if !known.contains(&name.as_str()) {
                let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                let cause = format!("this route has no parameter {name:?}; it takes {takes}");
                return Err(bad_parameter(cause, "check the spelling; for several IDs, use /v1/ids?count=N"));
            }
            if query.get(&name).is_some() {
                return Err(bad_parameter(format!("the parameter {name} is given twice"), "give it once"));
            }
            query.0.push((name, value));
        }
        Ok(query)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn count(&self) -> Result<Option<Count>, Problem> {
        self.get("count").map(Count::parse).transpose()
    }

    pub fn shards(&self) -> Result<Option<NonZeroU32>, Problem> {
        let parse = |text: &str| {
            let cause = format!("shards {text:?} is not a whole number of 1 or more");
            text.trim().parse().map_err(|_| Problem::bad_request("bad-shards", cause, "pass the number of shards"))
        };
        self.get("shards").map(parse).transpose()
    }

    pub fn routing(&self) -> Result<Routing, Problem> {
        match (self.get("gene"), self.shards()?, self.get("suffix")) {
            (None, None, None) => Ok(Routing::Any),
            (Some(key), Some(shards), None) => Ok(Routing::Gene { key: key.parse()?, shards }),
            (None, None, Some(key)) => Ok(Routing::Suffix(key.parse()?)),
            (_, _, Some(_)) => Err(bad_parameter("suffix excludes gene and shards", "pass suffix=KEY alone")),
            _ => Err(bad_parameter("gene and shards need each other", "pass gene=KEY&shards=N")),
        }
    }

    pub fn uuid_version(&self) -> Result<Version, Problem> {
        let text = self.get("version").unwrap_or("7");
        match text.trim().trim_start_matches(['v', 'V']).parse() {
            Ok(7) => Ok(Version::TimeOrdered),
            Ok(4) => Ok(Version::Random),
            _ => Err(Problem::bad_request(
                "bad-version",
                format!("there is no UUID version {text:?} here"),
                "use 7 or 4",
            )),
        }
    }

    pub fn flag(&self, name: &str) -> Result<bool, Problem> {
        match self.get(name).map(|value| value.trim().to_ascii_lowercase()).as_deref() {
            Some("" | "true" | "1" | "yes") => Ok(true),
            None | Some("false" | "0" | "no") => Ok(false),
            Some(other) => Err(bad_parameter(format!("{name} is {other:?}"), "pass true or false")),
        }
    }
}
