//! Turning what a tool tries into violations.

pub mod sockets;
