//! The supervisor's side of a sandbox. It runs as root.
//!
//! Each sandbox has a thread, which builds it, attends to its command and tears it down. So a tool that floods its
//! tripwire or listener keeps only that thread busy.

pub(crate) mod cgroup;
mod command;
mod create;
mod enforce;
mod execution;
mod handle;
pub(crate) mod idmap;
pub(crate) mod mounts;
mod namespaces;
mod poll;
mod pool;
mod requests;
mod sandboxes;
pub(crate) mod services;
pub(crate) mod spawner;
mod spec;
mod stdio;
mod threads;
mod unconfined;

pub(crate) use command::Command;
pub(crate) use handle::Sandbox;
pub use sandboxes::Sandboxes;
pub(crate) use spec::Spec;
