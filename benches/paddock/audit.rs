//! Writing and reading a million audit records.

use std::process::Command;

use paddock::audit::{Audit, Caller, Client};
use paddock::mask::Detectors;
use paddock::policy::{Policy, Setup};
use paddock::protocol::{CommandOutput, Output, ToolCall, ToolResult};
use serde_json::json;

use crate::build::Build;
use crate::measure::*;
use crate::support::{Scratch, shell, with};

const CALLS: usize = 500_000;
/// The readers' whole heap must fit in this.
const MEBIBYTES: usize = 16;

pub const READERS: [&str; 3] = ["show", "show --json", "verify"];

pub fn run() {
    let state = Scratch::new();
    lone_row("A call's two audit records", format!("{:.0} µs", fill(&state) * 1000.0));
    for reader in READERS {
        let measure =
            format!("`audit {reader}`, {} records, data limited to {MEBIBYTES} MiB", 2 * CALLS);
        lone_row(&measure, format!("{:.1} s", read(&Build::this(), &state, reader) / 1000.0));
    }
}

/// Writes the log, and gives the median of a call's milliseconds.
pub fn fill(state: &Scratch) -> f64 {
    let policy = Policy::parse("policy", "{}", &Setup::default()).unwrap();
    let audit = Audit::open(state.path(), policy.settings.audit).unwrap();
    let call: ToolCall =
        serde_json::from_value(with(shell("git status"), json!({"toolCallId": "1"}))).unwrap();
    let stdout = "On branch main\nnothing to commit, working tree clean\n".to_owned();
    let output = Some(Output::Command(CommandOutput { stdout, ..Default::default() }));
    let result = ToolResult { success: true, output, ..Default::default() };
    let mut samples = Samples::default();
    for _ in 0..CALLS {
        samples.time(|| {
            let client = Client { uid: 0, pid: Some(1) };
            let caller = Caller {
                client,
                agent: Some("main"),
                session: Some("0/main/key/chat"),
                policy: &policy.digest,
            };
            let mut trail = audit.call(caller, &call, &Detectors::default());
            trail.start(&[]).and_then(|()| trail.finish(&result)).unwrap();
        });
    }
    samples.median()
}

/// The milliseconds that one of [`READERS`] takes.
pub fn read(build: &Build, state: &Scratch, reader: &str) -> f64 {
    let mut command = Command::new("prlimit");
    command.arg(format!("--data={}", MEBIBYTES << 20)).arg(build.0.join("paddockd")).arg("audit");
    command.args(reader.split(' ')).arg("--state-dir").arg(state.path());
    milliseconds(|| execute(&mut command))
}
