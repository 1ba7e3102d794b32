//! What a pod needs to keep its lease: the calls to the API server, and the checkpoint.

pub mod checkpoint;
pub mod driver;
