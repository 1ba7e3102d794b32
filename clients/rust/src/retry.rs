//! Asking again. That is safe, because a reply that was lost only leaves a gap.

use std::time::Duration;

use crate::address::Address;
use crate::deadline::Deadline;
use crate::error::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// How one request failed.
#[derive(Debug)]
pub enum Failure {
    Lasting(Error),
    Passing(Setback),
}

/// A failure after which the client asks again.
#[derive(Debug)]
pub enum Setback {
    /// The sidecar said that waiting helps.
    Problem(Error),
    /// No sidecar answered, for this reason.
    Unreachable(String),
    /// The call's time ran out during the request.
    OutOfTime,
}

/// What went wrong so far, for the error if the time runs out.
#[derive(Default)]
pub struct Trouble {
    last_problem: Option<Error>,
    last_cause: Option<String>,
}

impl Trouble {
    pub fn note(&mut self, setback: Setback) {
        match setback {
            Setback::Problem(problem) => {
                self.last_cause = Some(problem.detail().to_owned());
                self.last_problem = Some(problem);
            }
            Setback::Unreachable(cause) => self.last_cause = Some(cause),
            // The last request may have had a microsecond. The one before it says more.
            Setback::OutOfTime => {}
        }
    }

    pub fn to_error(&self, address: &Address, deadline: &Deadline) -> Error {
        let cause = self.last_cause.as_deref().unwrap_or("no reply came");
        let detail = format!("no ID from snowlease at {address} within {:?}: {cause}", deadline.timeout());
        let (code, status, remedy) = match &self.last_problem {
            Some(problem) => (problem.code(), problem.status(), problem.remedy()),
            None => ("unreachable", None, "check that the sidecar runs, and SNOWLEASE_URL or SNOWLEASE_SOCKET"),
        };
        Error::new(ErrorKind::Unavailable, code, status, detail, remedy)
    }
}

/// The pause before the next request.
pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub fn sleep(&mut self, deadline: &Deadline) {
        deadline.sleep(self.0);
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
    }
}
