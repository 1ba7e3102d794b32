//! Key patterns: one sequence that stands for many keys.
//!
//! Each key gets an ordinary counter at its first use, and [`life`](super::life) runs it as it runs any other. So a count
//! belongs to its namespace and key, whichever sequence serves it. What a pattern adds is kept in counters too, under keys
//! with a space, which no caller can ask for:
//!
//! - The pattern's **root** has its settings, its floor and the date before which keys are closed. It is stopped like any
//!   counter, and while it is, no new key opens. It outlives its sequence, and what it says holds for later patterns.
//! - The **record** notes each key's counter before that can be used, as a plain sequence's annotation does. A root notes
//!   the record in turn, so a record that was lost or restored stops it.
//! - The **desk** is where pods, which can create nothing, read what is on offer and ask for a key.

mod calendar;
mod date;
mod desk;
mod keys;
mod overlap;
mod plan;
mod readiness;
mod record;
mod rivalry;
mod roots;
mod syntax;

pub use desk::{DESK_KEY, Verdict, verdict_on};
pub use plan::{MOST_KEYS, Patterns, Step};
pub use readiness::KeyReport;
pub use record::entries_of;
pub use syntax::{KeyPattern, PatternError};

/// What a counter is for, as its key tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role<'a> {
    /// It has the count of this key.
    Count,
    Root(&'a str),
    Page(usize),
    Desk,
}

impl<'a> Role<'a> {
    pub fn of(key: &'a str) -> Self {
        match key.split_once(' ') {
            _ if key == DESK_KEY => Self::Desk,
            Some(("pattern", text)) => Self::Root(text),
            Some(("record", number)) => number.parse().map_or(Self::Count, Self::Page),
            _ => Self::Count,
        }
    }
}

/// The key of the root of the pattern with this text.
pub fn root_key(pattern: &str) -> String {
    format!("pattern {}", pattern.trim())
}
