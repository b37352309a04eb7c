//! Workspaces and requests at and past the survey's limits.

use serde_json::json;

use super::{on_host, policy, warnings};
use crate::support::*;

const RULES: &str = "deniedPaths: ['**/.env'], delete: 'allow'";

fn furnished(scratch: Scratch, rules: &str) -> Supervisor {
    scratch.write("workspace/.env", "secret");
    scratch.write("workspace/plain", "content");
    Supervisor::start_in(scratch, &policy(rules), &[])
}

/// Makes `junk` with folders nested in it, and runs `last` in the deepest.
fn nest(depth: usize, name: &str, last: &str) -> String {
    format!(
        "python3 -c \"import os\nfor name in ['junk'] + ['{name}'] * {depth}: os.mkdir(name); os.chdir(name)\n{last}\""
    )
}

/// The limit is named, nothing can be read or moved, and deleting `junk` ends that.
#[track_caller]
fn assert_can_only_clear_up(supervisor: &Supervisor, limit: &str) {
    let reads = "find junk -name .env -execdir cat {} + ; cat .env plain; mv junk /tmp; cat /tmp/junk/*/.env";
    let answer = supervisor.sh(&format!("ls; {reads}"));
    assert_eq!(answer.stdout(), "junk\nplain\n", "{}", answer.message());
    assert!(warnings(&answer).contains(limit), "{}", warnings(&answer));
    let answer = supervisor.sh("echo x >plain; rm .env");
    let write = answer.assert_violation(
        "filesystem.denied",
        supervisor.workspace.join("plain").to_str().unwrap(),
    );
    assert!(write["hint"].as_str().unwrap().contains(limit), "{write}");
    assert!(supervisor.workspace.join(".env").exists());
    supervisor.sh("rm -rf junk").assert_clean();
    let answer = supervisor.sh("cat plain .env");
    assert_eq!((answer.stdout(), &*warnings(&answer)), ("content", ""));
}

#[test]
fn nested_folders_under_a_glob_fail_no_call() {
    let supervisor = furnished(Scratch::new(), RULES);
    supervisor.sh(&nest(400, "a-folder-with-a-long-name", "")).assert_clean();
    let answer = supervisor.sh("cat plain .env");
    assert_eq!((answer.stdout(), &*warnings(&answer)), ("content", ""));
    supervisor.sh("rm -rf junk").assert_clean();
}

#[test]
fn a_match_that_is_too_deep_to_cover_is_unreadable_and_can_be_deleted() {
    let supervisor = furnished(Scratch::new(), RULES);
    let (long, secret) = ("n".repeat(200), "open('.env', 'w').write('secret')");
    for (depth, name, limit) in [(400, "a-long-name", "64 folders deep"), (30, &long, "4095 bytes")]
    {
        supervisor.sh(&nest(depth, name, secret)).assert_clean();
        assert_can_only_clear_up(&supervisor, limit);
    }
}

const MATCHES: &str =
    "mkdir junk && cd junk && mkdir $(seq 1001) && for n in *; do echo secret >$n/.env; done";

#[test]
fn too_many_matches_are_unreadable_and_can_be_deleted() {
    let supervisor = furnished(Scratch::new(), RULES);
    supervisor.sh(MATCHES).assert_clean();
    let mounts =
        json!({ "mounts": [{ "source": supervisor.workspace.join("junk/7"), "target": "/m" }] });
    let answer = supervisor
        .connect()
        .call(supervisor.in_workspace(with(shell("ls -A /m; cat /m/.env junk/7/.env"), mounts)));
    assert_eq!(answer.stdout(), ".env\n");
    assert_eq!(supervisor.tool("read_file", json!({ "path": "junk/8/.env" }))["success"], false);
    assert_can_only_clear_up(&supervisor, "match more than 1000 paths");
}

#[test]
fn too_many_matches_are_unreadable_in_a_workspace_beneath_tmp() {
    let mut supervisor = Supervisor::start(&policy(RULES));
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::os::unix::fs::chown(&folder, Some(USER), Some(USER)).unwrap();
    supervisor.workspace = folder.path().into();
    on_host(&supervisor, &format!("echo secret >.env && printf content >plain && {MATCHES}"));
    assert_can_only_clear_up(&supervisor, "match more than 1000 paths");
}

#[test]
fn too_many_entries_can_be_deleted() {
    let supervisor = furnished(Scratch::new(), RULES);
    // Each of these counts over 500 times, for the length of its path.
    let fill = "for name in range(500): os.close(os.open(str(name), os.O_CREAT))";
    on_host(&supervisor, &nest(1100, &"n".repeat(250), fill));
    assert_can_only_clear_up(&supervisor, "more than 500000 files");
}

#[test]
fn past_a_limit_a_call_that_could_not_clear_up_is_refused() {
    let supervisor = furnished(Scratch::new(), "deniedPaths: ['**/.env'], delete: 'deny'");
    on_host(&supervisor, MATCHES);
    let answer = supervisor.sh("true");
    assert!(answer.assert_error("sandbox_violation").message().contains("more than 1000 paths"));
}

#[test]
fn a_mount_target_that_is_too_deep_is_refused() {
    let supervisor = Supervisor::start("{}");
    let source = supervisor.scratch.dir("data");
    let call = |depth: usize| {
        let mount = |index| json!({ "source": source, "target": format!("/m{index}{}", "/d".repeat(depth - 1)) });
        let mounts = json!({ "mounts": (0..64).map(mount).collect::<Vec<_>>() });
        supervisor.connect().call(supervisor.in_workspace(with(shell("true"), mounts)))
    };
    call(64).assert_clean();
    for depth in [65, 2000] {
        assert!(call(depth).assert_error("invalid_request").message().contains("64 folders deep"));
    }
}

#[test]
fn new_matches_do_not_uncover_an_older_one() {
    let supervisor = furnished(Scratch::new(), RULES);
    supervisor
        .sh("sleep 0.1; for n in $(seq -f .%g 1000); do mkdir $n && : >$n/.env; done")
        .assert_clean();
    let answer = supervisor.sh("rm .env /proc/$$/cwd/.env");
    assert!(warnings(&answer).contains("more than 1000 paths"), "{}", answer.0);
    assert!(supervisor.workspace.join(".env").exists());
}

#[test]
fn mounts_that_repeat_too_many_denied_paths_are_refused() {
    let supervisor = furnished(Scratch::new(), RULES);
    for index in 0..32 {
        supervisor.scratch.write(&format!("data/{index}/.env"), "secret");
    }
    let source = supervisor.scratch.at("data");
    let mount = |index| json!({ "source": source, "target": format!("/m{index}") });
    let mounts = json!({ "mounts": (0..64).map(mount).collect::<Vec<_>>() });
    let answer = supervisor.connect().call(supervisor.in_workspace(with(shell("true"), mounts)));
    assert!(answer.assert_error("invalid_request").message().contains("2000 denied paths"));
}
