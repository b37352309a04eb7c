//! The verdict table.

use serde_json::json;

use crate::support::Supervisor;

const PASSWD: &str = "Access denied: /etc/passwd is outside the allowed sandbox path";

#[test]
fn a_failure_with_no_violation_is_the_commands_own_whatever_it_prints() {
    let supervisor = Supervisor::start("{}");
    let failed = supervisor.sh(&format!("echo '{PASSWD}' >&2; exit 3"));
    assert_eq!(failed.assert_error("command_failed")["output"]["exitCode"], 3);
    assert_eq!(failed.violations(), []);
    let killed = supervisor.sh("kill -KILL $$");
    let output = &killed.assert_error("command_failed")["output"];
    assert_eq!((&output["exitCode"], &output["signal"]), (&json!(null), &json!(9)));
    let missing = supervisor.tool("read_file", json!({"path": "missing"}));
    assert_eq!(missing.assert_error("tool_failed")["error"]["errno"], "ENOENT");
}

#[test]
fn a_failure_with_violations_has_the_message_of_the_likeliest_cause() {
    let supervisor = Supervisor::start("{}");
    assert_eq!(
        supervisor.sh("cat /etc/passwd").assert_error("sandbox_violation").message(),
        PASSWD
    );
    let two = supervisor.sh("touch /usr/share/paddock-case; cat /etc/passwd");
    let write = two.assert_violation("filesystem.readOnly", "/usr/share/paddock-case");
    two.assert_violation("filesystem.outside", "/etc/passwd");
    assert_eq!(two.assert_error("sandbox_violation").message(), write["message"]);
    let read = supervisor.tool("read_file", json!({"path": "/etc/passwd"}));
    assert_eq!(read.assert_error("sandbox_violation").message(), PASSWD);
}

#[test]
fn on_violation_decides_about_a_command_that_hides_its_error() {
    let supervisor = Supervisor::start("{}");
    let run = |setting: &str, line: &str| {
        supervisor.reload(&format!("{{security: {{sandbox: {{onViolation: '{setting}'}}}}}}"));
        supervisor.sh("true").assert_clean();
        let result = supervisor.sh(&format!("cat /etc/passwd 2>/dev/null; {line}"));
        result.assert_violation("filesystem.outside", "/etc/passwd");
        result
    };
    assert_eq!(run("report", "true")["success"], true);
    assert_eq!(run("fail", "echo on").assert_error("sandbox_violation").stdout(), "on\n");
    let killed = run("kill", "sleep 600; echo on");
    assert_eq!((killed.assert_error("sandbox_violation").message(), killed.stdout()), (PASSWD, ""));
}

#[test]
fn a_denied_tool_never_starts() {
    let supervisor = Supervisor::with_sandbox("tools: { denied: ['execute_command'] }");
    let refused = supervisor.sh("touch ran");
    refused.assert_error("sandbox_violation").assert_violation("tools.denied", "execute_command");
    assert!(refused["output"].is_null() && !supervisor.workspace.join("ran").exists());
    supervisor.tool("write_file", json!({"path": "ran", "content": ""})).assert_clean();
}

#[test]
fn the_output_limit_stops_the_call_and_keeps_the_output_so_far() {
    let supervisor = Supervisor::with_sandbox("resources: { maxOutputSize: '1KB' }");
    let exact = supervisor.sh("yes | head -c 1000; yes | head -c 24 >&2");
    assert_eq!(exact.assert_clean()["output"]["truncated"], false);
    for line in ["yes | head -c 1025", "yes | head -c 9000000; sleep 600"] {
        let over = supervisor.sh(line);
        let violation = over.assert_rule("resources.maxOutputSize");
        assert_eq!(over.assert_error("sandbox_violation").message(), violation["message"]);
        assert_eq!((over.stdout(), over.violations().len()), (&*"y\n".repeat(512), 1));
        assert_eq!(over["output"]["truncated"], true);
    }
}
