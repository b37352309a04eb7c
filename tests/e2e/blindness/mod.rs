//! A look at the host that fails is never taken to mean that nothing is there.

mod confinement;
pub mod tracer;

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"{ security: { sandbox: {
  filesystem: {
    allowedPaths: ["$SCRATCH/other"],
    deniedPaths: ["${workspace}/certs/**/*.pem"],
    readOnlyPaths: ["${workspace}/docs/fixed"],
  },
  resources: { maxSessionDisk: "1MB" },
} } }"#;

/// A limit on descriptors under which a supervisor can open nothing.
pub const ALL_IN_USE: usize = 8;

fn furnished(policy: &str) -> Supervisor {
    let scratch = Scratch::new();
    for file in [".git/config", "near/.git/config", "certs/deep/a.pem", "docs/fixed", "plain"] {
        scratch.write(&format!("workspace/{file}"), "content");
    }
    scratch.dir("workspace/.git/modules/library");
    scratch.write("other/tree/first", "content");
    scratch.write("other/tree/second", "content");
    Supervisor::start_in(scratch, policy, &[])
}

/// From now on `call` fails with `errno` on `path`, in the supervisor and in all that it starts.
fn fail(supervisor: &mut Supervisor, call: &str, path: &str, errno: &str) {
    let (trace, inject) = (format!("--trace={call}"), format!("--inject={call}:error={errno}"));
    supervisor.restart_under(&[
        "strace",
        "-Dfqq",
        "-o/dev/null",
        "-P",
        path,
        &trace,
        &inject,
        "--",
    ]);
}

#[test]
fn a_call_does_not_start_while_what_it_must_protect_cannot_be_seen() {
    let mut supervisor = furnished(POLICY);
    supervisor.sh("true").assert_clean();
    let mut started = Vec::new();
    for (call, path, errno) in [
        ("getdents64", "workspace/certs/deep", "EIO"),
        ("getdents64", "workspace", "EIO"),
        ("openat", "workspace", "EMFILE"),
        ("statx", "workspace/.git", "ESTALE"),
        ("statx", "workspace/near/.git", "EIO"),
        ("statx", "workspace/.git/modules", "EIO"),
        ("getdents64", "workspace/.git/modules", "EIO"),
        // As on NFS, where root is a stranger and the tool is not.
        ("statx", "workspace/.git", "EACCES"),
        ("openat2", "workspace/.git/hooks", "EACCES"),
        ("openat2", "workspace/docs/fixed", "EACCES"),
        // The owner's home, whose keys are denied.
        ("openat", "/etc/passwd", "EMFILE"),
        // Left out, these would be blamed on the tool.
        ("openat2", "other", "EMFILE"),
        ("getdents64", "/etc", "EIO"),
    ] {
        let path = supervisor.scratch.at(path);
        fail(&mut supervisor, call, &path, errno);
        let answer = supervisor.sh("echo ran");
        if answer["error"]["code"] != "sandbox_unavailable" || !answer["output"].is_null() {
            started.push(format!("{call} {path} {errno}"));
        }
    }
    assert_eq!(started, [""; 0]);
}

#[test]
fn a_folder_that_is_closed_to_root_fails_no_call_unless_a_rule_leads_through_it() {
    let mut supervisor = furnished(
        "{ security: { sandbox: { filesystem: { deniedPaths: ['$SCRATCH/other/tree'] } } } }",
    );
    for (call, path) in [("statx", "workspace/near/.git"), ("openat2", "other/tree")] {
        let path = supervisor.scratch.at(path);
        fail(&mut supervisor, call, &path, "EACCES");
        supervisor.sh("true").assert_clean();
    }
}

#[test]
fn a_tools_link_to_what_cannot_be_seen_does_not_close_its_workspace() {
    let policy = "{ security: { sandbox: { filesystem: { delete: 'allow', deniedPaths: ['${workspace}/later/key'] } } } }";
    let mut supervisor = furnished(policy);
    let (closed, long) = (supervisor.scratch.at("other/tree"), "0".repeat(300));
    for errno in ["EACCES", "EIO"] {
        fail(&mut supervisor, "openat2", &closed, errno);
        // A loop, a name that is too long, a link that cannot be read, and a place that cannot be seen.
        for target in ["later", &long, "/proc/2/exe", &closed] {
            let plant = format!("mkdir x && ln -s {target} later && ln -s {target} x/.git");
            supervisor.sh(&format!("{plant} && sleep 0.05")).assert_clean();
            supervisor.sh("true").assert_clean();
            for name in ["later", "x"] {
                std::fs::remove_dir_all(supervisor.workspace.join(name)).unwrap();
            }
        }
    }
}

#[test]
fn in_a_folder_that_is_closed_to_root_a_call_may_remove_only_what_it_made() {
    let mut supervisor = furnished("{}");
    supervisor.scratch.write("workspace/a/b/.git/config", "content");
    fail(&mut supervisor, "openat2", "made/new", "EACCES");
    supervisor.sh("mkdir made && touch made/new && rm made/new && rm -f made/new").assert_clean();
    supervisor.sh("mv a/b/.git/config made/new").assert_rule("filesystem.readOnly");
    assert!(supervisor.workspace.join("a/b/.git/config").exists());

    fail(&mut supervisor, "openat2", "plain", "EACCES");
    supervisor.sh("echo more >>plain").assert_clean();
    for line in ["rm plain", "mv docs/fixed plain"] {
        supervisor.sh(line).assert_rule("filesystem.delete");
    }
    assert_eq!(supervisor.scratch.read("workspace/plain").unwrap(), "contentmore\n");
}

#[test]
fn a_default_policy_that_is_missing_at_a_reload_leaves_the_old_one() {
    // The default file is in an overlay of `/etc` that only this supervisor has, and `--config` is dropped.
    let mut supervisor = furnished(POLICY);
    let layers = supervisor.scratch.dir("layers");
    let prepare = r#"mount -t tmpfs none "$0" && cd "$0" && mkdir -p upper/paddock work &&
        cp "$4" upper/paddock/policy.json5 &&
        mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none /etc &&
        program=$1 && shift 4 && exec "$program" serve "$@""#;
    supervisor.restart_under(&["unshare", "-m", "sh", "-c", prepare, layers.to_str().unwrap()]);
    let file = format!("/proc/{}/root/etc/paddock/policy.json5", supervisor.pid());
    std::fs::remove_file(file).unwrap();
    supervisor.reload(POLICY);
    assert!(supervisor.log().contains("policy reload failed"));
    supervisor.sh("cat certs/deep/a.pem").assert_rule("filesystem.denied");
}

#[test]
fn a_delete_that_cannot_be_looked_at_does_not_go_through() {
    let supervisor = furnished("{}");
    let mut client = supervisor.connect();
    let line = "echo up; read go; rm plain || mv docs/fixed plain";
    let id = client.start(supervisor.in_workspace(with(shell(line), json!({ "stream": true }))));
    client.read_until(&id, "up\n");
    supervisor.limit_descriptors(ALL_IN_USE);
    client.input(&id, "go\n");
    client.read_until(&id, "Too many open files");
    let answer = client.release(&id);
    assert_eq!(answer["output"]["exitCode"], 1);
    assert!(!answer.violations().iter().any(|found| found.1.contains("workspace")), "{}", answer.0);
    assert!(supervisor.workspace.join("docs/fixed").exists());
}

#[test]
fn a_file_that_a_walk_cannot_see_is_counted_and_never_deleted_uncopied() {
    let mut supervisor =
        furnished(&POLICY.replace("allowedPaths", "delete: 'allow', allowedPaths"));
    let tree = supervisor.scratch.at("other/tree");
    fail(&mut supervisor, "newfstatat", "second", "EIO:when=1");
    for (tool, args) in [
        ("list_files", json!({ "path": tree })),
        ("search_files", json!({ "path": tree, "pattern": "content" })),
    ] {
        assert_eq!(supervisor.tool(tool, args).assert_clean()["output"]["skipped"], 1, "{tool}");
    }
    supervisor.tool("move_file", json!({ "from": tree, "to": "tree" })).assert_error("tool_failed");
    assert_eq!(std::fs::read_dir(tree).unwrap().count(), 2);
    assert!(!supervisor.workspace.join("tree").exists());
}

#[test]
fn a_call_whose_disk_use_cannot_be_measured_is_stopped() {
    let supervisor = furnished(POLICY);
    let mut client = supervisor.connect();
    let call = with(shell("echo up; sleep 30"), json!({ "stream": true, "sessionKey": "s" }));
    let id = client.start(call);
    client.read_until(&id, "up\n");
    supervisor.limit_descriptors(ALL_IN_USE);
    let answer = client.result(&id);
    assert!(answer.assert_error("sandbox_unavailable").message().contains("cannot measure"));
    assert_eq!(answer.violations(), []);
}

#[test]
fn a_call_whose_session_cannot_be_opened_is_still_masked_in_the_audit_log() {
    let supervisor = Supervisor::with_sandbox("masking: { detectors: ['email'] }");
    let mut client = supervisor.connect();
    client.call(shell("true")).assert_clean();
    supervisor.limit_descriptors(ALL_IN_USE);
    let call = with(shell("echo li@example.com"), json!({ "sessionKey": "wu@example.com" }));
    client.call(call).assert_error("sandbox_unavailable");
    let log = supervisor.scratch.read("state/audit/audit.jsonl").unwrap();
    assert!(log.contains("sandbox_unavailable") && !log.contains("@example.com"), "{log}");
}

#[test]
fn a_read_that_fails_part_way_leaves_a_sessions_placeholders_whole() {
    let mut supervisor = Supervisor::with_sandbox("masking: { detectors: ['email'] }");
    let call = with(shell("echo li@example.com | tee /dev/stderr"), json!({ "sessionKey": "s" }));
    let placeholder = supervisor.connect().call(call.clone()).stdout().to_owned();
    let mut find = std::process::Command::new("find");
    let table = run(find.arg(&supervisor.state).args(["-type", "f", "-name", "masks"])).stdout;
    let stored = std::fs::read(table.trim()).unwrap();
    fail(&mut supervisor, "read", table.trim(), "EIO:when=2");
    let answer = supervisor.connect().call(call);
    assert_eq!((answer.stdout(), answer.stderr()), ("[EMAIL_unsaved]\n", &*placeholder));
    assert_eq!(std::fs::read(table.trim()).unwrap(), stored);
}
