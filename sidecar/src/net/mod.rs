//! Sockets and connections, whichever protocol they carry.

pub mod connection;
pub mod listener;
pub mod socket;
pub mod stall;
