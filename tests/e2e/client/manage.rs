//! Showing, stopping and approving calls.

use serde_json::{Value, json};

use super::*;

#[test]
fn status_ps_and_cancel_show_and_stop_a_call() {
    let supervisor = Supervisor::with_sandbox("");
    let paddock = |args: &[&str]| run(&mut supervisor.paddock(args));
    assert!(paddock(&["status"]).stdout.contains("0 running"));
    let line = "touch ready; sleep 100 # \x1b[2J\nforged";
    let mut client = Started::until_ready(&supervisor, &mut sh(&supervisor, &[], line));
    let status: Value = serde_json::from_str(&paddock(&["status", "--json"]).stdout).unwrap();
    assert_eq!(status["payload"]["running"], 1);

    let table = paddock(&["ps"]).stdout;
    let [_heading, row] = table.lines().collect::<Vec<_>>()[..] else { panic!("{table}") };
    assert!(row.contains("running") && row.contains("sleep 100") && !row.contains('\x1b'), "{row}");
    let id = row.split(' ').next().unwrap();
    assert_eq!(paddock(&["cancel", id]).code, 0);
    assert_ne!(client.status(), 0);
    assert!(client.stderr().starts_with("paddock: cancelled: "));
    let again = paddock(&["cancel", id]);
    assert!(again.code == 125 && again.stderr.contains(id), "{again:?}");
}

#[test]
fn an_operator_approves_or_denies_a_retry() {
    let supervisor = Supervisor::with_sandbox("tools: { requireApproval: ['execute_command'] }");
    let paddock = |args: &[&str]| run(&mut supervisor.paddock(args));
    for (action, stdout) in [("approve", "ran\n"), ("deny", "")] {
        let refused = run(&mut sh(&supervisor, &[], "echo ran"));
        let listed = paddock(&["approvals"]).stdout;
        let id = listed.split(' ').next().unwrap();
        assert!(listed.contains("echo ran"), "{listed}");
        assert!(
            refused.code == 125 && refused.stderr.starts_with("paddock: approval_required: "),
            "{refused:?}"
        );
        assert!(refused.stderr.contains(id), "{refused:?}");

        assert_eq!(paddock(&[action, id]).code, 0);
        let request = json!({"approvalId": id}).to_string();
        let retried = run_with_input(
            &mut sh(&supervisor, &["--request-fd", "0"], "echo ran"),
            request.as_bytes(),
        );
        assert_eq!(retried.stdout, stdout, "{retried:?}");
    }
    assert_eq!(paddock(&["approve", "unknown"]).code, 125);
}

#[test]
fn yes_approves_tools_and_confirms_deletes() {
    let supervisor = Supervisor::with_sandbox("tools: { requireApproval: ['execute_command'] }");
    let file = supervisor.scratch.write("workspace/old", "");
    let ran = run(&mut sh(&supervisor, &["--yes"], "rm old"));
    assert!(ran.code == 0 && ran.stderr.is_empty() && !file.exists(), "{ran:?}");
}

#[test]
fn yes_is_only_one_of_two_approvers() {
    let supervisor =
        Supervisor::with_sandbox("tools: { requireDoubleApproval: ['execute_command'] }");
    let log = supervisor.scratch.at("stderr");
    let mut command = sh(&supervisor, &["--yes"], "touch ran");
    let mut client =
        Started::new(command.stdin(Stdio::null()).stderr(std::fs::File::create(&log).unwrap()));
    let said = || supervisor.scratch.read("stderr").unwrap();
    wait_until("it waits for another approver", || said().ends_with("`\n"));
    assert!(!supervisor.workspace.join("ran").exists());
    let id = said().trim_end_matches("`\n").rsplit(' ').next().unwrap().to_owned();
    assert_eq!(run(&mut supervisor.paddock(&["approve", &id, "--approver", "second"])).code, 0);
    assert_eq!(client.status(), 0);
    assert!(supervisor.workspace.join("ran").exists());
}
