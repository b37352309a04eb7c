//! The file boundary.

mod grants;
mod protected;
mod spares;
