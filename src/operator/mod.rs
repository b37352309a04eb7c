//! The operator's tools: `check`, `config`, `explain`, `doctor`, `test` and `schema`.
#![forbid(unsafe_code)]

mod check;
mod command;
mod doctor;
mod edit;
mod error;
mod explain;
mod filesystems;
mod get;
mod key;
mod policy_option;
mod print;
pub(crate) mod probe;
mod rehearsal;
mod schema;
mod suite;
mod test;

pub use command::{Command, Config};
use error::{Error, no_such_agent};
pub use policy_option::PolicyOption;
use print::{say, say_json};
