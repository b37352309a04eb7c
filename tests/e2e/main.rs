//! End-to-end tests: the real binaries on the real kernel, as root.


mod support;
mod audit;
mod client;
mod masking;
mod metrics;
mod network;
mod programs;
mod supervisor;
mod operator;
mod rights;
mod agents;
mod tools;
mod denials;
mod files;
mod ordinary;
mod processes;
mod quotas;
