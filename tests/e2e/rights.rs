//! What a caller may name, and what stays closed whatever it names.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

const TENANTS: &str = r#"{
  security: { sandbox: { filesystem: { deniedPaths: ["${workspace}/private/key", "**/vault/*.pem"] } } },
  agents: { list: [
    { id: "free", default: true, sandbox: { filesystem: { allowedPaths: ["${workspace}/out"] } } },
    { id: "a", workspace: "$SCRATCH/data/a" },
    { id: "wide", workspace: "$SCRATCH/data/wide", sandbox: { filesystem: { allowedPaths: ["$SCRATCH/data"] } } },
  ] },
  clients: [{ user: 61000, agents: ["*"], workspaceRoots: ["$SCRATCH/data"] }],
}"#;

fn tenants() -> Supervisor {
    let supervisor = Supervisor::start(TENANTS);
    for file in [
        "a/notes",
        "a/private/key",
        "a/private/open",
        "a/vault/k.pem",
        "a/vault/open",
        "wide/f",
        "free/f",
        "common",
    ] {
        supervisor.scratch.write(&format!("data/{file}"), file);
    }
    supervisor.scratch.write("elsewhere/f", "elsewhere");
    supervisor
}

/// Runs `command` as the listed client.
fn call(supervisor: &Supervisor, command: &str, mut fields: Value) -> Answer {
    (fields["tool"], fields["args"]) = ("execute_command".into(), json!({ "command": command }));
    supervisor.connect_as(USER).call(fields)
}

#[test]
fn a_grant_that_holds_another_agents_workspace_gives_nothing_of_it() {
    let supervisor = tenants();
    let wide = |command| call(&supervisor, command, json!({ "agentId": "wide" }));
    assert_eq!(wide("cat ../common").assert_clean().stdout(), "common");
    let [present, absent] = ["cat ../a/notes", "cat ../a/absent"].map(wide);
    for answer in [&present, &absent, &wide("ls ../a")] {
        assert_eq!(
            (answer.violations()[0].0, answer.stdout()),
            ("filesystem.denied", ""),
            "{answer:?}"
        );
    }
    assert_eq!(present.message().replace("notes", "absent"), absent.message());
}

#[test]
fn narrowing_or_mounting_a_workspace_uncovers_no_denied_file() {
    let supervisor = tenants();
    for (folder, denied) in [("private", "key"), ("vault", "k.pem")] {
        let path = supervisor.scratch.at(&format!("data/a/{folder}"));
        for (fields, at) in [
            (json!({ "agentId": "a", "workspace": path }), "."),
            (json!({ "agentId": "a", "mounts": [{ "source": path, "target": "/m" }] }), "/m"),
        ] {
            let answer = call(&supervisor, &format!("cat {at}/open {at}/{denied}"), fields);
            assert_eq!(answer.stdout(), format!("a/{folder}/open"), "{answer:?}");
            assert_eq!(answer.violations()[0].0, "filesystem.denied");
        }
    }
}

#[test]
fn a_symlink_does_not_lead_a_workspace_or_mount_out_of_the_clients_roots() {
    let supervisor = tenants();
    let at = |path| supervisor.scratch.at(path);
    symlink(at("elsewhere"), at("data/to-elsewhere")).unwrap();
    symlink(at("data/a"), at("data/to-a")).unwrap();
    let both = |path| {
        [
            json!({ "workspace": at(path) }),
            json!({ "mounts": [{ "source": at(path), "target": "/m" }] }),
        ]
    };
    for fields in both("data/free") {
        assert_eq!(call(&supervisor, "cat /m/f 2>/dev/null || cat f", fields).stdout(), "free/f");
    }
    for fields in
        ["elsewhere", "data/to-elsewhere", "data/to-a", "data/a", "data"].into_iter().flat_map(both)
    {
        let answer = call(&supervisor, "true", fields);
        assert!(
            answer.violations()[0].0 == "request" && answer.0["output"].is_null(),
            "{answer:?}"
        );
    }
}

#[test]
fn a_grant_in_a_requested_workspace_cannot_be_swapped_for_a_symlink() {
    let supervisor = tenants();
    let elsewhere = supervisor.scratch.at("elsewhere");
    supervisor.sh(&format!("ln -s {elsewhere} out")).assert_clean();
    let answer = supervisor.sh("cat out/f");
    assert_eq!(
        (answer.violations()[0].0, answer.stdout()),
        ("filesystem.outside", ""),
        "{answer:?}"
    );
}
