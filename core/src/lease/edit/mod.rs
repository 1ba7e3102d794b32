//! Which changes to pools are let in. The webhook asks about one write, and the chart's hooks about a whole release.
//!
//! A cluster cannot see the others, so its pools' ranges are all that keeps their IDs apart. A change that looks like a
//! lost or mixed-up file is therefore refused until an administrator has confirmed it.

mod error;
mod moves;
mod neighbours;
mod pools;
mod release;
mod write;

pub use self::error::EditError;
pub use self::moves::{CONFIRMATION_ANNOTATION, Move, Suspicion};
pub use self::neighbours::Overlap;
pub use self::pools::{StoredPool, WrittenPool};
pub use self::release::{Release, check_release};
pub use self::write::check_write;
