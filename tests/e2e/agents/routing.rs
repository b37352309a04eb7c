use std::collections::HashSet;

use super::*;
use crate::support::USER;

fn agent_of(chat: Chat) -> String {
    let answer = chat.tool("stat_file", json!({"path": "/tmp"}));
    answer.assert_clean()["sandbox"]["agentId"].as_str().unwrap().into()
}

#[test]
fn the_most_specific_binding_wins_whatever_the_order() {
    let mut bindings = [
        "{ agentId: 'channel', match: { channel: 'ding' } }",
        "{ agentId: 'kind', match: { channel: 'ding', peer: { kind: 'direct' } } }",
        "{ agentId: 'star', match: { peer: { kind: 'group', id: '*' } } }",
        "{ agentId: 'exact', match: { peer: { kind: 'group', id: 'core' } } }",
    ];
    for _ in 0..2 {
        let agents = "{ id: 'channel' }, { id: 'kind' }, { id: 'star' }, { id: 'exact' }, { id: 'rest', default: true }";
        let paddock = Supervisor::start(&format!(
            "{{ agents: {{ list: [{agents}] }}, bindings: [{}] }}",
            bindings.join(",")
        ));
        assert_eq!(agent_of(Chat::on(&paddock, "ding", "group", "core", "u")), "exact");
        assert_eq!(agent_of(Chat::on(&paddock, "ding", "group", "other", "u")), "star");
        assert_eq!(agent_of(Chat::on(&paddock, "ding", "direct", "c", "u")), "kind");
        assert_eq!(
            agent_of(Chat::new(&paddock, json!({"session": {"channel": "ding"}}))),
            "channel"
        );
        assert_eq!(agent_of(Chat::on(&paddock, "slack", "direct", "c", "u")), "rest");

        let claim = with(Chat::group(&paddock, "other").fields, json!({"agentId": "exact"}));
        Chat::new(&paddock, claim)
            .sh("true")
            .assert_error("sandbox_violation")
            .assert_rule("request");
        bindings.reverse();
    }
}

#[test]
fn with_no_default_an_unmatched_call_is_refused() {
    let paddock = Supervisor::start("{ agents: { list: [{ id: 'a' }, { id: 'b' }] } }");
    Chat::group(&paddock, "any")
        .sh("true")
        .assert_error("sandbox_violation")
        .assert_rule("request");
    assert_eq!(agent_of(Chat::new(&paddock, json!({"agentId": "b"}))), "b");
}

#[test]
fn each_agent_keeps_a_uid_of_its_own_and_none_is_reused() {
    let policy = |agents: &str| {
        format!(
            "{{ agents: {{ list: [{agents}] }}, supervisor: {{ uidRange: [1879100000, 1879100002] }} }}"
        )
    };
    let mut paddock = Supervisor::start(&policy("{ id: 'a' }, { id: 'b' }"));
    let id =
        |paddock: &Supervisor, agent| Chat::new(paddock, json!({"agentId": agent})).sh("id -u");
    let uid = |paddock: &Supervisor, agent| {
        id(paddock, agent).assert_clean().stdout().trim().parse::<u32>().unwrap()
    };
    let (a, b) = (uid(&paddock, "a"), uid(&paddock, "b"));

    std::fs::write(&paddock.config, policy("{ id: 'c' }, { id: 'd' }, { id: 'b' }")).unwrap();
    paddock.restart();
    let c = uid(&paddock, "c");
    assert_eq!(uid(&paddock, "b"), b);
    assert_eq!(HashSet::from([a, b, c]), (1_879_100_000..=1_879_100_002).collect());
    assert!(id(&paddock, "d").assert_error("sandbox_unavailable").message().contains("uidRange"));
}

#[test]
fn addressing_is_judged_over_the_whole_chain() {
    let paddock = Supervisor::start(
        "{ agents: { list: [
            { id: 'solo', owner: 'alice', addressing: 'owner' },
            { id: 'crew', owner: 'alice', addressing: 'owner-agents', default: true },
            { id: 'open', owner: 'bob' } ] } }",
    );
    let user = |id, via: &[&str]| json!({"kind": "user", "id": id, "via": via});
    let agent = |id, via: &[&str]| json!({"kind": "agent", "id": id, "via": via});
    for (origin, takers) in [
        (user("alice", &[]), &["solo", "crew", "open"][..]),
        (user("alice", &["solo"]), &["crew", "open"]),
        (agent("solo", &[]), &["crew", "open"]),
        (agent("solo", &["open", "solo"]), &["open"]),
        (agent("alice", &[]), &["open"]),
        (user("bob", &[]), &["open"]),
        (Value::Null, &["open"]),
    ] {
        for target in ["solo", "crew", "open"] {
            let answer =
                Chat::new(&paddock, json!({"agentId": target, "origin": origin})).sh("true");
            if takers.contains(&target) {
                answer.assert_clean();
            } else {
                answer.assert_error("sandbox_violation").assert_rule("addressing");
                assert!(answer["output"].is_null(), "{}", answer.0);
            }
        }
    }
    let claimed = Chat::new(&paddock, json!({"origin": user("alice", &[])}));
    paddock
        .connect_as(USER)
        .call(claimed.payload("stat_file", json!({"path": "/tmp"})))
        .assert_rule("addressing");
}
