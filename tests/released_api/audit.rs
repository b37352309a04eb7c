use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use clap::{FromArgMatches, Subcommand};
use paddock::audit::{
    Audit, AuditError, AuditSettings, Caller, Client, Command, Head, PolicyCause, Trail,
};
use paddock::mask::Detectors;
use paddock::protocol::{Stream, ToolCall, ToolResult};
use serde::Serialize;

use crate::check::{AutoTraits, implements, of, sendable};

fn head_type() {
    implements!(Head: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + Display + FromStr<Err = &'static str>);
}

fn command_type(value: Command) {
    match &value {
        Command::Show { state_dir, json, filter: _ } => {
            of(state_dir).is::<PathBuf>();
            of(json).is::<bool>();
        }
        Command::Verify { state_dir, head } => {
            of(state_dir).is::<PathBuf>();
            of(head).is::<Option<Head>>();
        }
    }
    let _: fn(Command) -> ExitCode = Command::run;
    implements!(Command: AutoTraits + Clone + Debug + FromArgMatches + Subcommand);
}

fn client_type(value: Client) {
    let Client { uid, pid } = &value;
    of(uid).is::<u32>();
    of(pid).is::<Option<i32>>();
    implements!(Client: AutoTraits + Clone + Copy + Debug + Serialize);
}

fn policy_cause_type(value: PolicyCause) {
    match &value {
        PolicyCause::Start => {}
        PolicyCause::Reload => {}
    }
    implements!(PolicyCause: AutoTraits + Clone + Copy + Debug + Serialize);
}

fn caller_type<'a>(value: Caller<'a>) {
    let Caller { client, agent, session, policy } = &value;
    of(client).is::<Client>();
    of(agent).is::<Option<&'a str>>();
    of(session).is::<Option<&'a str>>();
    of(policy).is::<&'a str>();
    implements!(Caller<'static>: AutoTraits);
}

fn trail_type() {
    let _: fn(&mut Trail, &Path) = Trail::workspace;
    let _: fn(&mut Trail, &[String]) = Trail::approved;
    let _: fn(&mut Trail, &[String]) -> Result<(), AuditError> = Trail::start;
    let _: fn(&mut Trail, Stream, &[u8]) = Trail::output;
    let _: fn(&Trail, &ToolResult) -> Result<(), AuditError> = Trail::finish;
    implements!(Trail: AutoTraits);
}

fn audit_settings_reexport(value: AuditSettings) {
    of(&value).is::<paddock::policy::AuditSettings>();
}

fn audit_error_type() {
    implements!(AuditError: Send + Sync + Unpin + Debug + std::error::Error + Display);
    implements!(paddock::supervisor::Error: From<AuditError>);
}

fn audit_type() {
    let _: fn(&Path, paddock::policy::AuditSettings) -> Result<Audit, AuditError> = Audit::open;
    let _: fn(&Audit, paddock::policy::AuditSettings) = Audit::configure;
    let _: fn(&Audit) -> paddock::policy::AuditSettings = Audit::settings;
    let _: fn(&Audit, Caller<'_>, &ToolCall, &Detectors) -> Trail = Audit::call;
    let _: fn(&Audit, PolicyCause, &str, Option<&str>) -> Result<(), AuditError> = Audit::policy;
    let _: fn(&Audit) = Audit::flush;
    let _: fn(&Audit) = Audit::tidy;
    implements!(Audit: AutoTraits + Clone);
}

async fn audit_maintain(this: Audit) {
    sendable(Audit::maintain(this)).await
}
