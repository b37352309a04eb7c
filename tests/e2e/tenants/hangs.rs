//! A file system that stops answering.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::*;

/// A supervisor that has `source/` mounted at `workspace/` through bindfs.
struct Mounted {
    bindfs: OwnedFd,
    pid: i32,
    supervisor: Supervisor,
}

impl Mounted {
    fn new(policy: &str) -> Mounted {
        let scratch = Scratch::new();
        scratch.write("source/sub/file", "text");
        scratch.write("source/.env", "secret");
        let (top, seconds) = (scratch.path().display().to_string(), (3 * patience()).as_secs());
        let mount = format!(
            "cd {top}; timeout -s KILL {seconds} sh -c \
             'echo $$ >bindfs.pid; exec bindfs -f -o attr_timeout=0,entry_timeout=0 source workspace' & \
             until mountpoint -q workspace; do kill -0 $! && sleep 0.02; done; cd /; exec \"$@\""
        );
        let supervisor =
            Supervisor::start_in(scratch, policy, &["unshare", "-m", "sh", "-ec", &mount, "sh"]);
        let pid = supervisor.scratch.read("bindfs.pid").unwrap().trim().parse().unwrap();
        let bindfs = pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()).unwrap();
        Mounted { bindfs, pid, supervisor }
    }

    fn hang(&self) {
        pidfd_send_signal(&self.bindfs, Signal::STOP).unwrap();
        wait_until("bindfs has stopped", || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
            let stat =
                |thread: fs::DirEntry| fs::read_to_string(thread.path().join("stat")).unwrap();
            threads.flatten().map(stat).all(|stat| stat.contains(") T "))
        });
    }

    fn call(&self, line: &str, fields: Value) -> Value {
        self.supervisor.in_workspace(as_one(line, fields))
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // It has gone already if the supervisor has.
        pidfd_send_signal(&self.bindfs, Signal::KILL).ok();
    }
}

const DENIED: &str = "sandbox: { filesystem: { deniedPaths: ['${workspace}/.env'] } }";

#[test]
fn a_hung_workspace_fails_its_own_calls_by_name_until_it_answers_again() {
    let mounted = Mounted::new(&two_agents(DENIED, ""));
    let mut gateway = mounted.supervisor.connect();
    assert_eq!(gateway.call(mounted.call("cat sub/file", json!({}))).stdout(), "text");
    mounted.hang();
    // More calls than the threads that one agent may leave behind.
    let ids: Vec<_> = (0..150).map(|_| gateway.start(mounted.call("true", json!({})))).collect();
    assert_other_is_served(&mut gateway);
    for id in ids {
        let failed = gateway.result(&id);
        let message = failed.assert_error("sandbox_unavailable").message();
        assert!(message.contains("workspace: its file system has not answered"), "{message}");
    }
    gateway.call(as_one("true", json!({}))).assert_clean();
    pidfd_send_signal(&mounted.bindfs, Signal::CONT).unwrap();
    wait_until("the workspace works", || {
        gateway.call(mounted.call("true", json!({})))["success"] == true
    });
}

#[test]
fn a_hang_in_mid_call_outlasts_neither_the_time_limit_nor_a_cancel() {
    let mounted = Mounted::new(&two_agents(DENIED, ""));
    let mut gateway = mounted.supervisor.connect();
    let args = json!({"command": "echo up; read go; echo more >>sub/file"});
    let limit = json!({"maxExecutionTime": format!("{}ms", scaled(3.0).as_millis())});
    let [timed, cancelled] = [json!({"args": args, "resources": limit}), json!({"args": args})]
        .map(|fields| gateway.hold(mounted.call("", fields)));
    mounted.hang();
    for id in [&timed, &cancelled] {
        gateway.input(id, "go\n");
    }
    assert_other_is_served(&mut gateway);
    gateway
        .result(&timed)
        .assert_error("sandbox_violation")
        .assert_rule("resources.maxExecutionTime");
    gateway.send("tool-cancel", json!({"toolCallId": cancelled}));
    gateway.result(&cancelled).assert_error("cancelled");
    assert_eq!(mounted.supervisor.status()["running"], 0);
}

#[test]
fn the_supervisor_reloads_and_stops_while_calls_hang() {
    let policy = two_agents(DENIED, "");
    let mut mounted = Mounted::new(&policy);
    let mut gateway = mounted.supervisor.connect();
    let args = json!({"command": "echo up; read go; echo more >>sub/file"});
    let running = gateway.hold(mounted.call("", json!({"args": args})));
    mounted.hang();
    gateway.input(&running, "go\n");
    let starting = gateway.start(mounted.call("true", json!({})));
    assert_other_is_served(&mut gateway);
    mounted.supervisor.reload(&policy);
    assert!(mounted.supervisor.stop().is_some_and(|status| status.success()));
    gateway.result(&running).assert_error("cancelled");
    assert_eq!(gateway.result(&starting)["success"], false);
}

#[test]
fn a_replaced_file_stops_its_call_while_another_agents_workspace_hangs() {
    let policy = format!(
        "{{ security: {{ {DENIED} }}, agents: {{ list: [{{ id: 'one' }}, {{ id: 'other' }}] }} }}"
    );
    let mounted = Mounted::new(&policy);
    let (supervisor, scratch) = (&mounted.supervisor, &mounted.supervisor.scratch);
    let mut gateway = supervisor.connect();
    scratch.write("other/.env", "secret");
    let below = json!({"agentId": "one", "workspace": scratch.at("workspace")});
    gateway.hold(below);
    let other = gateway.hold(json!({"agentId": "other", "workspace": scratch.at("other")}));
    mounted.hang();
    gateway.start(mounted.call("true", json!({})));
    fs::rename(scratch.write("other/new", "secret"), scratch.at("other/.env")).unwrap();
    let stopped = gateway.result(&other);
    assert!(stopped.assert_error("sandbox_violation").message().contains("was replaced"));
}

#[test]
fn a_hung_grant_does_not_stall_another_agent_whose_workspace_is_a_symlink() {
    let grant = "sandbox: { filesystem: { allowedPaths: ['$SCRATCH/workspace/sub'] } }";
    let mounted = Mounted::new(&two_agents(grant, ""));
    let scratch = &mounted.supervisor.scratch;
    scratch.write("other/file", "text");
    symlink("other", scratch.at("link")).unwrap();
    let place = json!({"agentId": "other", "workspace": scratch.at("link")});
    let mut gateway = mounted.supervisor.connect();
    mounted.hang();
    for _ in 0..3 {
        let answer = gateway.call(with(shell("cat file"), place.clone()));
        assert_eq!(answer.assert_clean().stdout(), "text");
    }
}

#[test]
fn a_symlink_is_not_followed_where_another_agents_grant_has_come_to_lead() {
    let grant = "sandbox: { filesystem: { allowedPaths: ['$SCRATCH/workspace/later'] } }";
    let mounted = Mounted::new(&two_agents(grant, ""));
    let scratch = &mounted.supervisor.scratch;
    symlink(scratch.dir("other"), scratch.dir("shared").join("link")).unwrap();
    let place = json!({"agentId": "other", "workspace": scratch.at("shared/link")});
    let mut gateway = mounted.supervisor.connect();
    gateway.call(with(shell("true"), place.clone())).assert_clean();
    symlink(scratch.at("shared"), scratch.at("source/later")).unwrap();
    let refused = gateway.call(with(shell("true"), place));
    assert!(refused.assert_error("sandbox_violation").message().contains("symlink"));
}

#[test]
fn cancelling_a_call_ends_its_survey() {
    let agent = |id| {
        format!(
            "{{ id: '{id}', sandbox: {{ filesystem: {{
                readOnlyPaths: ['$SCRATCH/workspace/{id}'], deniedPaths: ['**/.env'] }} }} }}"
        )
    };
    let policy = format!("{{ agents: {{ list: [{}, {}] }} }}", agent("one"), agent("other"));
    let mounted = Mounted::new(&policy);
    let (supervisor, scratch) = (&mounted.supervisor, &mounted.supervisor.scratch);
    scratch.dir("source/one/folder");
    (0..200).for_each(|n| drop(scratch.dir(format!("source/other/{n}"))));
    let opens = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    opens.add_watch(&*scratch.at("source/one/folder"), AddWatchFlags::IN_OPEN).unwrap();
    let waits_in_open = || {
        let threads = fs::read_dir(format!("/proc/{}/task", supervisor.pid())).unwrap().flatten();
        let mut calls = threads.flat_map(|it| fs::read_to_string(it.path().join("syscall")));
        calls.any(|call| call.starts_with(&format!("{} ", libc::SYS_openat2)))
    };

    let mut gateway = supervisor.connect();
    gateway.call(as_one("true", json!({}))).assert_clean();
    assert!(opens.read_events().is_ok(), "a whole survey lists the folder");
    mounted.hang();
    let id = gateway.start(as_one("true", json!({})));
    wait_until("the survey waits for the grant", waits_in_open);
    gateway.send("tool-cancel", json!({"toolCallId": id}));
    gateway.result(&id).assert_error("cancelled");
    pidfd_send_signal(&mounted.bindfs, Signal::CONT).unwrap();
    // This survey starts later and has far more to list.
    assert_other_is_served(&mut gateway);
    assert_eq!(opens.read_events().err(), Some(Errno::EAGAIN), "the survey went on");
}
