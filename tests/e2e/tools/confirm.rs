//! `delete: "confirm"`, the standard profile's default.

use super::*;
use crate::support::{shell, with};

/// Makes the call, and answers the one question that it must ask.
fn answering(paddock: &Supervisor, call: Value, approved: bool) -> Answer {
    let mut client = paddock.connect();
    let id = client.start(paddock.in_workspace(with(call, json!({"approvals": true}))));
    let question = client.expect("approval-request");
    client.send(
        "approval-response",
        json!({"approvalId": question["approvalId"], "approved": approved}),
    );
    client.result(&id)
}

#[test]
fn everyday_work_in_an_existing_project_asks_nothing() {
    let paddock = Supervisor::start("{}");
    paddock.scratch.write("workspace/src/app.py", "print('one')\n");
    let git = "git -c user.name=t -c user.email=t@example.org";
    // Each line is a call of its own, so what it replaces existed before it.
    for line in [
        &format!("git init -qb main . && git add . && {git} commit -qm one"),
        &format!(
            "git switch -qc topic && echo 1 > src/extra.py && git add . && {git} commit -qm two"
        ),
        "git switch -q main && test ! -e src/extra.py",
        "python3 -m compileall -q src",
        "sed -i s/one/two/ src/app.py",
        "python3 -m compileall -qf src && rm -rf src/__pycache__",
        &format!("{git} commit -qam three && git gc -q"),
        "echo x > own && rm own && mkdir -p made/sub && rm -r made",
    ] {
        paddock.sh(line).assert_clean();
    }
    write(&paddock, "src/app.py", "saved").assert_clean();
}

#[test]
fn removing_what_was_there_asks_once() {
    let paddock = Supervisor::start("{}");
    for call in [shell("rm -rf src"), json!({"tool": "delete_directory", "args": {"path": "src"}})]
    {
        paddock.scratch.write("workspace/src/a", "a");
        paddock.scratch.write("workspace/src/b", "b");
        let unasked = paddock.connect().call(paddock.in_workspace(call.clone()));
        let violation = unasked.assert_error("sandbox_violation").assert_rule("filesystem.delete");
        assert!(violation["hint"].as_str().unwrap().contains("--yes"), "{violation}");
        answering(&paddock, call.clone(), false).assert_rule("filesystem.delete");
        assert_eq!(names(paddock.workspace.join("src")), ["a", "b"]);

        answering(&paddock, call, true).assert_clean();
        assert!(names(&paddock.workspace).is_empty());
    }
}
