//! Paddock's supervisor and the operator's tools.
#![cfg_attr(not(test), no_main)]

mod cli;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ContextKind;
use paddock::policy::Widening;
use paddock::{client, egress, sandbox, supervisor, tools};

use cli::{Cli, Command, Serve};

/// `EX_CONFIG`, on which the service is not restarted.
const BAD_POLICY: u8 = 78;

#[cfg(not(test))]
paddock::entry!(main);

fn main(arguments: Vec<OsString>) -> u8 {
    // An `ExitCode` does not give its number away.
    let code = run(&arguments);
    (0..u8::MAX).find(|&status| code == status.into()).unwrap_or(u8::MAX)
}

fn run(arguments: &[OsString]) -> ExitCode {
    paddock::worker::dispatch(arguments);
    let first = arguments.get(1).and_then(|word| word.to_str());
    match first {
        Some(sandbox::SPAWNER_COMMAND) => sandbox::spawner_main(tools::main),
        Some(egress::WORKER_COMMAND) => egress::worker_main(),
        Some(sandbox::SUBREAPER_COMMAND) => return sandbox::subreaper_main(tools::main),
        _ => {}
    }
    match Cli::try_parse_from(arguments)
        .unwrap_or_else(|usage| redirected(usage, first).exit())
        .command
    {
        Command::Serve(arguments) => serve(arguments),
        Command::Operator(command) => command.run(),
        Command::Audit(command) => command.run(),
    }
}

/// The same mistake, or if `paddock` has the unknown command, one that says so.
fn redirected(usage: clap::Error, first: Option<&str>) -> clap::Error {
    let word = usage.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
    match word.filter(|word| {
        first == Some(word) && client::cli::command().find_subcommand(word).is_some()
    }) {
        Some(word) => {
            let advice = format!("`{word}` is a command of paddock: run `paddock {word}`\n");
            clap::Error::raw(usage.kind(), advice)
        }
        None => usage,
    }
}

fn serve(arguments: Serve) -> ExitCode {
    let Serve { config, socket, state_dir, log, private, .. } = arguments;
    paddock::log::init(if private { tracing::Level::ERROR } else { log });
    let widening = Widening {
        allowed_paths: arguments.allow_path,
        read_only_paths: arguments.read_only,
        allowed_hosts: arguments.allow_host,
    };
    let options = supervisor::Options { config, socket, state_dir, private, widening };
    match supervisor::serve_with_profile(options, arguments.profile.as_deref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("paddockd: {error}");
            match error {
                supervisor::Error::Policy(_) => BAD_POLICY.into(),
                _ => ExitCode::FAILURE,
            }
        }
    }
}
