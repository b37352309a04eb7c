//! Released names that have moved or been split. Their old modules re-export them, and nothing else uses them.

pub mod sandbox;
pub mod sockets;
pub mod supervisor;
mod unwind;
