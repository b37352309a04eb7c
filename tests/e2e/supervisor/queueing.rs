//! Many calls at once.

use serde_json::json;

use crate::support::{Supervisor, scaled, shell, with};

#[test]
fn calls_on_one_connection_run_at_once_and_keep_their_own_results() {
    let supervisor = Supervisor::start("{ supervisor: { maxConcurrent: 8 } }");
    let mut client = supervisor.connect();
    let held = client.hold(json!({}));
    let ids: Vec<_> = (0..60).map(|n| client.start(shell(&format!("echo {n}")))).collect();
    for (n, id) in ids.iter().enumerate() {
        assert_eq!(client.result(id).assert_clean().stdout(), format!("{n}\n"));
    }
    client.release(&held).assert_clean();
}

#[test]
fn calls_queue_to_the_bound_and_then_get_busy() {
    let supervisor = Supervisor::start("{ supervisor: { maxConcurrent: 1, maxQueued: 3 } }");
    let mut client = supervisor.connect();
    let held = client.hold(json!({}));
    let [cancelled, interrupted, patient] = [(); 3].map(|()| client.start(shell("true")));
    client.call(shell("true")).assert_error("busy");
    let status = supervisor.status();
    assert_eq!((&status["running"], &status["queued"]), (&json!(1), &json!(3)));
    client.send("tool-cancel", json!({"toolCallId": cancelled}));
    client.send("tool-signal", json!({"toolCallId": interrupted, "signal": "SIGINT"}));
    for id in [cancelled, interrupted] {
        assert!(client.result(&id).assert_error("cancelled")["output"].is_null());
    }
    let late = client.start(shell("true"));
    client.release(&held).assert_clean();
    client.result(&patient).assert_clean();
    client.result(&late).assert_clean();
}

#[test]
fn a_busy_agent_cannot_starve_another() {
    let supervisor = Supervisor::start(
        "{ supervisor: { maxConcurrent: 4, maxQueued: 2 },
           agents: { list: [{ id: 'busy' }, { id: 'quiet' }] } }",
    );
    let mut client = supervisor.connect();
    let busy = json!({"agentId": "busy"});
    let mut ids: Vec<_> = (0..3).map(|_| client.hold(busy.clone())).collect();
    ids.extend((0..2).map(|_| client.start_held(busy.clone())));
    client.call(with(shell("true"), busy)).assert_error("busy");
    client.call(with(shell("true"), json!({"agentId": "quiet"}))).assert_clean();
    for id in ids {
        client.release(&id).assert_clean();
    }
}

#[test]
fn an_agents_own_limit_holds_and_queueing_uses_no_time_quota() {
    let supervisor = Supervisor::start("{ agents: { list: [{ id: 'one', maxConcurrent: 1 }] } }");
    let mut client = supervisor.connect();
    let held = client.hold(json!({}));
    let limit = scaled(2.0);
    let resources = json!({"maxExecutionTime": limit.as_millis() as u64});
    let queued = client.start(with(shell("true"), json!({"resources": resources})));
    std::thread::sleep(limit.mul_f64(1.1));
    assert_eq!(supervisor.status()["queued"], 1);
    client.release(&held).assert_clean();
    client.result(&queued).assert_clean();
}
