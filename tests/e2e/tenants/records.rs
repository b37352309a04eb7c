//! What refused calls cost in replies and in the audit log.

use super::*;

#[test]
fn a_long_name_is_refused_without_its_echo() {
    let supervisor = Supervisor::start(&two_agents("", ""));
    let mut client = supervisor.connect();
    let long = "x".repeat(1 << 20);
    for (field, value) in [
        ("agentId", json!(long)),
        ("mode", json!(long)),
        ("tool", json!(long)),
        ("sessionKey", json!(long)),
        ("session", json!({"senderId": long})),
        ("origin", json!({"kind": "agent", "id": "other", "via": [long]})),
    ] {
        let refused = client.call(as_one("true", json!({field: value})));
        assert!(refused.0.to_string().len() < 1000, "{field} is echoed");
        assert!(refused.assert_error("invalid_request").message().contains(field), "{}", refused.0);
    }
    for (kind, more) in [("tools", json!({})), ("mask", json!({"text": ""}))] {
        let reply = client.ask(kind, with(json!({"agentId": long}), more));
        assert!(reply["type"] == "error" && reply.to_string().len() < 1000, "{kind}");
    }
    for fields in [json!({"resources": {&long: 1}}), json!({"resources": {"maxMemory": long}})] {
        let refused = client.call(as_one("true", fields));
        assert!(refused["success"] == false && refused.0.to_string().len() < 50_000);
    }
}

#[test]
fn a_flood_of_refusals_is_counted_and_leaves_other_records_alone() {
    const CALLS: u64 = 600;
    let mut supervisor = Supervisor::start(&two_agents("", ""));
    let mut gateway = supervisor.connect();
    let refused =
        |agent| json!({"agentId": agent, "tool": "none", "args": {"a": "x".repeat(20_000)}});
    for _ in 0..CALLS {
        gateway.call(refused("one")).assert_error("invalid_request");
    }
    let ran = gateway.call(as_one("true", json!({})));
    let others = gateway.call(refused("other"));
    supervisor.stop();

    let records = audit_records(&supervisor);
    for answer in [ran, others] {
        assert!(
            records
                .iter()
                .any(|it| it["event"] == "end" && it["toolCallId"] == answer["toolCallId"])
        );
    }
    let own = || records.iter().filter(|record| record["agent"] == "one");
    let recorded = own().filter(|record| record["verdict"] == "invalid_request").count() as u64;
    let omitted: u64 =
        own().filter_map(|record| record["verdicts"]["invalid_request"].as_u64()).sum();
    assert!(recorded > 100 && omitted > 0, "{recorded} recorded, {omitted} omitted");
    assert_eq!(recorded + omitted, CALLS);
    let state = supervisor.state.to_str().unwrap();
    let shown = run(&mut program("paddockd", &["audit", "show", "--state-dir", state])).stdout;
    assert!(shown.lines().any(|row| row.contains("omitted") && row.ends_with(" invalid_request")));
    assert_eq!(run(&mut program("paddockd", &["audit", "verify", "--state-dir", state])).code, 0);
}

#[test]
fn denied_approvals_are_all_recorded_and_no_faster_than_their_budget() {
    const CALLS: usize = 40;
    let gate = "sandbox: { tools: { requireApproval: ['execute_command'] } }";
    let supervisor = Supervisor::start(&two_agents(gate, ""));
    let (mut gateway, began) = (supervisor.connect(), std::time::Instant::now());
    // Each takes six bytes in the log.
    let call = as_one(&"\u{1}".repeat(20_000), json!({"approvals": true}));
    for _ in 0..CALLS {
        let id = gateway.start(call.clone());
        let question = gateway.expect("approval-request")["approvalId"].take();
        gateway.send("approval-response", json!({"approvalId": question, "approved": false}));
        gateway.result(&id).assert_error("approval_denied");
    }
    let allowed = (4 << 20) + (began.elapsed().as_secs_f64() * f64::from(128 << 10)) as usize;
    let before_the_last = (CALLS - 1) * 120_000;
    assert!(before_the_last <= allowed, "{before_the_last} bytes where {allowed} are allowed");
    let records = audit_records(&supervisor);
    assert_eq!(records.iter().filter(|it| it["verdict"] == "approval_denied").count(), CALLS);
}
