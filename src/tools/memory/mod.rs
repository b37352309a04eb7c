//! `memory_write` and `memory_search`.

mod entry;
mod query;
mod search;
mod write;

pub use entry::{ENTRIES, Holds, Memory, Shelf};
pub(super) use search::search;
pub(super) use write::write;
