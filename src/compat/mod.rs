//! Released names that have moved or been split. Their old modules re-export them, and nothing else uses them.

pub mod monitor;
pub mod quota;
pub mod sandbox;
pub mod sockets;
pub mod supervisor;
pub mod tools;
mod unwind;
pub mod view;
