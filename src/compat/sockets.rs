//! Released names of `monitor::sockets`.

pub use crate::process::UNTRAPPED_SEND;
