//! Writing and reading a million audit records.

use std::process::Command;

use paddock::audit::{Audit, Caller, Client};
use paddock::mask::Detectors;
use paddock::policy::{Policy, Setup};
use paddock::protocol::{CommandOutput, Output, ToolCall, ToolResult};
use serde_json::json;

use crate::measure::*;
use crate::support::{Scratch, binary, shell, with};

const CALLS: usize = 500_000;
/// The readers' whole heap must fit in this.
const MEBIBYTES: usize = 16;

pub fn run() {
    let state = Scratch::new();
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
    lone_row("A call's two audit records", format!("{:.0} µs", samples.median() * 1000.0));

    for reader in ["show", "show --json", "verify"] {
        let mut command = Command::new("prlimit");
        command.arg(format!("--data={}", MEBIBYTES << 20)).arg(binary("paddockd")).arg("audit");
        command.args(reader.split(' ')).arg("--state-dir").arg(state.path());
        let mut samples = Samples::default();
        samples.time(|| execute(&mut command));
        let measure =
            format!("`audit {reader}`, {} records, data limited to {MEBIBYTES} MiB", 2 * CALLS);
        lone_row(&measure, format!("{:.1} s", samples.median() / 1000.0));
    }
}
