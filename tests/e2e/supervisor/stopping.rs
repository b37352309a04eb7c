//! Cancel, disconnect and shutdown.

use serde_json::json;

use super::Sleeper;
use crate::support::{Supervisor, shell};

#[test]
fn cancel_kills_one_call_and_frees_its_id() {
    let (supervisor, sleeper) = (Supervisor::start("{}"), Sleeper::new());
    let mut client = supervisor.connect();
    let other = client.hold(json!({}));
    let id = sleeper.start(&mut client);
    client.send("tool-cancel", json!({"toolCallId": id}));
    client.result(&id).assert_error("cancelled");
    sleeper.assert_gone();
    client.send("tool-cancel", json!({"toolCallId": id}));
    client.hold(json!({"toolCallId": id}));
    client.release(&id).assert_clean();
    client.release(&other).assert_clean();
    assert_eq!(client.ask("version", json!({}))["type"], "version");
}

#[test]
fn an_operator_cancels_by_either_id_that_ps_shows() {
    let supervisor = Supervisor::start("{}");
    let [mut first, mut second, mut operator] = [(); 3].map(|()| supervisor.connect());
    first.hold(json!({"toolCallId": "same", "args": {"command": "echo up\ncat"}}));
    second.hold(json!({"toolCallId": "same"}));
    let listed = operator.ask("ps", json!({}))["payload"]["calls"][0].take();
    assert_eq!(
        (&listed["summary"], &listed["state"]),
        (&json!("echo up\\ncat"), &json!("running"))
    );
    assert_eq!(operator.ask("cancel", json!({"id": "same"}))["type"], "error");
    assert_eq!(operator.ask("cancel", json!({"id": listed["id"]}))["type"], "cancelled");
    first.result("same").assert_error("cancelled");
    assert_eq!(operator.ask("cancel", json!({"id": "same"}))["type"], "cancelled");
    second.result("same").assert_error("cancelled");
    assert_eq!(operator.ask("cancel", json!({"id": "same"}))["type"], "error");
}

#[test]
fn a_client_that_disconnects_has_its_calls_killed() {
    let supervisor = Supervisor::start("{}");
    for half_close_first in [false, true] {
        let (mut client, sleeper) = (supervisor.connect(), Sleeper::new());
        sleeper.start(&mut client);
        if half_close_first {
            client.stream().shutdown(std::net::Shutdown::Write).unwrap();
            supervisor.connect().call(shell("true")).assert_clean();
            assert!(supervisor.status()["running"].as_u64() >= Some(1));
        }
        drop(client);
        sleeper.wait_until_gone();
    }
}

#[test]
fn a_shutdown_answers_every_call_and_leaves_nothing() {
    let mut supervisor = Supervisor::start("{ supervisor: { maxConcurrent: 1 } }");
    let (mut client, sleeper) = (supervisor.connect(), Sleeper::new());
    let _idle = supervisor.connect();
    let running = sleeper.start(&mut client);
    let queued = client.start(shell("true"));
    assert_eq!(client.ask("status", json!({}))["payload"]["queued"], 1);
    assert!(supervisor.stop().unwrap().success());
    for id in [running, queued] {
        assert!(client.result(&id).assert_error("cancelled").message().contains("shutting down"));
    }
    sleeper.assert_gone();
    assert!(!supervisor.socket.exists());
}
