//! The only place where the plugin reads a clock. Commands that reach a cluster decide by the API server's instead.

#![allow(clippy::disallowed_methods)]

use snowlease_core::time::UnixMs;

pub fn wall() -> UnixMs {
    UnixMs(jiff::Timestamp::now().as_millisecond())
}
