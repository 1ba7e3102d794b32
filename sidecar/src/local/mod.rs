//! Local mode, where the files of one folder stand in for the API server.

pub mod counters;
pub mod manifests;
pub mod mark;
