//! Names every item that the first release made public, by its path and with its signature. It passes by compiling.
//!
//! An error here means that a released program would break. Keep the name in `src/compat`; do not edit these files.
#![allow(dead_code, clippy::type_complexity, clippy::too_many_arguments)]

mod audit;
mod check;
mod client;
mod egress;
mod mask;
mod metrics;
mod modules;
mod monitor;
mod operator;
mod policy;
mod policy_file;
mod policy_network;
mod policy_plan;
mod protocol;
mod sandbox;
mod state;
mod supervisor;
mod sync;
mod sys;
mod tools;
mod view;
