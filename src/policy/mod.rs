//! From a policy file and a request to a [`Plan`]. No system calls beyond reading files.
#![forbid(unsafe_code)]

pub mod network;
pub mod plan;

pub use plan::Plan;
