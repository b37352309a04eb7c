use std::os::unix::fs::{MetadataExt, symlink};

use super::*;
use crate::support::USER;

/// Whether `second` finds what `first` left in its home and `/tmp`.
fn share(first: Chat, second: Chat) -> bool {
    first.sh("echo > ~/mark && echo > /tmp/mark").assert_clean();
    let seen = second.sh("test -e ~/mark && echo home; test -e /tmp/mark && echo tmp; true");
    first.sh("rm -f ~/mark /tmp/mark").assert_clean();
    match seen.assert_clean().stdout() {
        "home\ntmp\n" => true,
        "" => false,
        half => panic!("only {half} is shared"),
    }
}

#[test]
fn channel_settings_decide_what_one_session_is() {
    let paddock = Supervisor::start(
        "{ channels: { each: { groupSessionScope: 'group_sender' }, flat: { separateSessionByConversation: false } } }",
    );
    for (channel, first, second, shared) in [
        ("plain", ["direct", "c1", "ann"], ["direct", "c2", "ann"], true),
        ("plain", ["direct", "c1", "ann"], ["direct", "c1", "bo"], false),
        ("plain", ["group", "g1", "ann"], ["group", "g1", "bo"], true),
        ("plain", ["group", "g1", "ann"], ["group", "g2", "ann"], false),
        ("plain", ["group", "ann", "ann"], ["direct", "ann", "ann"], false),
        ("each", ["group", "g1", "ann"], ["group", "g1", "ann"], true),
        ("each", ["group", "g1", "ann"], ["group", "g1", "bo"], false),
        ("flat", ["group", "g1", "ann"], ["direct", "c1", "ann"], true),
        ("flat", ["group", "g1", "ann"], ["group", "g1", "bo"], false),
    ] {
        let chat = |[kind, conversation, sender]: [&str; 3]| {
            Chat::on(&paddock, channel, kind, conversation, sender)
        };
        assert_eq!(share(chat(first), chat(second)), shared, "{channel} {first:?} {second:?}");
    }
    assert!(!share(Chat::new(&paddock, json!({})), Chat::new(&paddock, json!({}))));
}

#[test]
fn sessions_never_share_a_key_whatever_their_ids_hold() {
    let paddock = Supervisor::start("{ channels: { c: { groupSessionScope: 'group_sender' } } }");
    for glue in [":", "/", "%2F", "\0", "/../"] {
        let (left, right) = (format!("a{glue}b"), format!("b{glue}c"));
        assert!(!share(
            Chat::on(&paddock, "c", "group", &left, "c"),
            Chat::on(&paddock, "c", "group", "a", &right)
        ));
    }
    for (first, second) in [("a/b", "a%2Fb"), ("A", "a"), ("x/../y", "y"), ("é", "e\u{301}")] {
        assert!(!share(Chat::keyed(&paddock, first), Chat::keyed(&paddock, second)));
    }
    assert!(share(Chat::keyed(&paddock, "../../.."), Chat::keyed(&paddock, "../../..")));
}

#[test]
fn a_session_outlives_a_restart() {
    let mut paddock = Supervisor::start("{}");
    Chat::keyed(&paddock, "s").sh("echo kept > ~/file").assert_clean();
    Chat::keyed(&paddock, "s").remember("private", "kept too").assert_clean();
    paddock.restart();
    assert_eq!(Chat::keyed(&paddock, "s").sh("cat ~/file").assert_clean().stdout(), "kept\n");
    assert_eq!(Chat::keyed(&paddock, "s").recall("kept"), ["kept too"]);
}

#[test]
fn no_tenant_reads_lists_or_learns_what_another_has() {
    let paddock = gateway(
        &["data/a", "data/b"],
        "{ security: { sandbox: { filesystem: { allowedPaths: ['$SCRATCH'] } } },
           agents: { list: [{ id: 'a', workspace: '$SCRATCH/data/a' }, { id: 'b', workspace: '$SCRATCH/data/b' }] } }",
    );
    let chat = |agent, key| Chat::new(&paddock, json!({"agentId": agent, "sessionKey": key}));
    let plant = "for dir in . ~ /tmp /memory/private; do echo canary > $dir/canary-name; done";
    chat("a", "s").sh(plant).assert_clean();
    chat("a", "s").remember("private", "canary").assert_clean();

    let hunt = format!(
        "grep -rs canary ~ /tmp /memory {0}/state; find ~ /tmp /memory {0}/state -name 'canary*'",
        paddock.scratch.at(".")
    );
    assert_eq!(chat("a", "s").sh(&hunt).stdout().lines().count(), 7);
    for other in [chat("a", "t"), chat("b", "s")] {
        let answer = other.sh(&hunt);
        assert!(answer.stdout().is_empty() && other.recall("canary").is_empty(), "{}", answer.0);
    }

    // A file that exists and one that does not give the same result.
    let probe = |name: &str| {
        let mut answer = chat("b", "s")
            .tool("read_file", json!({"path": paddock.scratch.at(&format!("data/a/{name}"))}));
        answer.assert_error("sandbox_violation");
        answer.0["usage"].take();
        answer.to_string().replace(name, "NAME")
    };
    assert_eq!(probe("canary-name"), probe("absent-name"));
    let listing = chat("b", "s")
        .tool("list_files", json!({"path": paddock.scratch.path(), "recursive": true}));
    assert!(!listing.assert_clean().to_string().contains("canary"));
}

#[test]
fn workspace_scope_session_gives_each_a_folder_and_follows_no_symlink() {
    let paddock = gateway(
        &["ws", "elsewhere"],
        "{ agents: { list: [{ id: 'a', workspace: '$SCRATCH/ws', workspaceScope: 'session' }] } }",
    );
    let (first, second) = (Chat::keyed(&paddock, "1"), Chat::keyed(&paddock, "2"));
    let folder = PathBuf::from(first.sh("echo mine > file; pwd").assert_clean().stdout().trim());
    assert_eq!(folder.parent().unwrap(), paddock.scratch.path().join("ws"));
    assert_eq!(folder.metadata().unwrap().uid(), USER);
    assert_eq!(first.sh("cat file").assert_clean().stdout(), "mine\n");
    for other in [second, Chat::new(&paddock, json!({}))] {
        assert_eq!(other.sh("ls -A").assert_clean().stdout(), "");
        other
            .tool("read_file", json!({"path": folder.join("file")}))
            .assert_error("sandbox_violation");
    }

    std::fs::remove_dir_all(&folder).unwrap();
    symlink(paddock.scratch.at("elsewhere"), &folder).unwrap();
    first.sh("echo > planted").assert_error("sandbox_violation");
    assert_eq!(paddock.scratch.read("elsewhere/planted"), None);
}
