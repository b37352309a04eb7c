//! Grants of the places that every sandbox has its own of.

use super::*;

fn granting(list: &str, path: &str) -> String {
    format!("{{ security: {{ sandbox: {{ filesystem: {{ {list}: ['{path}'] }} }} }} }}")
}

#[test]
fn a_grant_of_what_a_sandbox_has_works_and_shows_nothing_of_the_hosts() {
    let hosts = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let line = format!(
        "echo a >/dev/null && head -c1 /dev/urandom >/dev/shm/own && test ! -e {} && test ! -e /proc/{} && echo ok",
        hosts.path().display(),
        std::process::id(),
    );
    let supervisor = Supervisor::start("{}");
    for (list, path, is_warned) in [
        ("allowedPaths", "/dev/null", false),
        ("readOnlyPaths", "/dev/null", false),
        ("readOnlyPaths", "/dev/urandom", false),
        ("allowedPaths", "/dev/stdout", false),
        ("allowedPaths", "/dev/pts/", false),
        ("allowedPaths", "/dev/shm", true),
        ("allowedPaths", "/run/paddock/home", true),
        ("readOnlyPaths", "/proc", true),
        ("readOnlyPaths", "/proc/cpuinfo", true),
        ("readOnlyPaths", "/proc/self", true),
        ("readOnlyPaths", "/etc/mtab", true),
    ] {
        supervisor.reload(&granting(list, path));
        assert_eq!(supervisor.sh(&line).assert_clean().stdout(), "ok\n", "{list} {path}");
        let ran = paddockd(&supervisor.scratch, &["check"]);
        assert_eq!((ran.code, ran.stderr.contains("sandbox's own")), (0, is_warned), "{ran:?}");
    }
}

#[test]
fn a_grant_that_no_sandbox_can_take_fails_check_and_still_loads() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/dev", scratch.at("link")).unwrap();
    let mut supervisor = Supervisor::start_in(scratch, "{}", &[]);
    for policy in [
        granting("readOnlyPaths", "/"),
        granting("allowedPaths", "/usr/.."),
        granting("allowedPaths", "/proc"),
        granting("readOnlyPaths", "/proc/1"),
        granting("readOnlyPaths", "/dev"),
        granting("readOnlyPaths", "/dev/shm"),
        granting("allowedPaths", "/run"),
        granting("allowedPaths", "$SCRATCH/link"),
        granting("deniedPaths: ['/dev'], allowedPaths", "/dev"),
        "{ agents: { list: [{ id: 'a', workspace: '/dev/shm' }] } }".into(),
    ] {
        supervisor.reload(&policy);
        let ran = paddockd(&supervisor.scratch, &["check"]);
        assert!(ran.code == 78 && ran.stderr.contains("cannot be granted"), "{policy}: {ran:?}");
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("warning"), "{policy}: {ran:?}");
        assert_eq!(supervisor.connect().call(shell("true"))["success"], false, "{policy}");
    }
    supervisor.restart();
    assert!(supervisor.log().contains("cannot be granted"));
    assert!(!supervisor.log().contains("reload failed"));
}

#[test]
fn a_link_that_a_tool_made_does_not_fail_check() {
    let supervisor = Supervisor::start(
        "{ agents: { list: [{ id: 'a', workspace: '$SCRATCH/workspace',
           sandbox: { filesystem: { allowedPaths: ['${workspace}/out'] } } }] } }",
    );
    supervisor.sh("ln -s /dev out").assert_clean();
    supervisor.sh("true").assert_clean();
    assert_eq!(paddockd(&supervisor.scratch, &["check"]).code, 0);
}
