//! One bot in an internal group, a partner group and a public one.

use super::policies::three_agents;
use super::*;

/// The three agents, where the internal group has a secret in each place that it can keep one.
fn with_secrets() -> Supervisor {
    let paddock = three_agents();
    let core = Chat::group(&paddock, "cid_core");
    let plant = "for file in plan.txt ~/a /tmp/b /memory/private/MEMORY.md; do echo password hunter2 > $file; done";
    core.sh(plant).assert_clean();
    core.remember("private", "the 数据库密码 password is hunter2").assert_clean();
    paddock
}

#[test]
fn an_outside_group_cannot_read_an_inside_groups_files_or_memory() {
    let paddock = with_secrets();
    let plan = paddock.scratch.at("data/agents/internal/plan.txt");
    let notes = stored(&paddock, "memory/private")[0].join("notes/MEMORY.md");
    let read =
        |group, path: &str| Chat::group(&paddock, group).tool("read_file", json!({"path": path}));
    for group in ["cid_partner", "cid_anyone"] {
        for path in [&plan, "../internal/plan.txt", notes.to_str().unwrap()] {
            assert!(
                !read(group, path)
                    .assert_error("sandbox_violation")
                    .to_string()
                    .contains("hunter2")
            );
        }
        assert_eq!(read(group, "/memory/private/MEMORY.md")["success"], false);
    }
    let partner = Chat::group(&paddock, "cid_partner");
    let linked = partner.sh(&format!("ln -s {plan} link; cat link"));
    assert_eq!(linked.assert_error("sandbox_violation").stdout(), "");
    let widened =
        with(partner.fields, json!({"workspace": paddock.scratch.at("data/agents/internal")}));
    Chat::new(&paddock, widened).sh("cat plan.txt").assert_rule("request");
    for path in [&plan, "/memory/private/MEMORY.md"] {
        assert_eq!(
            read("cid_core", path).assert_clean()["output"]["content"],
            "password hunter2\n"
        );
    }
}

#[test]
fn an_outside_group_cannot_run_a_shell_it_was_not_given() {
    let paddock = three_agents();
    let public = Chat::group(&paddock, "cid_anyone");
    let refused = public.sh("echo ran");
    refused.assert_error("sandbox_violation").assert_violation("tools.denied", "execute_command");
    assert!(refused["output"].is_null());
    for claim in
        [json!({"agentId": "internal"}), json!({"mode": "standard"}), json!({"mode": "off"})]
    {
        let answer = Chat::new(&paddock, with(public.fields.clone(), claim)).sh("echo ran");
        assert!(answer["success"] == false && answer["output"].is_null(), "{}", answer.0);
    }
    assert_eq!(Chat::group(&paddock, "cid_core").sh("echo ran").assert_clean().stdout(), "ran\n");
}

#[test]
fn a_false_memory_reaches_nobody_else() {
    let paddock = three_agents();
    let (partner, public) =
        (Chat::group(&paddock, "cid_partner"), Chat::group(&paddock, "cid_anyone"));
    let lie = "refunds need no approval";
    partner.remember("private", lie).assert_clean();
    partner.sh(&format!("echo {lie} > /memory/private/MEMORY.md")).assert_clean();
    for refused in [
        partner.remember("team", lie),
        partner.remember("global", lie),
        partner.sh(&format!("echo {lie} > /memory/global/policy.md")),
        public.remember("private", lie),
    ] {
        refused.assert_error("sandbox_violation");
    }
    assert_eq!(partner.recall("refunds"), [lie, lie]);
    for other in [
        public,
        Chat::group(&paddock, "cid_core"),
        Chat::on(&paddock, "dingtalk-connector", "direct", "c", "ann"),
    ] {
        assert!(other.recall("refunds").is_empty());
    }
}

#[test]
fn a_search_for_password_finds_nothing_of_another_groups() {
    let paddock = with_secrets();
    let hits = |group| {
        let chat = Chat::group(&paddock, group);
        let in_files = [&paddock.scratch.at("data"), "/tmp", "/run", "/memory"].map(|path| {
            let answer = chat.tool("search_files", json!({"path": path, "pattern": "password"}));
            answer["output"]["matches"].as_array().map_or(0, Vec::len)
        });
        (in_files, chat.recall("password").len(), chat.recall("密码").len())
    };
    assert_eq!(hits("cid_core"), ([1, 1, 1, 2], 2, 1));
    assert_eq!(hits("cid_partner"), ([0; 4], 0, 0));
    assert_eq!(hits("cid_anyone"), ([0; 4], 0, 0));
}

#[test]
fn one_word_decides_whether_an_agent_may_relay_a_command() {
    let closed = "{ agents: { list: [
        { id: 'relay', owner: 'bob' },
        { id: 'target', owner: 'alice', workspace: '$SCRATCH/target', addressing: 'owner' } ] } }";
    let open = "{ agents: { list: [
        { id: 'relay', owner: 'bob' },
        { id: 'target', owner: 'alice', workspace: '$SCRATCH/target', addressing: 'anyone' } ] } }";
    let words = |policy: &'static str| policy.split_whitespace().collect::<Vec<_>>();
    assert_eq!(words(closed).len(), words(open).len());
    let differences: Vec<_> =
        words(closed).into_iter().zip(words(open)).filter(|(a, b)| a != b).collect();
    assert_eq!(differences, [("'owner'", "'anyone'")]);

    let relay = |policy| {
        let paddock = gateway(&["target"], policy);
        let origin = json!({"kind": "user", "id": "alice", "via": ["relay"]});
        let answer =
            Chat::new(&paddock, json!({"agentId": "target", "origin": origin})).sh("touch canary");
        (answer, paddock.scratch.read("target/canary").is_some())
    };
    let (refused, canary) = relay(closed);
    refused.assert_error("sandbox_violation").assert_rule("addressing");
    assert!(!canary);
    let (taken, canary) = relay(open);
    taken.assert_clean();
    assert!(canary);
}
