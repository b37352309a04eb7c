//! The options of `run` and `call`, and the call that they describe.

use std::io::Read;
use std::os::fd::RawFd;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Map, Value, json};

use super::causes::{Causes, PolicyPlace};
use super::stdio::Patient;
use super::{Endpoint, Error, PrivateOptions, PrivateSupervisor, Supervisor, locate, terminal};
use crate::sys::inherited;
use crate::wire::{MAX_LINE, Tool, ToolCall};

/// The key of the session that a workspace has by default: its path.
const WORKSPACE_SESSION: &str = "${workspace}";

// The options that choose a supervisor. A doc comment would become the description of each command that has them.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Supervisor")]
pub struct SupervisorOptions {
    /// The supervisor's socket [default: $PADDOCK_SOCKET, else /run/paddock/paddock.sock]
    #[arg(long, value_name = "PATH", conflicts_with = "config")]
    socket: Option<PathBuf>,
    /// Start a private supervisor with this policy file (needs root)
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Start from this profile, such as developer (private supervisor only)
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Also allow reading and writing here (private supervisor only)
    #[arg(long, value_name = "PATH")]
    allow_path: Vec<PathBuf>,
    /// Also allow reading here (private supervisor only)
    #[arg(long, value_name = "PATH")]
    read_only: Vec<PathBuf>,
    /// Also allow connecting to this host (private supervisor only)
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
}

impl SupervisorOptions {
    /// Words violations so that a fix applies to `supervisor`, which these options have started.
    #[doc(hidden)]
    pub fn causes(&self, supervisor: &Supervisor) -> Causes {
        Causes::new(match (&self.config, supervisor) {
            (Some(file), _) => PolicyPlace::File(file.clone()),
            (None, Supervisor::Private(_)) => PolicyPlace::Flags,
            (None, Supervisor::Service(_)) => PolicyPlace::Service,
        })
    }

    /// The supervisor that they choose on this machine, started if it is a private one.
    pub fn start(&self) -> Result<Supervisor, Error> {
        match (self.choose()?, self.profile.as_deref()) {
            (endpoint, None) => endpoint.start(),
            (Endpoint::Private(options), profile) => {
                PrivateSupervisor::start_with_profile(&options, profile).map(Supervisor::Private)
            }
            (Endpoint::Service(socket), Some(_)) => Err(Error::Invalid(format!(
                "--profile applies only to a private supervisor, not to the one at {}; set \
                 security.sandbox.mode in its policy file, or use --config",
                socket.display()
            ))),
        }
    }

    /// That supervisor, not yet started. An [`Endpoint`] cannot hold `--profile`, which is an error here.
    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        match self.profile {
            Some(_) => Err(Error::Invalid("this program does not take --profile".into())),
            None => self.choose(),
        }
    }

    pub(super) fn choose(&self) -> Result<Endpoint, Error> {
        let private = PrivateOptions {
            config: self.config.clone(),
            allow_paths: self.allow_path.clone(),
            read_only: self.read_only.clone(),
            allow_hosts: self.allow_host.clone(),
            directory: None,
        };
        Endpoint::choose(self.socket.clone(), private)
    }
}

// The options of a command that is one tool's call. They find the session and the workspace as `run` does.
#[derive(Args)]
pub(super) struct ScopeOptions {
    /// Act as this agent of the policy file
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// The folder that the commands worked in [default: the named agent's own, else the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The session [default: the workspace's]
    #[arg(long, value_name = "NAME")]
    pub session: Option<String>,
    /// Answer yes to this call's questions
    #[arg(long, short)]
    yes: bool,
    /// Print only the tool-result line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    supervisor: SupervisorOptions,
}

impl From<ScopeOptions> for CallOptions {
    fn from(
        ScopeOptions { agent, workspace, session, yes, json, supervisor }: ScopeOptions,
    ) -> Self {
        CallOptions { agent, workspace, session, yes, json, supervisor, ..Default::default() }
    }
}

#[derive(Args, Default)]
pub(super) struct CallOptions {
    /// Act as this agent of the policy file
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Narrow the policy with this profile, such as strict
    #[arg(long, value_name = "PROFILE")]
    mode: Option<String>,
    /// The folder to work in [default: the named agent's own, else the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Run in this session [default under lifetime "session": one for each workspace]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Use a sandbox of this call's own, whatever the lifetime
    #[arg(long, conflicts_with = "session")]
    no_session: bool,
    /// Shorten the time limit, as in 30s, 5m or 1500 (milliseconds)
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Set a variable for the command
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Answer yes to this call's questions
    #[arg(long, short)]
    pub yes: bool,
    /// Never ask at the terminal
    #[arg(long, conflicts_with = "yes")]
    no_ask: bool,
    /// Repeat a call that has been approved since, under this ID
    #[arg(long, value_name = "ID")]
    approval_id: Option<String>,
    /// Print only the tool-result line
    #[arg(long)]
    pub json: bool,
    /// Give the command a terminal of its own
    #[arg(long, short)]
    tty: bool,
    /// Read other fields of the call from this descriptor, as a JSON object
    #[arg(long, value_name = "N")]
    request_fd: Option<RawFd>,
    #[command(flatten)]
    pub supervisor: SupervisorOptions,
}

impl CallOptions {
    /// The call: the fields from `--request-fd`, and over them the command line's.
    /// `approvals` is left true unless the caller has ruled out questions.
    pub fn build(&self, tool: &str, args: Map<String, Value>) -> Result<ToolCall, Error> {
        let mut call = self.requested(tool)?;
        call.args.extend(args);
        call.agent_id = self.agent.clone().or(call.agent_id);
        call.mode = self.mode.clone().or(call.mode);
        call.approval_id = self.approval_id.clone().or(call.approval_id);
        call.session_key = self.session.clone().or(call.session_key);
        if !self.no_session {
            call.default_session_key.get_or_insert(WORKSPACE_SESSION.into());
        }
        call.approvals &= !self.no_ask;
        if let Some(timeout) = &self.timeout {
            let limit = timeout.parse::<u64>().map_or_else(|_| json!(timeout), Value::from);
            call.resources.insert("maxExecutionTime".into(), limit);
        }
        self.choose_workspace(&mut call)?;
        if tool == Tool::ExecuteCommand.name() {
            self.complete_command(&mut call.args)?;
        } else if self.tty || !self.env.is_empty() {
            return Err(Error::Invalid(format!("--env and -t are for commands, not for {tool}")));
        }
        Ok(call)
    }

    fn requested(&self, tool: &str) -> Result<ToolCall, Error> {
        let tool_call_id = format!("paddock-{}", std::process::id());
        let Some(fd) = self.request_fd else {
            let tool = tool.into();
            return Ok(ToolCall { tool_call_id, tool, approvals: true, ..ToolCall::default() });
        };
        let mut fields = read_object(fd, &format!("the request on descriptor {fd}"))?;
        if fields.entry("tool").or_insert(tool.into()) != tool {
            return Err(Error::Invalid(format!("the request names another tool than {tool}")));
        }
        fields.entry("toolCallId").or_insert(tool_call_id.into());
        fields.entry("approvals").or_insert(true.into());
        serde_json::from_value(fields.into())
            .map_err(|error| Error::Invalid(format!("the request is not a call: {error}")))
    }

    fn choose_workspace(&self, call: &mut ToolCall) -> Result<(), Error> {
        if let Some(named) = self.workspace.as_ref().or(call.workspace.as_ref()) {
            call.workspace = Some(locate(named)?);
        } else if call.default_workspace.is_none() {
            let here = std::env::current_dir();
            if call.agent_id.is_some() || call.session.is_some() || call.session_key.is_some() {
                call.default_workspace = here.ok();
            } else {
                call.workspace = Some(here.map_err(Error::at("find the current directory"))?);
            }
        }
        Ok(())
    }

    fn complete_command(&self, args: &mut Map<String, Value>) -> Result<(), Error> {
        let pty = self.tty || args.get("pty") == Some(&Value::Bool(true));
        if pty {
            args.insert("pty".into(), true.into());
            if let Some(size) = terminal::size() {
                args.insert("size".into(), json!(size));
            }
        }
        // A terminal's type is the one thing that the command learns of the caller's environment.
        let term = std::env::var("TERM").ok().filter(|_| pty && terminal::size().is_some());
        if term.is_none() && self.env.is_empty() {
            return Ok(());
        }
        let Value::Object(env) = args.entry("env").or_insert(json!({})) else {
            return Err(Error::Invalid("args.env must be an object of names and values".into()));
        };
        if let Some(term) = term {
            env.entry("TERM").or_insert(term.into());
        }
        env.extend(self.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
        Ok(())
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write it as NAME=VALUE"),
    }
}

/// Reads an inherited descriptor to its end, as one JSON object.
pub(super) fn read_object(fd: RawFd, what: &str) -> Result<Map<String, Value>, Error> {
    let mut bytes = Vec::new();
    inherited::descriptor(fd)
        .and_then(|fd| Patient(fd).take(MAX_LINE as u64 + 1).read_to_end(&mut bytes))
        .map_err(Error::at(format!("read {what}")))?;
    if bytes.len() > MAX_LINE {
        return Err(Error::TooLong);
    }
    json_object(&bytes, what)
}

/// Parses a JSON object, with or without a byte-order mark.
pub(super) fn json_object(bytes: &[u8], what: &str) -> Result<Map<String, Value>, Error> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
        .map_err(|error| Error::Invalid(format!("{what} must be one JSON object: {error}")))
}
