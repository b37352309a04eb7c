//! The tool process: it confines itself, or in mode `off` becomes the caller, then waits for its command and runs it.

mod confined;
mod start;
mod unconfined;

pub(crate) use confined::{Confinement, Inherited, confined};
pub(crate) use unconfined::unconfined;
