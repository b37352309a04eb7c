use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags, mkdirat, openat};

use super::*;
use crate::support::wait_until;

const POLICY: &str = "{ agents: { list: [{ id: 'a', team: 'sales' }] } }";

fn age(paths: impl IntoIterator<Item = impl AsRef<Path>>, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 86_400);
    for path in paths {
        File::open(path).unwrap().set_modified(then).unwrap();
    }
}

fn age_sessions(paddock: &Supervisor, days: u64) {
    age([stored(paddock, "sessions"), stored(paddock, "memory/private")].concat(), days);
}

#[test]
fn private_things_expire_after_seven_days_unused_and_notes_stay() {
    let paddock = Supervisor::start(POLICY);
    let chat = Chat::keyed(&paddock, "s");
    chat.sh("echo > ~/a; echo > /tmp/b; echo lasting fact > /memory/private/MEMORY.md")
        .assert_clean();
    chat.remember("private", "passing fact").assert_clean();
    let files = || chat.sh("find ~ /tmp -type f | wc -l").assert_clean().stdout().trim().to_owned();

    age_sessions(&paddock, 6);
    assert_eq!((files().as_str(), chat.recall("fact").len()), ("2", 2));
    age_sessions(&paddock, 8);
    assert_eq!(files(), "0");
    assert_eq!(chat.recall("fact"), ["lasting fact"]);
    chat.remember("private", "it works afresh").assert_clean();
}

#[test]
fn team_entries_move_to_the_archive_after_ninety_days_and_global_ones_stay() {
    let paddock = Supervisor::start(POLICY);
    let chat = Chat::new(&paddock, json!({}));
    std::fs::write(paddock.state.join("memory/global/old.md"), "global fact").unwrap();
    chat.remember("team", "team fact").assert_clean();
    age(stored(&paddock, "memory/global"), 1000);
    age(stored(&paddock, "memory/teams/sales"), 89);
    assert_eq!(chat.recall("fact").len(), 2);
    age(stored(&paddock, "memory/teams/sales"), 91);
    assert_eq!(chat.recall("fact"), ["global fact"]);
    let archived = stored(&paddock, "memory/archive/sales");
    assert!(std::fs::read_to_string(&archived[0]).unwrap().contains("team fact"));
}

#[test]
fn the_sweep_follows_no_symlink_and_survives_a_very_deep_tree() {
    let mut paddock = Supervisor::start(POLICY);
    paddock.scratch.write("victim/file", "safe");
    let victim = paddock.scratch.at("victim");
    let line = format!("cd && ln -s {victim} link && ln -s {victim} /tmp/link && mkdir -m 0 shut");
    Chat::keyed(&paddock, "s").sh(&line).assert_clean();
    let mut folder = File::open(stored(&paddock, "sessions")[0].join("home")).unwrap();
    for _ in 0..5000 {
        mkdirat(&folder, "d", Mode::RWXU).unwrap();
        folder = openat(&folder, "d", OFlags::CLOEXEC, Mode::empty()).unwrap().into();
    }
    drop(folder);
    // The quota measures the tree.
    Chat::keyed(&paddock, "s").sh("true").assert_clean();

    age_sessions(&paddock, 8);
    paddock.restart();
    wait_until("the session is gone", || {
        ["sessions", "memory/private", "trash"]
            .iter()
            .all(|folder| stored(&paddock, folder).is_empty())
    });
    assert_eq!(paddock.scratch.read("victim/file").unwrap(), "safe");
}

#[test]
fn a_session_in_use_does_not_expire() {
    let paddock = Supervisor::start("{ memory: { privateTtl: '1s' } }");
    let busy = Chat::new(&paddock, json!({"sessionKey": "busy", "workspace": paddock.workspace}));
    let line =
        "echo kept > ~/file; echo > started; until test -e go; do sleep 0.05; done; cat ~/file";
    let mut client = paddock.connect();
    let id = client.start(busy.payload("execute_command", json!({"command": line})));
    wait_until("the call runs", || paddock.workspace.join("started").exists());

    Chat::keyed(&paddock, "idle").sh("true").assert_clean();
    wait_until("the idle session expires", || stored(&paddock, "sessions").len() == 1);
    paddock.scratch.write("workspace/go", "");
    assert_eq!(client.result(&id).assert_clean().stdout(), "kept\n");
    wait_until("the other expires too", || stored(&paddock, "sessions").is_empty());
}
