//! Paddock runs an AI agent's tool calls in Linux sandboxes and names what was refused.

mod absence;
pub mod audit;
pub mod client;
mod compat;
pub mod egress;
#[doc(hidden)]
pub mod log;
pub mod mask;
pub mod metrics;
pub mod monitor;
pub mod operator;
pub mod policy;
mod process;
mod progress;
pub mod protocol;
pub mod sandbox;
pub mod state;
pub mod supervisor;
mod survey;
pub mod sync;
pub mod sys;
pub mod tools;
pub mod view;
