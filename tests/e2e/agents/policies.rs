//! The two example policies, enforced line by line. Only their paths are moved.

use super::*;
use crate::support::{Internet, shell};

pub(super) fn three_agents() -> Supervisor {
    let policy =
        include_str!("../../../examples/three-agents.json5").replace("\"/data", "\"$SCRATCH/data");
    gateway(&["data/agents/internal", "data/agents/partner", "data/agents/public"], &policy)
}

#[test]
fn the_three_agent_policy_is_enforced() {
    let paddock = three_agents();
    paddock.scratch.write("data/agents/public/faq", "answers");
    let direct = |sender| Chat::on(&paddock, "dingtalk-connector", "direct", "c", sender);
    let [core, partner, public] =
        ["cid_core", "cid_partner", "cid_anyone"].map(|id| Chat::group(&paddock, id));
    for (chat, agent, mode) in [
        (&core, "internal", "standard"),
        (&direct("ann"), "internal", "standard"),
        (&partner, "partner", "strict"),
        (&public, "public", "strict"),
    ] {
        let answer = chat.tool("list_files", json!({"path": "."}));
        assert_eq!(
            [&answer.assert_clean()["sandbox"]["agentId"], &answer["sandbox"]["mode"]],
            [agent, mode]
        );
    }
    Chat::new(&paddock, json!({})).sh("true").assert_rule("request");

    partner.sh("echo draft > file").assert_clean();
    assert_eq!(paddock.scratch.read("data/agents/partner/file").unwrap(), "draft\n");
    partner.sh("rm file").assert_rule("filesystem.delete");

    assert_eq!(
        public.tool("read_file", json!({"path": "faq"})).assert_clean()["output"]["content"],
        "answers"
    );
    public.tool("write_file", json!({"path": "faq", "content": ""})).assert_rule("tools.denied");
    public.tool("make_directory", json!({"path": "new"})).assert_rule("filesystem.readOnly");
    public.tool("delete_file", json!({"path": "faq"})).assert_error("sandbox_violation");
    std::fs::write(paddock.state.join("memory/global/all.md"), "global fact").unwrap();
    assert!(public.recall("fact").is_empty());

    direct("ann").remember("private", "ann's fact").assert_clean();
    assert_eq!(direct("ann").recall("fact").len(), 2);
    assert_eq!(direct("bo").recall("fact"), ["global fact"]);
    core.remember("private", "the group's fact").assert_clean();
    assert_eq!(
        Chat::on(&paddock, "dingtalk-connector", "group", "cid_core", "bo").recall("fact").len(),
        2
    );
}

#[test]
fn the_single_agent_policy_is_enforced() {
    let scratch = Scratch::new();
    for path in
        ["home/user/project/file", "home/user/.ssh/id", "home/user/.env", "tmp/openclaw/file"]
    {
        scratch.write(path, "text");
    }
    let policy = include_str!("../../../examples/single-agent.json5");
    let policy =
        policy.replace("\"/home/", "\"$SCRATCH/home/").replace("\"/tmp/", "\"$SCRATCH/tmp/");
    let internet = Internet::start();
    internet.scratch.write("www/page", "served");
    let paddock = internet.supervisor_in(scratch, &policy);
    let at = |path| paddock.scratch.at(path);
    let chat = Chat::new(&paddock, json!({"workspace": at("home/user")}));
    let approved = |call: Value| {
        let mut client = paddock.connect();
        let id = client.start(with(with(chat.fields.clone(), call), json!({"approvals": true})));
        let question = client.expect("approval-request");
        client.send(
            "approval-response",
            json!({"approvalId": question["approvalId"], "approved": true}),
        );
        client.result(&id)
    };
    let write = |path: &str| chat.payload("write_file", json!({"path": path, "content": "new"}));

    for path in ["project/file", &at("tmp/openclaw/file"), "/etc/hosts"] {
        chat.tool("read_file", json!({"path": path})).assert_clean();
    }
    chat.tool("list_files", json!({"path": "/usr/share"})).assert_clean();
    chat.tool("search_files", json!({"path": ".", "pattern": "text"})).assert_clean();
    for path in [".ssh/id", ".env"] {
        chat.tool("read_file", json!({"path": path})).assert_rule("filesystem.denied");
    }

    chat.sh("true").assert_error("approval_required");
    paddock.connect().call(write("project/file")).assert_error("approval_required");
    chat.tool("stat_file", json!({"path": "."})).assert_error("approval_required");
    chat.tool("delete_directory", json!({"path": "project"})).assert_rule("tools.denied");
    approved(write(&at("tmp/openclaw/file"))).assert_clean();
    approved(write("/usr/share/paddock-test"))
        .assert_violation("filesystem.readOnly", "/usr/share/paddock-test");
    approved(shell("test ! -w /etc/hosts")).assert_clean();

    let fetched =
        approved(shell("curl -s http://api.github.com/page http://packages.example.org/page"));
    assert_eq!(fetched.assert_clean().stdout(), "servedserved");
    for host in ["example.com", "db.internal.corp"] {
        approved(shell(&format!("curl -sm 20 http://{host}/"))).assert_rule("network.host");
    }
    for (line, rule) in [
        ("head -c 11M /dev/zero > project/big", "resources.maxFileSize"),
        ("yes | head -c 2M", "resources.maxOutputSize"),
        ("python3 -c 'b\"x\" * (600 << 20)'", "resources.maxMemory"),
    ] {
        approved(shell(line)).assert_error("sandbox_violation").assert_rule(rule);
    }
    let longer = paddock
        .connect()
        .call(with(write("x"), json!({"resources": {"maxExecutionTime": 30_001}})));
    assert_eq!(longer["success"], false);
}
