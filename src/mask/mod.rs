//! Replaces private data in what tools return with placeholders, and restores it in what they are given.
//!
//! This is hygiene and no boundary: a tool that encodes a value gets it past every detector.
//!
//! Under `paddockd`, the searching (`finder`, `search`, `pattern`, `matches` and the built-in detectors) runs in a text
//! worker, without privilege. The supervisor checks the places that it reports, keeps the table and does the replacing.
#![forbid(unsafe_code)]

mod builtin;
mod call;
mod detectors;
mod email;
mod error;
mod finder;
mod finding;
mod masker;
mod matches;
mod numbers;
mod pattern;
mod placeholder;
mod remote;
mod search;
mod secrets;
mod stream;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod wire;

pub use detectors::Detectors;
pub use error::MaskError;
pub(crate) use finder::Finder;
pub use finding::MAX_VALUE;
pub use masker::Masker;
pub use stream::{InputStream, OutputStream};
pub use tables::Tables;
