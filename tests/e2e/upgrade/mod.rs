//! A state directory that the release 3e77c84 wrote, under today's supervisor.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::audit::records;
use crate::support::*;

const POLICY: &str = include_str!("policy.json5");
const STATE: &str = include_str!("state.jsonl");

/// What the release's `audit verify` printed.
const HEAD: &str = "9:9901dd465c0b7e93a6f2fdc89297c954d4cb6290943a8cb52c389b5a3d5e95f0";
/// What the release's result showed for `13812345678 li@example.com`.
const MASKED: &str = "[PHONE_f8e7604411] [EMAIL_352992cf67]";
const ANNS_SESSION: &str = "chat-13900001111";
const FIRST_UID: u32 = 1_879_048_192;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A file, or with no contents a folder.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Saved {
    path: String,
    uid: u32,
    gid: u32,
    mode: String,
    age_ms: u64,
    text: Option<String>,
    base64: Option<String>,
}

/// A scratch folder with the state as the release left it, `idle` ago.
fn restore(idle: Duration) -> Scratch {
    let scratch = Scratch::new();
    let saved: Vec<Saved> = STATE.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let path_of = |entry: &Saved| scratch.path().join("state").join(&entry.path);
    fs::create_dir(scratch.at("state")).unwrap();
    for entry in &saved {
        match (&entry.text, &entry.base64) {
            (Some(text), _) => fs::write(path_of(entry), text),
            (_, Some(data)) => fs::write(path_of(entry), BASE64_STANDARD.decode(data).unwrap()),
            _ => fs::create_dir_all(path_of(entry)),
        }
        .unwrap();
    }
    // Afterwards, since making a file changes its folder's time.
    let stopped = SystemTime::now() - idle;
    for entry in &saved {
        let (path, mode) = (path_of(entry), u32::from_str_radix(&entry.mode, 8).unwrap());
        chown(&path, Some(entry.uid), Some(entry.gid)).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        File::open(&path)
            .unwrap()
            .set_modified(stopped - Duration::from_millis(entry.age_ms))
            .unwrap();
    }
    scratch
}

fn upgraded(idle: Duration, policy: &str) -> Supervisor {
    Supervisor::start_in(restore(idle), policy, &[])
}

fn ann() -> Value {
    json!({"agentId": "ann", "sessionKey": ANNS_SESSION})
}

fn bo() -> Value {
    let session =
        json!({"channel": "chat", "chatType": "group", "conversationId": "g1", "senderId": "u1"});
    json!({"agentId": "bo", "session": session})
}

#[track_caller]
fn sh(paddock: &Supervisor, who: Value, line: &str) -> String {
    paddock.connect().call(with(who, shell(line))).assert_clean().stdout().into()
}

/// Every fact that memory holds for `who`.
#[track_caller]
fn facts(paddock: &Supervisor, who: Value) -> Vec<String> {
    let search = json!({"tool": "memory_search", "args": {"query": "fact"}});
    let answer = paddock.connect().call(with(who, search));
    let entries = answer.assert_clean()["output"]["entries"].as_array().unwrap();
    let mut facts: Vec<String> =
        entries.iter().map(|entry| entry["content"].as_str().unwrap().into()).collect();
    facts.sort();
    facts
}

#[track_caller]
fn verify(state: &Path) -> String {
    let ran =
        run(program("paddockd", &["audit", "verify", "--head", HEAD, "--state-dir"]).arg(state));
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}

#[test]
fn sessions_keep_their_home_and_tmp() {
    let paddock = upgraded(DAY, POLICY);
    assert_eq!(
        sh(&paddock, ann(), "echo again >> /tmp/who; ls ~; cat /tmp/who"),
        "contact\nann\nagain\n"
    );
    assert_eq!(sh(&paddock, bo(), "echo again >> ~/who; cat /tmp/who ~/who"), "bo\nbo\nagain\n");
    assert_eq!(sh(&paddock, json!({"sessionKey": "another"}), "find ~ /tmp -type f"), "");
}

#[test]
fn each_scope_of_memory_is_found_by_whom_it_was() {
    let paddock = upgraded(DAY, POLICY);
    assert_eq!(facts(&paddock, ann()), ["global fact", "noted fact", "private fact", "team fact"]);
    assert_eq!(facts(&paddock, bo()), ["global fact", "team fact"]);
    let write = json!({"tool": "memory_write", "args": {"scope": "team", "content": "new fact"}});
    paddock.connect().call(with(ann(), write)).assert_clean();
    assert_eq!(facts(&paddock, bo()), ["global fact", "new fact", "team fact"]);
}

#[test]
fn placeholders_still_restore_and_values_keep_theirs() {
    let paddock = upgraded(DAY, POLICY);
    // First, so that only the stored table can know the values.
    assert_eq!(
        sh(&paddock, ann(), &format!("echo '{MASKED}' | cmp - ~/contact && echo same")),
        "same\n"
    );
    assert_eq!(sh(&paddock, ann(), "cat ~/contact").trim(), MASKED);
}

#[test]
fn agents_keep_their_uids_when_another_is_listed_first() {
    let paddock = upgraded(DAY, &POLICY.replace("list: [", "list: [{ id: 'al' },"));
    for (who, offset) in [(ann(), 0), (bo(), 1), (json!({"agentId": "al", "sessionKey": "s"}), 2)] {
        sh(&paddock, who, &format!("touch ~/new-{offset}"));
        let mut sessions = fs::read_dir(paddock.state.join("sessions")).unwrap();
        let made = sessions.find_map(|session| {
            session.unwrap().path().join(format!("home/new-{offset}")).metadata().ok()
        });
        assert_eq!(made.unwrap().uid(), FIRST_UID + offset);
    }
}

#[test]
fn what_has_outlived_its_time_meanwhile_expires() {
    let paddock = upgraded(8 * DAY, POLICY);
    assert_eq!(sh(&paddock, ann(), "find ~ /tmp -type f"), "");
    // Private entries expire, and notes do not.
    assert_eq!(facts(&paddock, ann()), ["global fact", "noted fact", "team fact"]);
}

#[test]
fn the_rotated_audit_log_verifies_and_its_chain_goes_on() {
    let scratch = restore(DAY);
    assert_eq!(verify(&scratch.path().join("state")), format!("ok: 9 records, head {HEAD}\n"));
    let paddock = Supervisor::start_in(scratch, POLICY, &[]);
    sh(&paddock, ann(), "true");
    assert!(verify(&paddock.state).starts_with("ok: 12 records"));
    assert_eq!(records(&paddock, &[])[9]["prev"], HEAD["9:".len()..]);

    // The key holds a phone number, so records name the session by a tag that depends on the stored key.
    let of_session = records(&paddock, &["--session", ANNS_SESSION]);
    let numbers: Vec<_> = of_session.iter().map(|record| record["seq"].as_u64().unwrap()).collect();
    assert_eq!(numbers, [2, 3, 4, 5, 6, 7, 11, 12]);
    assert_eq!(of_session[0]["session"], of_session[7]["session"]);
}
