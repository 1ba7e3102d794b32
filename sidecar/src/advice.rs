//! What a caller is told with every error, whichever protocol carries it.

use std::fmt::Display;

/// An error that reaches callers. It displays as its cause.
pub trait Advise: Display {
    fn advice(&self) -> Advice;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    /// Callers' programs match on it, so it never changes.
    pub code: &'static str,
    pub remedy: &'static str,
    /// Present only where the same request may succeed later.
    pub retry_after_s: Option<u32>,
}

impl Advice {
    /// For an error that lasts until someone acts.
    pub fn lasting(code: &'static str, remedy: &'static str) -> Self {
        Self { code, remedy, retry_after_s: None }
    }

    /// For an error that may pass by itself.
    pub fn passing(code: &'static str, remedy: &'static str) -> Self {
        Self { code, remedy, retry_after_s: Some(1) }
    }
}
