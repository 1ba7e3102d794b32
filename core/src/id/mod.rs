//! What a snowflake ID is, and how one is made from a window of timestamps.

pub mod generator;
pub mod layout;
pub mod shard;
pub mod spread;
pub mod terms;
pub mod text;
pub mod uuid;
pub mod workers;
