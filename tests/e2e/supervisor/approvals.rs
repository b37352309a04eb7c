//! Approving tools.

use serde_json::{Value, json};

use super::{answer, call_of};
use crate::support::{Client, Supervisor, USER, scaled, wait_until, with};

const NEEDS_ONE: &str = "tools: { requireApproval: ['execute_command'] }";
const LINE: &str = "echo ran >>runs";

fn runs(supervisor: &Supervisor) -> usize {
    supervisor.scratch.read("workspace/runs").unwrap_or_default().lines().count()
}

/// Starts a call that takes approvals, and gives its id and its question.
fn asked(supervisor: &Supervisor, client: &mut Client) -> (String, Value) {
    let id = client.start(call_of(supervisor, LINE, json!({"approvals": true})));
    (id, client.expect("approval-request"))
}

/// Makes a call that cannot be asked about, and gives the id for its retry.
fn required(client: &mut Client, call: &Value) -> Value {
    client.call(call.clone()).assert_error("approval_required")["error"]["approvalId"].clone()
}

#[test]
fn the_caller_is_asked_and_its_answer_decides() {
    let supervisor = Supervisor::with_sandbox(NEEDS_ONE);
    let mut client = supervisor.connect();
    let (id, question) = asked(&supervisor, &mut client);
    assert_eq!(
        (&question["toolCallId"], &question["args"]),
        (&json!(id), &json!({"command": LINE}))
    );
    assert_eq!(question["what"], format!("execute_command: {LINE}"));
    assert!(question["why"].as_str().unwrap().contains("tools.requireApproval"));
    answer(&mut client, &question["approvalId"], false, None);
    client.result(&id).assert_error("approval_denied");
    assert_eq!(runs(&supervisor), 0);

    let (id, question) = asked(&supervisor, &mut client);
    assert_eq!(answer(&mut client, &question["approvalId"], true, None)["payload"]["remaining"], 0);
    client.result(&id).assert_clean();
    assert_eq!(runs(&supervisor), 1);
}

#[test]
fn an_operator_answers_and_the_wait_takes_no_slot_and_no_time_quota() {
    let limit = scaled(2.0);
    let supervisor = Supervisor::start(&format!(
        "{{ security: {{ sandbox: {{ {NEEDS_ONE}, resources: {{ maxExecutionTime: {} }} }} }},
            supervisor: {{ maxConcurrent: 1 }} }}",
        limit.as_millis()
    ));
    let (mut client, mut operator) = (supervisor.connect(), supervisor.connect());
    let (id, question) = asked(&supervisor, &mut client);
    supervisor.tool("list_files", json!({"path": "."})).assert_clean();
    assert_eq!(operator.ask("ps", json!({}))["payload"]["calls"][0]["state"], "waiting");
    let pending = operator.ask("approvals", json!({}))["payload"]["pending"].take();
    assert_eq!(pending[0]["approvalId"], question["approvalId"]);
    std::thread::sleep(limit.mul_f64(1.1));
    answer(&mut operator, &question["approvalId"], true, None);
    assert_eq!(client.expect("approval-result")["approved"], true);
    client.result(&id).assert_clean();
}

#[test]
fn double_approval_takes_two_different_approvers() {
    let supervisor =
        Supervisor::with_sandbox("tools: { requireDoubleApproval: ['execute_command'] }");
    let mut client = supervisor.connect();
    for (second_says, total) in [(false, 0), (true, 1)] {
        let (id, question) = asked(&supervisor, &mut client);
        for _ in 0..2 {
            let reply = answer(&mut client, &question["approvalId"], true, Some("alice"));
            assert_eq!(reply["payload"]["remaining"], 1);
        }
        answer(&mut client, &question["approvalId"], second_says, Some("bob"));
        assert_eq!(client.result(&id)["success"], second_says);
        assert_eq!(runs(&supervisor), total);
    }
}

#[test]
fn an_approval_covers_one_call_exactly_as_shown() {
    let supervisor = Supervisor::start(&format!(
        "{{ security: {{ sandbox: {{ {NEEDS_ONE} }} }}, clients: [{{ user: {USER}, agents: ['*'] }}],
            agents: {{ list: [{{ id: 'a' }}, {{ id: 'b' }}] }} }}"
    ));
    let mut client = supervisor.connect();
    let fields = json!({"agentId": "a", "sessionKey": "s", "resources": {"maxProcesses": 50}});
    let call = call_of(&supervisor, LINE, fields);
    let id = required(&mut client, &call);
    let retry = with(call, json!({"approvalId": id}));
    assert_eq!(required(&mut client, &retry), id, "an early retry leaves the question open");
    answer(&mut supervisor.connect(), &id, true, None);
    for change in [
        json!({"args": {"command": format!("{LINE};")}}),
        json!({"args": {"command": LINE, "env": {"A": "b"}}}),
        json!({"agentId": "b"}),
        json!({"sessionKey": "t"}),
        json!({"workspace": supervisor.scratch.dir("elsewhere")}),
        json!({"mounts": [{"source": supervisor.scratch.dir("more"), "target": "/more"}]}),
        json!({"resources": {}}),
        json!({"stream": true}),
    ] {
        assert_ne!(required(&mut client, &with(retry.clone(), change)), id);
    }
    assert_ne!(required(&mut supervisor.connect_as(USER), &retry), id);
    let both = [client.start(retry.clone()), client.start(retry.clone())];
    let succeeded = both.iter().filter(|id| client.result(id)["success"] == true).count();
    assert_ne!(required(&mut client, &retry), id);
    assert_eq!((succeeded, runs(&supervisor)), (1, 1));
}

#[test]
fn a_tool_cannot_give_an_approval() {
    let supervisor = Supervisor::with_sandbox(
        "tools: { requireApproval: ['write_file'] }, filesystem: { allowedPaths: ['$SCRATCH'] }",
    );
    let mut client = supervisor.connect_as(USER);
    let write = json!({"tool": "write_file", "args": {"path": "new", "content": ""}});
    let id = required(&mut client, &supervisor.in_workspace(write));
    let line =
        json!({"type": "approval-response", "payload": {"approvalId": id, "approved": true}});
    let script = format!("echo '{line}' | socat - UNIX-CONNECT:{}", supervisor.socket.display());
    assert_eq!(supervisor.sh(&script)["success"], false);
    assert_eq!(supervisor.status()["pendingApprovals"], 1);
    crate::support::run(std::process::Command::new("sh").args(["-c", &script]));
    assert_eq!(supervisor.status()["pendingApprovals"], 0);
}

#[test]
fn only_root_and_the_agents_approvers_approve() {
    let [near, far, stranger] = [USER + 1, USER + 2, USER + 3];
    let supervisor = Supervisor::start(&format!(
        "{{ security: {{ sandbox: {{ {NEEDS_ONE} }} }},
            agents: {{ list: [{{ id: 'a', default: true }}, {{ id: 'b' }}] }},
            clients: [{{ user: {near}, agents: ['a'], approver: true }},
                      {{ user: {far}, agents: ['b'], approver: true }}] }}"
    ));
    let mut caller = supervisor.connect_as(USER);
    let call = call_of(&supervisor, LINE, json!({"approvals": true}));
    let id = required(&mut caller, &call);
    assert_eq!(
        answer(&mut caller, &id, true, Some("root"))["payload"]["code"],
        "sandbox_violation"
    );
    for uid in [far, stranger] {
        let mut client = supervisor.connect_as(uid);
        assert_eq!(client.ask("approvals", json!({}))["payload"]["pending"], json!([]));
        assert_eq!(answer(&mut client, &id, true, None)["type"], "error");
    }
    assert_eq!(
        answer(&mut supervisor.connect_as(near), &id, true, None)["type"],
        "approval-result"
    );
    caller.call(with(call, json!({"approvalId": id}))).assert_clean();
}

#[test]
fn a_denied_question_refuses_its_retry() {
    let supervisor = Supervisor::with_sandbox(NEEDS_ONE);
    let (mut client, call) = (supervisor.connect(), call_of(&supervisor, LINE, json!({})));
    let id = required(&mut client, &call);
    answer(&mut client, &id, false, None);
    assert_eq!(answer(&mut client, &id, true, None)["type"], "error");
    client.call(with(call, json!({"approvalId": id}))).assert_error("approval_denied");
}

#[test]
fn a_question_ends_with_its_time_or_its_call() {
    let supervisor = Supervisor::with_sandbox(NEEDS_ONE);
    let mut client = supervisor.connect();
    let (_, question) = asked(&supervisor, &mut client);
    drop(client);
    wait_until("the question is withdrawn", || supervisor.status()["pendingApprovals"] == 0);
    let mut client = supervisor.connect();
    assert_eq!(answer(&mut client, &question["approvalId"], true, None)["type"], "error");

    supervisor.reload(&format!(
        "{{ security: {{ sandbox: {{ {NEEDS_ONE} }} }}, supervisor: {{ approvalTimeout: 200 }} }}"
    ));
    let kept = required(&mut client, &call_of(&supervisor, LINE, json!({})));
    let (id, _) = asked(&supervisor, &mut client);
    assert!(client.result(&id).assert_error("approval_denied").message().contains("expired"));
    assert_eq!(answer(&mut client, &kept, true, None)["type"], "error");
    assert_eq!(runs(&supervisor), 0);
}

#[test]
fn a_question_shows_all_of_the_call_on_one_safe_line() {
    let supervisor = Supervisor::with_sandbox(NEEDS_ONE);
    let mut client = supervisor.connect();
    let args = json!({"argv": ["rm", "a b", "\r\x1b[2Kls"], "env": {"LD_PRELOAD": "x.so"}});
    client.start(json!({"tool": "execute_command", "args": args, "approvals": true}));
    let what = r#"execute_command: rm 'a b' '\r\u{1b}[2Kls' [env LD_PRELOAD="x.so"]"#;
    assert_eq!(client.expect("approval-request")["what"], what);
}
