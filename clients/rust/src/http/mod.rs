//! Requests to the sidecar, and what their replies mean.

mod pool;
mod reply;
pub mod routes;
mod stream;

use std::io::{ErrorKind as IoErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;

use crate::address::Address;
use crate::deadline::Deadline;
use crate::error::{Error, ErrorKind, Result, quote};
use crate::retry::{Backoff, Failure, Setback, Trouble};
use crate::value::Value;
use pool::Pool;
use reply::{ReadError, Reply};
use routes::Plain;
use stream::Stream;

/// The sidecar's short waits are guesses, so it is worth asking again even if the time left is shorter.
const LONGEST_GUESS: Duration = Duration::from_secs(10);

pub struct Transport {
    pub address: Address,
    pub pool: Pool,
    /// Each thread that fetches ahead holds a clone, so its count tells how many there are.
    pub ahead_threads: Arc<()>,
    host: String,
}

impl Transport {
    pub fn new(address: Address) -> Self {
        Self { host: address.host_header(), address, pool: Pool::default(), ahead_threads: Arc::default() }
    }

    /// Asks until the sidecar answers or refuses, or the time is up.
    pub fn get<T>(&self, target: &str, deadline: &Deadline, read: impl Fn(&Json) -> Option<T>) -> Result<T> {
        let (mut trouble, mut backoff) = (Trouble::default(), Backoff::new());
        while !deadline.is_over() {
            match self.get_once(target, deadline, &read) {
                Ok(answer) => return Ok(answer),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(setback)) => trouble.note(setback),
            }
            backoff.sleep(deadline);
        }
        Err(trouble.to_error(&self.address, deadline))
    }

    pub fn get_one(&self, plain: &Plain, deadline: &Deadline) -> Result<Value> {
        self.get(&plain.target, deadline, |json| plain.read_one(json))
    }

    pub fn get_many(&self, plain: &Plain, deadline: &Deadline) -> Result<Vec<Value>> {
        self.get(&plain.target, deadline, |json| plain.read_many(json))
    }

    pub fn get_once<T>(
        &self,
        target: &str,
        deadline: &Deadline,
        read: impl FnOnce(&Json) -> Option<T>,
    ) -> Result<T, Failure> {
        let reply = self.exchange(target, deadline).map_err(|error| self.failure_to_read(error, deadline))?;
        let json = if reply.status == 200 && routes::answers_in_text(target) {
            routes::lines_as_json(&reply.body)
        } else {
            serde_json::from_slice(&reply.body).ok()
        };
        let json = json.unwrap_or(Json::Null);
        if reply.status == 200 {
            return read(&json).ok_or_else(|| self.failure_of_stranger(&reply));
        }
        let Some(problem) = problem(reply.status, &json) else { return Err(self.failure_of_stranger(&reply)) };
        Err(match reply.retry_after.map(Duration::from_secs) {
            Some(wait) if wait <= LONGEST_GUESS.max(deadline.left()) => Failure::Passing(Setback::Problem(problem)),
            _ => Failure::Lasting(problem),
        })
    }

    fn exchange(&self, target: &str, deadline: &Deadline) -> Result<Reply, ReadError> {
        let (idle, loan) = self.pool.lend();
        let mut stream = idle.map_or_else(|| Stream::connect(&self.address, deadline), Ok)?;
        let accept = if routes::answers_in_text(target) { "text/plain" } else { "application/json" };
        let request = format!("GET {target} HTTP/1.1\r\nHost: {}\r\nAccept: {accept}\r\n\r\n", self.host);
        stream.until(deadline).write_all(request.as_bytes())?;
        let reply = reply::read(stream.until(deadline))?;
        if reply.is_reusable && (reply.status == 200 || reply.status >= 400) {
            self.pool.put_back(stream, loan);
        }
        Ok(reply)
    }

    fn failure_to_read(&self, error: ReadError, deadline: &Deadline) -> Failure {
        match error {
            ReadError::Foreign(what) => {
                Failure::Lasting(Error::bad_reply(None, format!("{} sent {what}", self.address)))
            }
            ReadError::Lost(cause) if cause.kind() == IoErrorKind::TimedOut && deadline.is_over() => {
                Failure::Passing(Setback::OutOfTime)
            }
            ReadError::Lost(cause) => {
                // The idle connections lead to the same process, which has probably ended.
                self.pool.close();
                Failure::Passing(Setback::Unreachable(cause.to_string()))
            }
        }
    }

    fn failure_of_stranger(&self, reply: &Reply) -> Failure {
        let Reply { status, body, .. } = reply;
        let detail = format!("the reply from {} is not a sidecar's: {status} {}", self.address, quote(body));
        if (502..=504).contains(status) {
            Failure::Passing(Setback::Unreachable(detail))
        } else {
            Failure::Lasting(Error::bad_reply(Some(*status), detail))
        }
    }
}

/// The sidecar's refusal, if that is what the body is.
fn problem(status: u16, json: &Json) -> Option<Error> {
    let (code, detail, remedy) = (json["code"].as_str()?, json["detail"].as_str()?, json["remedy"].as_str()?);
    Some(Error::new(ErrorKind::Refused, code, Some(status), detail.to_owned(), remedy))
}
