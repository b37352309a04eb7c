use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, FromArgMatches, Subcommand};
use paddock::operator::{Command, Config, PolicyOption};

use crate::check::{AutoTraits, implements, of};

fn command_type(value: Command) {
    match &value {
        Command::Check(field0) => of(field0).is::<PolicyOption>(),
        Command::Config(field0) => of(field0).is::<Config>(),
        Command::Explain(_) => {}
        Command::Doctor(_) => {}
        Command::Test { files } => of(files).is::<Vec<PathBuf>>(),
        Command::Schema { of: _ } => {}
    }
    let _: fn(Command) -> ExitCode = Command::run;
    implements!(Command: AutoTraits + FromArgMatches + Subcommand);
}

fn config_type(value: Config) {
    match &value {
        Config::Get { key, agent, policy } => {
            of(key).is::<Option<String>>();
            of(agent).is::<Option<String>>();
            of(policy).is::<PolicyOption>();
        }
        Config::Set { key, value, policy } => {
            of(key).is::<String>();
            of(value).is::<String>();
            of(policy).is::<PolicyOption>();
        }
    }
    implements!(Config: AutoTraits + FromArgMatches + Subcommand);
}

fn policy_option_type() {
    implements!(PolicyOption: AutoTraits + FromArgMatches + Args);
}
