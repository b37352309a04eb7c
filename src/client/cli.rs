//! The `paddock` program's command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};
use serde_json::{Map, Value};

use super::make::make;
use super::options::{CallOptions, json_object};
use super::report::{self, REFUSED};
use super::{Connection, Endpoint, Error, changes, jobs, manage, watch};
use crate::wire::{Tool, ToolCall};

/// Runs commands and tools in Paddock's sandbox, and says what was refused.
#[derive(Parser)]
#[command(name = "paddock", version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    action: Action,
}

const EXIT_STATUS: &str = "Exit status: the command's own (128+N for signal N, 126 if it cannot be run, \
127 if it is not found), 124 on the time limit, and 125 when Paddock refused or failed.";

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Run a command in a sandbox
    #[command(after_help = EXIT_STATUS)]
    Run(Run),
    /// Call one tool and print the tool-result line
    #[command(after_help = EXIT_STATUS)]
    Call {
        /// Such as read_file, write_file, list_files or memory_search
        tool: String,
        /// The tool's arguments as a JSON object, or - to read them from stdin
        args_json: Option<String>,
        #[command(flatten)]
        options: CallOptions,
    },
    /// List what calls have changed in this folder
    History(changes::History),
    /// Show what a call changed
    Diff(changes::Diff),
    /// Take a call's changes back
    Undo(changes::Undo),
    /// List a session's jobs, and the ports that it listens on
    Jobs(jobs::List),
    /// Print a job's output
    Logs(jobs::Logs),
    /// Stop a job and everything it started
    Stop(jobs::Stop),
    /// Give a session's port an address on this machine's loopback
    Expose(jobs::Expose),
    /// List the sessions whose sandboxes are alive
    Sessions(ServiceOptions),
    /// End a session's processes, jobs and exposed ports
    Close(jobs::Close),
    /// Show whether the supervisor is up, and how busy it is
    Status(ServiceOptions),
    /// Print calls, violations and questions as they happen
    Watch(ServiceOptions),
    /// Have the supervisor read its policy again, and print the warnings (needs root)
    Reload(ServiceOptions),
    /// List the calls that have not ended
    Ps(ServiceOptions),
    /// Stop a call and everything it started
    Cancel {
        #[command(flatten)]
        service: ServiceOptions,
        /// The ID that `paddock ps` shows, or the call's toolCallId
        id: String,
    },
    /// List the questions that wait for an answer
    Approvals(ServiceOptions),
    /// Let a waiting call, or its retry, go ahead
    Approve(Answer),
    /// Refuse a waiting call
    Deny(Answer),
}

#[derive(Parser)]
struct Run {
    /// The program and its arguments, run without a shell
    #[arg(trailing_var_arg = true, required_unless_present = "request_fd")]
    command: Vec<String>,
    /// Start it as a job of the session, and print the job's ID
    #[arg(long)]
    background: bool,
    #[command(flatten)]
    options: CallOptions,
}

#[derive(Args)]
struct ServiceOptions {
    /// The supervisor's socket [default: $PADDOCK_SOCKET, else /run/paddock/paddock.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Print the supervisor's answer as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Answer {
    #[command(flatten)]
    service: ServiceOptions,
    /// Who is answering; different names count as different approvers
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// The ID that `paddock approvals` shows
    id: String,
}

/// The command line's definition, for manual pages and shell completions.
pub fn command() -> clap::Command {
    Cli::command()
}

/// The whole program, from its arguments to its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    match parse(&arguments) {
        Ok(action) => perform(action).unwrap_or_else(|error| {
            report::complain("paddock", &error);
            REFUSED
        }),
        Err(usage) => {
            if let Some(word) = operators_command(&usage) {
                let advice =
                    format!("`{word}` is a command of paddockd: run `sudo paddockd {word}`");
                report::complain("paddock", &Error::Invalid(advice));
                return REFUSED;
            }
            let printed = usage.print();
            // Not clap's 2, which could be the command's own status.
            if usage.use_stderr() || printed.is_err() { REFUSED } else { 0 }
        }
    }
}

/// `run` is tried alone first, which spares each call the definitions of the other commands.
fn parse(arguments: &[OsString]) -> Result<Action, clap::Error> {
    if arguments.get(1).is_some_and(|word| word == "run")
        && let Ok(run) = Run::try_parse_from(&arguments[1..])
    {
        return Ok(Action::Run(run));
    }
    Cli::try_parse_from(arguments).map(|cli| cli.action)
}

/// The unknown command, if `paddockd` has it.
fn operators_command(usage: &clap::Error) -> Option<String> {
    let word = usage.get(clap::error::ContextKind::InvalidSubcommand)?.to_string();
    let known = [
        "serve", "init", "check", "config", "suggest", "explain", "doctor", "test", "schema",
        "audit",
    ];
    known.contains(&word.as_str()).then_some(word)
}

fn perform(action: Action) -> Result<u8, Error> {
    use crate::wire::Request::{ApprovalResponse, Approvals, Cancel, Ps, Reload, Sessions, Status};
    let response = |approval_id, approved, approver| ApprovalResponse {
        approval_id,
        approved,
        approver,
        unanswered: false,
    };
    let (service, request) = match action {
        Action::Run(it) if it.background => return jobs::start(&it.options, it.command),
        Action::Run(it) => return run(&it.options, it.command),
        Action::Call { options, tool, args_json } => return call(&options, &tool, args_json),
        Action::History(it) => return it.run(),
        Action::Diff(it) => return it.run(),
        Action::Undo(it) => return it.run(),
        Action::Jobs(it) => return it.run(),
        Action::Logs(it) => return it.run(),
        Action::Stop(it) => return it.run(),
        Action::Expose(it) => return it.run(),
        Action::Close(it) => return it.run(),
        Action::Sessions(service) => (service, Sessions {}),
        Action::Status(service) => (service, Status {}),
        Action::Ps(service) => (service, Ps { all_tools: true }),
        Action::Reload(service) => (service, Reload {}),
        Action::Watch(service) => {
            let connection = Connection::open(&Endpoint::service_socket(service.socket))?;
            return watch::watch(connection, service.json).map(|()| 0);
        }
        Action::Cancel { service, id } => (service, Cancel { id }),
        Action::Approvals(service) => (service, Approvals { all_tools: true }),
        Action::Approve(it) => (it.service, response(it.id, true, it.approver)),
        Action::Deny(it) => (it.service, response(it.id, false, it.approver)),
    };
    let connection = Connection::open(&Endpoint::service_socket(service.socket))?;
    manage::ask(connection, &request, service.json).map(|()| 0)
}

fn run(options: &CallOptions, command: Vec<String>) -> Result<u8, Error> {
    let mut args = Map::new();
    if !command.is_empty() {
        args.insert("argv".into(), command.into());
    }
    let call = options.build(Tool::ExecuteCommand.name(), args).map(|mut call| {
        call.stream = !options.json;
        // A line of Paddock's would spoil the screen of a program that has the terminal.
        call.stream_violations = call.stream && call.args.get("pty") != Some(&Value::Bool(true));
        call.input_acks = !call.args.get("stdin").is_some_and(Value::is_string);
        call
    });
    make(options, call, options.json, |_| String::new())
}

fn call(options: &CallOptions, tool: &str, args_json: Option<String>) -> Result<u8, Error> {
    let args = match args_json.as_deref() {
        None => Ok(Map::new()),
        Some("-") => super::options::read_object(0, "the arguments on stdin"),
        Some(text) => json_object(text.as_bytes(), "ARGS_JSON"),
    };
    let call = args.and_then(|args| options.build(tool, args));
    make(
        options,
        call.map(|call| ToolCall { stream: false, input_acks: false, ..call }),
        true,
        |_| String::new(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::command().debug_assert();
    }

    #[test]
    fn each_command_keeps_its_description_once_its_options_are_added() {
        let (listed, mut built) = (super::command(), super::command());
        built.build();
        for (before, after) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert!(before.get_about().is_some());
            assert_eq!(before.get_about(), after.get_about());
        }
    }
}
