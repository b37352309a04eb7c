//! A step of confining a tool that fails is never passed over.

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::tracer::Tracer;
use super::*;

#[test]
fn a_tool_does_not_run_without_its_oom_score() {
    let mut supervisor = Supervisor::start("{}");
    assert_eq!(supervisor.sh("cat /proc/self/oom_score_adj").assert_clean().stdout(), "500\n");
    fail(&mut supervisor, "openat2", "/proc/1", "ENOMEM");
    let answer = supervisor.sh("cat /proc/self/oom_score_adj");
    assert!(answer.assert_error("sandbox_unavailable").message().contains("OOM score"));
}

#[test]
fn a_tool_does_not_run_while_its_swap_limit_cannot_be_seen() {
    let supervisor = Supervisor::start("{}");
    // Sandboxes' cgroups are numbered from 0.
    let groups = cgroups_of(supervisor.pid()).into_iter();
    let groups = groups.flat_map(|base| (0..4).map(move |number| base.join(number.to_string())));
    let limits = groups.flat_map(|group| {
        ["memory.swap.max", "memory.memsw.limit_in_bytes"]
            .map(|name| group.join(name).to_str().unwrap().to_owned())
    });
    let _tracer = Tracer::fail(&supervisor, "statx", &limits.collect::<Vec<_>>(), "EIO");
    let answer = supervisor.sh("echo ran");
    assert!(answer.assert_error("sandbox_unavailable").message().contains("limit memory"));
}

#[test]
fn cores_are_taken_to_be_piped_while_their_pattern_cannot_be_read() {
    let mut supervisor = Supervisor::start("{}");
    let limits = |supervisor: &Supervisor| {
        let answer = supervisor.sh("grep core /proc/self/limits");
        let words = answer.assert_clean().stdout().split_whitespace();
        words.filter_map(|word| word.parse().ok()).collect::<Vec<u64>>()
    };
    // Only a limit of 1 keeps a core from a handler, and it cannot be set under a hard limit of 0.
    let one = rustix::process::getrlimit(rustix::process::Resource::Core).maximum != Some(0);
    let piped = std::fs::read("/proc/sys/kernel/core_pattern").unwrap().starts_with(b"|");
    assert_eq!(limits(&supervisor), [u64::from(one && piped); 2]);
    fail(&mut supervisor, "openat", "/proc/sys/kernel/core_pattern", "EIO");
    assert_eq!(limits(&supervisor), [u64::from(one); 2]);
}

#[test]
fn mode_off_runs_nothing_in_a_home_that_it_could_not_look_up() {
    let supervisor = Supervisor::with_sandbox("mode: 'off'");
    let mut client = supervisor.connect_as(USER);
    let call = supervisor.in_workspace(shell("echo ran in $HOME"));
    // The planner keeps this answer, so the next lookup to fail is that of the tool's own process.
    client.call(call.clone()).assert_clean();
    let _tracer = Tracer::fail(&supervisor, "openat", &["/etc/passwd".into()], "EIO");
    let answer = client.call(call);
    assert_eq!(answer.stdout(), "");
    assert!(answer.0.to_string().contains(&format!("user {USER}")), "{}", answer.0);
}

#[test]
fn a_call_is_stopped_when_the_watcher_cannot_see_a_denied_file() {
    let supervisor = furnished(&POLICY.replace("certs/**/*.pem", "plain"));
    let denied = supervisor.scratch.at("workspace/plain");
    for (call, path, errno) in [
        ("statx", &denied, "EIO"),
        ("inotify_add_watch", &supervisor.scratch.at("workspace"), "ENOSPC"),
    ] {
        let mut client = supervisor.connect();
        let id = client.hold(supervisor.in_workspace(json!({})));
        let _tracer = Tracer::fail(&supervisor, call, std::slice::from_ref(path), errno);
        std::fs::rename(supervisor.scratch.write("fresh", "new content"), &denied).unwrap();
        client.result(&id).assert_violation("filesystem.denied", &denied);
    }
}

#[test]
fn write_file_keeps_an_acl_that_it_cannot_list() {
    const NAME: &str = "system.posix_acl_access";
    const NO_ID: u32 = u32::MAX;
    // Version 2, and then the tag, rights and id of: the owner, one user who is shut out, the group, the mask, others.
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, NO_ID), (2, 0, USER + 1), (4, 4, NO_ID), (16, 4, NO_ID), (32, 4, NO_ID)];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        acl.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let mut supervisor = furnished("{}");
    let path = supervisor.scratch.at("workspace/plain");
    setxattr(&path, NAME, &acl, XattrFlags::empty()).unwrap();
    for content in ["listed", "not listed"] {
        supervisor.tool("write_file", json!({ "path": path, "content": content })).assert_clean();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
        let mut kept = [0; 64];
        let size = getxattr(&path, NAME, &mut kept[..]).expect(content);
        assert_eq!(kept[..size], acl);
        fail(&mut supervisor, "flistxattr", &path, "EIO");
    }
}
