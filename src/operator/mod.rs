//! The operator's tools: `check`, `config`, `explain`, `doctor`, `test` and `schema`.
#![forbid(unsafe_code)]

mod check;
mod doctor;
mod edit;
mod explain;
mod filesystems;
mod get;
mod key;
mod rehearsal;
mod schema;
mod suite;
mod test;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use crate::policy::{Policy, PolicyError, Setup};
use crate::protocol::printable;

/// `EX_USAGE`.
const USAGE: u8 = 64;
/// `EX_CONFIG`.
const BAD_FILE: u8 = 78;

/// The subcommands that `paddockd` offers beside `serve`.
#[derive(Subcommand)]
pub enum Command {
    /// Find mistakes in the policy, and warn of rules that do nothing or are risky
    ///
    /// Exits with 0, or with 78 after naming the file, line, key and remedy.
    Check(PolicyOption),
    /// Print or change the policy's values
    #[command(subcommand)]
    Config(Config),
    /// Say whether the policy allows something, and which rule and layer decide
    Explain(explain::Explain),
    /// Try each layer of the sandbox, and give a remedy for each that fails
    ///
    /// Exits with 1 if calls could not be served.
    Doctor(doctor::Doctor),
    /// Run profile tests: a policy, commands, and the results that they must have
    Test {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Print a JSON Schema
    Schema {
        #[arg(default_value = "policy")]
        of: schema::Subject,
    },
}

/// `paddockd config`.
#[derive(Subcommand)]
pub enum Config {
    /// Print effective values as JSON, with sizes in bytes and durations in milliseconds
    Get {
        /// Such as security.sandbox.resources.maxMemory, or resources.maxMemory for short
        key: Option<String>,
        /// Print the values that this agent runs under
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        #[command(flatten)]
        policy: PolicyOption,
    },
    /// Set one key, keeping the file's comments; an invalid result is not saved
    Set {
        /// Such as resources.maxMemory, or agents.list.partner.sandbox.mode
        key: String,
        /// JSON5, or plain text
        #[arg(allow_hyphen_values = true)]
        value: String,
        #[command(flatten)]
        policy: PolicyOption,
    },
}

/// Names the policy file.
#[derive(Args)]
pub struct PolicyOption {
    /// The policy file [default: /etc/paddock/policy.json5, or the standard profile without it]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

impl PolicyOption {
    fn load(&self) -> Result<Policy, Error> {
        Ok(Policy::load(self.config.as_deref(), &Setup::default())?)
    }
}

/// Why a tool could not do its job.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    File(#[from] PolicyError),
    /// The arguments make no sense.
    #[error("{0}")]
    Usage(String),
    #[error("cannot {step}: {cause}")]
    Io { step: String, cause: io::Error },
    #[error("{}", .0.failure().message)]
    Client(#[from] crate::client::Error),
    #[error(transparent)]
    Sandbox(#[from] crate::sandbox::Error),
}

impl Error {
    /// For `map_err`: names the step that failed.
    fn at<E: Into<io::Error>>(step: impl Into<String>) -> impl FnOnce(E) -> Error {
        move |cause| Error::Io { step: step.into(), cause: cause.into() }
    }
}

impl Command {
    /// Runs the tool and reports any error.
    pub fn run(self) -> ExitCode {
        let passed = match self {
            Command::Check(policy) => check::run(&policy).map(|()| true),
            Command::Config(Config::Get { key, agent, policy }) => {
                get::run(&policy, key.as_deref(), agent.as_deref()).map(|()| true)
            }
            Command::Config(Config::Set { key, value, policy }) => {
                edit::run(&policy, &key, &value).map(|()| true)
            }
            Command::Explain(explain) => explain.run(),
            Command::Doctor(doctor) => doctor.run(),
            Command::Test { files } => test::run(&files),
            Command::Schema { of } => say_json(of.schema().as_value()).map(|()| true),
        };
        match passed {
            Ok(passed) => u8::from(!passed).into(),
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => {
                ExitCode::FAILURE
            }
            Err(error) => {
                eprintln!("paddockd: {}", printable(&error.to_string()));
                match error {
                    Error::File(_) => BAD_FILE.into(),
                    Error::Usage(_) => USAGE.into(),
                    _ => ExitCode::FAILURE,
                }
            }
        }
    }
}

/// Prints one line, whatever characters it holds.
fn say(line: impl AsRef<str>) -> Result<(), Error> {
    writeln!(io::stdout(), "{}", printable(line.as_ref())).map_err(Error::at("print"))
}

fn say_json(value: &serde_json::Value) -> Result<(), Error> {
    // One write: standard output would otherwise be flushed at every line.
    io::stdout().write_all(format!("{value:#}\n").as_bytes()).map_err(Error::at("print"))
}

fn no_such_agent(policy: &Policy, id: &str) -> Error {
    let remedy = crate::policy::suggest(id, policy.agents().iter().map(|agent| agent.id.as_str()));
    Error::Usage(format!("the policy has no agent \"{id}\"; {remedy}"))
}
