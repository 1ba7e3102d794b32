//! Local mode, where the files of one folder stand in for the API server.

mod counter_files;
pub mod counters;
pub mod lock;
pub mod manifests;
pub mod mark;
pub mod watch;
