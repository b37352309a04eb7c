//! A blocking client of the supervisor, and the `paddock` program built on it.
//!
//! It uses only `protocol` and `sys`, which keeps the program small and quick to start.
#![forbid(unsafe_code)]

mod connection;
mod endpoint;
mod error;
mod private;

pub use connection::{Connection, Receiver, Sender};
pub use endpoint::{Endpoint, Supervisor};
pub use error::Error;
pub use private::{PrivateOptions, PrivateSupervisor};
