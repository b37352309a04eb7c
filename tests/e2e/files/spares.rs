//! A sandbox that was built ahead is used once, and never with a stale view or policy.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::denials::fenced;
use crate::support::*;

/// Makes a call, and waits until the sandbox for the next one stands ready. Gives its tool process, which has its filters.
fn with_spare(supervisor: &Supervisor) -> i32 {
    supervisor.sh("true").assert_clean();
    let filters = |pid| status_field(pid, "Seccomp_filters")?.parse::<u32>().ok();
    let both = filters(supervisor.pid()).map(|own| own + 2);
    let is_tool = |&pid: &i32| number_inside(pid) == Some(2) && filters(pid) == both;
    let mut tool = None;
    wait_until("a spare", || {
        tool = descendants(supervisor.pid()).into_iter().find(is_tool);
        tool.is_some()
    });
    tool.unwrap()
}

#[test]
fn a_file_created_or_replaced_since_is_denied() {
    let supervisor = fenced("");
    for name in ["later", ".env", ".env"] {
        with_spare(&supervisor);
        let fresh = supervisor.scratch.write("workspace/fresh", "new content");
        std::fs::rename(fresh, supervisor.workspace.join(name)).unwrap();
        let answer = supervisor.sh(&format!("cat {name} plain"));
        assert_eq!((answer.stdout(), answer.violations()[0].0), ("content\n", "filesystem.denied"));
    }
}

#[test]
fn a_grant_replaced_since_shows_the_new_folder() {
    let supervisor = fenced("");
    with_spare(&supervisor);
    std::fs::rename(supervisor.scratch.at("library"), supervisor.scratch.at("old")).unwrap();
    supervisor.scratch.write("library/notes", "new content");
    assert_eq!(supervisor.sh("cat ../library/notes").assert_clean().stdout(), "new content");
}

#[test]
fn a_policy_changed_since_holds() {
    let supervisor = fenced("");
    with_spare(&supervisor);
    supervisor.reload(
        "{ security: { sandbox: { filesystem: { deniedPaths: ['${workspace}/plain'] } } } }",
    );
    let answer = supervisor.sh("cat plain .env ../library/notes");
    assert_eq!(answer.stdout(), "content\n");
    assert_eq!(
        answer.violations().iter().map(|found| found.0).collect::<Vec<_>>(),
        ["filesystem.denied", "filesystem.outside"]
    );
}

#[test]
fn a_mount_made_since_is_shown() {
    let scratch = Scratch::new();
    let (source, target) = (scratch.dir("source"), scratch.dir("workspace/point"));
    scratch.write("source/file", "mounted");
    let supervisor = Supervisor::start_in(scratch, "{}", &["unshare", "-m"]);
    with_spare(&supervisor);
    let mut mount = std::process::Command::new("nsenter");
    mount
        .args(["-m", "-t", &supervisor.pid().to_string(), "mount", "--bind"])
        .args([source, target]);
    assert_eq!(run(&mut mount).code, 0);
    assert_eq!(supervisor.sh("cat point/file").assert_clean().stdout(), "mounted");
}

#[test]
fn no_sandbox_is_used_twice() {
    let supervisor = Supervisor::start("{}");
    for _ in 0..3 {
        with_spare(&supervisor);
        let answer =
            supervisor.sh("echo $$; find /tmp /dev/shm ~ -mindepth 1; touch /tmp/a /dev/shm/b ~/c");
        assert_eq!(answer.assert_clean().stdout(), "2\n");
    }
}

#[test]
fn whatever_waits_may_be_killed() {
    let supervisor = Supervisor::start("{}");
    with_spare(&supervisor);
    let is_waiting =
        |&pid: &i32| status_field(pid, "Uid").is_some_and(|ids| ids.starts_with("0\t"));
    wait_until("the waiting namespaces", || supervisor.inits().iter().any(is_waiting));
    let waiting = supervisor.inits();
    assert!(waiting.len() >= 2, "{waiting:?}");
    // The used sandbox may not have been reaped yet, and goes by itself.
    waiting.iter().for_each(|&pid| kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap_or(()));
    wait_until("they are dead", || supervisor.inits().is_empty());
    let elsewhere = json!({ "workspace": supervisor.scratch.dir("elsewhere") });
    supervisor.connect().call(with(shell("true"), elsewhere)).assert_clean();
    supervisor.sh("true").assert_clean();
}

/// Init sleeps until its tool process has executed the command, which a dead file system can put off for ever.
#[test]
fn a_tool_process_that_is_stuck_before_its_command_dies_with_the_supervisor() {
    let supervisor = Supervisor::start("{}");
    let (pid, tool) = (supervisor.pid(), with_spare(&supervisor));
    kill(Pid::from_raw(tool), Signal::SIGSTOP).unwrap();
    let is_in = |letter| status_field(tool, "State").is_none_or(|state| state.starts_with(letter));
    wait_until("it is stopped", || is_in('T'));
    supervisor.signal(Signal::SIGKILL);
    let ended = std::panic::catch_unwind(|| wait_until("it is dead", || is_in('Z')));
    if ended.is_err() {
        kill(Pid::from_raw(tool), Signal::SIGKILL).unwrap();
    }
    wait_until("its cgroups are swept", || {
        Supervisor::start("{}");
        cgroups_of(pid).is_empty()
    });
    assert!(ended.is_ok());
}

#[test]
fn what_waits_adds_nothing_to_the_load_average() {
    let supervisor = Supervisor::start("{}");
    with_spare(&supervisor);
    let sleeps =
        |&pid: &i32| status_field(pid, "State").is_some_and(|state| state.starts_with('S'));
    wait_until("all sleep", || descendants(supervisor.pid()).iter().all(sleeps));
}

#[test]
fn a_running_command_shares_no_memory_with_init() {
    let supervisor = Supervisor::start("{}");
    with_spare(&supervisor);
    let answer = supervisor.sh("grep -c paddockd /proc/$$/maps; cat /proc/1/mem /proc/1/environ");
    assert_eq!(answer.stdout(), "0\n");
    assert_eq!(
        answer["output"]["stderr"].as_str().unwrap().matches("Permission denied").count(),
        2
    );
}
