use super::*;

const TEAMS: &str = "{ agents: { list: [
    { id: 'ann', team: 'sales', default: true }, { id: 'bo', team: 'sales' }, { id: 'cy', team: 'ops' }, { id: 'lone' },
    { id: 'narrow', team: 'sales', memory: { scopes: ['private'] } } ] },
  channels: { shared: { sharedMemoryAcrossConversations: true } } }";

fn chat<'a>(paddock: &'a Supervisor, agent: &str) -> Chat<'a> {
    Chat::new(paddock, json!({"agentId": agent, "sessionKey": "s"}))
}

#[test]
fn each_scope_reaches_just_whom_it_should() {
    let paddock = Supervisor::start(TEAMS);
    std::fs::write(paddock.state.join("memory/global/handbook.md"), "global fact\n").unwrap();
    chat(&paddock, "ann").remember("team", "team fact").assert_clean();
    chat(&paddock, "ann").remember("private", "private fact").assert_clean();
    for (agent, facts, mounted) in [
        ("ann", &["global fact", "private fact", "team fact"][..], "global private team"),
        ("bo", &["global fact", "team fact"], "global private team"),
        ("cy", &["global fact"], "global private team"),
        ("lone", &["global fact"], "global private"),
        ("narrow", &[], "private"),
    ] {
        let mut found = chat(&paddock, agent).recall("fact");
        found.sort();
        assert_eq!(found, facts, "{agent}");
        assert_eq!(
            chat(&paddock, agent).sh("echo $(ls /memory)").assert_clean().stdout().trim(),
            mounted
        );
    }
    chat(&paddock, "bo").remember("team", "a second agent writes too").assert_clean();
    for (agent, scope) in [("ann", "global"), ("lone", "team"), ("narrow", "team")] {
        let refused = chat(&paddock, agent).remember(scope, "x");
        assert_eq!(
            refused.assert_error("sandbox_violation").violations()[0].1,
            format!("/memory/{scope}")
        );
    }
    let sessionless = Chat::new(&paddock, json!({})).remember("private", "x");
    assert!(sessionless.assert_error("sandbox_violation").message().contains("session"));
}

#[test]
fn private_memory_is_shared_across_conversations_only_when_asked() {
    let paddock = Supervisor::start(TEAMS);
    for (channel, found) in [("plain", 0), ("shared", 2)] {
        let first = Chat::on(&paddock, channel, "group", "g1", "u");
        first.remember("private", "a fact").assert_clean();
        first.sh("echo another fact > /memory/private/MEMORY.md; echo > ~/file").assert_clean();
        let second = Chat::on(&paddock, channel, "group", "g2", "u");
        assert_eq!(second.recall("fact").len(), found);
        assert_eq!(second.sh("ls ~").stdout(), "");
    }
}

#[test]
fn metadata_comes_from_paddock_and_no_other_tool_can_touch_an_entry() {
    let paddock = Supervisor::start(TEAMS);
    let ann = chat(&paddock, "ann");
    let written = ann.tool(
        "memory_write",
        json!({"scope": "team", "content": "true fact", "source": "meeting"}),
    );
    let id = written.assert_clean()["output"]["id"].as_str().unwrap();
    ann.remember("private", "true note").assert_clean();
    ann.tool("memory_write", json!({"scope": "team", "content": "x", "team_id": "ops"}))
        .assert_error("invalid_request");

    let entry = format!("/memory/team/{id}.json");
    ann.tool("write_file", json!({"path": entry, "content": "x"}))
        .assert_violation("filesystem.readOnly", &entry);
    ann.tool("delete_file", json!({"path": entry})).assert_error("sandbox_violation");
    for line in [
        "echo x > /memory/team/forged.json",
        "echo x > /memory/global/forged.md",
        "echo x > /memory/private/entries/forged.json",
        "rm /memory/private/entries/*",
        "mv /memory/private/entries /memory/private/aside",
    ] {
        ann.sh(line).assert_error("sandbox_violation");
    }
    ann.sh("chmod 666 /memory/team/*; mv /memory/private /tmp/aside; true");
    assert_eq!(ann.recall("true"), ["true note", "true fact"]);

    // A copy among the notes is only text.
    ann.sh(&format!("sed s/true/false/ {entry} > /memory/private/copy.json")).assert_clean();
    let metadata = |query| {
        ann.tool("memory_search", json!({"query": query}))["output"]["entries"][0]["metadata"]
            .clone()
    };
    let (real, copy) = (metadata("true fact"), metadata("false fact"));
    assert_eq!([&real["scope"], &real["team_id"], &real["source"]], ["team", "sales", "meeting"]);
    assert!(
        humantime::parse_rfc3339(real["timestamp"].as_str().unwrap())
            .unwrap()
            .elapsed()
            .unwrap()
            .as_secs()
            < 3600
    );
    assert_eq!([&copy["scope"], &copy["source"]], ["private", "/memory/private/copy.json"]);
}

#[test]
fn search_reads_chinese_and_english_in_entries_and_notes() {
    let paddock = Supervisor::with_sandbox("mode: 'strict', resources: { maxOutputSize: '2KB' }");
    let handbook = "\u{feff}# 报销\r\n\r\n差旅报销在每月五号截止。\r\n\r\n# Office\r\nThe printer is on floor 3.\r\n";
    std::fs::write(paddock.state.join("memory/global/handbook.md"), handbook).unwrap();
    let chat = Chat::keyed(&paddock, "s");
    chat.remember("private", "数据库的密码放在保险柜里").assert_clean();
    for content in ["draft", "Likes green tea.\n\nDeploys on Fridays.\n"] {
        chat.tool("write_file", json!({"path": "/memory/private/MEMORY.md", "content": content}))
            .assert_clean();
    }
    chat.sh("ln -s /etc/passwd /memory/private/link; mkfifo /memory/private/pipe").assert_clean();

    assert_eq!(chat.recall("数据库密码"), ["数据库的密码放在保险柜里"]);
    assert_eq!(chat.recall("报销截止"), ["# 报销\n差旅报销在每月五号截止。"]);
    assert_eq!(chat.recall("Where is the PRINTER?"), ["# Office\nThe printer is on floor 3."]);
    assert_eq!(chat.recall("deploy"), ["Deploys on Fridays."]);
    assert!(chat.recall("root").is_empty());

    chat.remember("private", &"长篇".repeat(5000)).assert_clean();
    let long = chat.tool("memory_search", json!({"query": "长篇"}));
    assert!(long.assert_clean()["output"].to_string().len() <= 2048);
    assert_eq!(long["output"]["entries"][0]["truncated"], true);
}

#[test]
fn the_memory_tools_serve_an_ordinary_client_in_mode_off() {
    let policy =
        "{ security: { sandbox: { mode: 'off' } }, clients: [{ user: 'nobody', agents: ['*'] }] }";
    let paddock = Supervisor::start(policy);
    let call = |key, tool, args| {
        paddock.connect_as(65_534).call(Chat::keyed(&paddock, key).payload(tool, args))
    };
    call("s", "memory_write", json!({"scope": "private", "content": "a fact"})).assert_clean();
    let found = |key| {
        call(key, "memory_search", json!({"query": "fact"})).assert_clean()["output"]["entries"]
            .clone()
    };
    assert_eq!((&found("s")[0]["content"], &found("other")), (&json!("a fact"), &json!([])));
}
