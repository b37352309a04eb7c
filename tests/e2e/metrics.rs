//! Counters, the burst warning and the loopback port.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn metrics(supervisor: &Supervisor) -> String {
    let mut client = supervisor.connect();
    client.send("metrics", json!({}));
    client.expect("metrics")["text"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_has(text: &str, line: &str) {
    assert!(text.lines().any(|found| found == line), "no {line} in\n{text}");
}

#[test]
fn calls_violations_and_latency_are_counted() {
    let supervisor = Supervisor::start("{}");
    supervisor.sh("true");
    supervisor.sh("true");
    supervisor.sh("cat /etc/passwd");
    supervisor.connect().call(json!({"tool": "made_up", "agentId": "made_up"}));
    let text = metrics(&supervisor);
    for line in [
        r#"paddock_calls_total{agent="default",tool="execute_command",verdict="success"} 2"#,
        r#"paddock_calls_total{agent="default",tool="execute_command",verdict="sandbox_violation"} 1"#,
        r#"paddock_violations_total{agent="default",rule="filesystem.outside"} 1"#,
        r#"paddock_call_duration_seconds_count{tool="execute_command"} 3"#,
        r#"paddock_call_duration_seconds_count{tool="unknown"} 1"#,
    ] {
        assert_has(&text, line);
    }
    assert!(!text.contains("made_up") && !text.contains("passwd"), "{text}");
}

#[test]
fn the_queue_has_a_gauge() {
    let supervisor = Supervisor::start("{ supervisor: { maxConcurrent: 1 } }");
    let mut client = supervisor.connect();
    let waits = supervisor.in_workspace(shell("until [ -e go ]; do sleep 0.05; done"));
    let ids = [(); 3].map(|()| client.start(waits.clone()));
    wait_until("two calls queue", || metrics(&supervisor).contains("\npaddock_queue_depth 2\n"));
    assert_has(&metrics(&supervisor), "paddock_calls_running 1");
    supervisor.scratch.write("workspace/go", "");
    for id in ids {
        client.result(&id).assert_clean();
    }
    assert_has(&metrics(&supervisor), "paddock_queue_depth 0");
}

#[test]
fn a_burst_from_one_session_warns_once_and_scattered_violations_do_not() {
    let supervisor = Supervisor::with_sandbox(r#"tools: { denied: ["read_file"] }"#);
    let mut client = supervisor.connect();
    let mut probe = |session: &str| {
        let call = json!({"tool": "read_file", "args": {"path": "a"}, "sessionKey": session});
        client.call(supervisor.in_workspace(call)).assert_rule("tools.denied");
    };
    (0..20).for_each(|session| probe(&session.to_string()));
    assert_has(&metrics(&supervisor), r#"paddock_violation_bursts_total{agent="default"} 0"#);
    (0..20).for_each(|_| probe("prober"));
    assert_has(&metrics(&supervisor), r#"paddock_violation_bursts_total{agent="default"} 1"#);
    let log = supervisor.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("violation burst")).collect();
    assert!(warnings.len() == 1 && warnings[0].contains("prober"), "{log}");
}

#[test]
fn the_port_is_optional_on_loopback_only_and_follows_a_reload() {
    let wrapper = ["unshare", "--net", "sh", "-ec", "ip link set lo up; exec \"$@\"", "-"];
    let supervisor = Supervisor::start_in(Scratch::new(), "{ metrics: { port: 9464 } }", &wrapper);
    let beside = |words: &[&str]| {
        let target = supervisor.pid().to_string();
        run(Command::new("nsenter").args(["--net", "--target", &target]).args(words))
    };
    let listening = || {
        let table = beside(&["ss", "-Hltn"]).stdout;
        table
            .lines()
            .map(|row| row.split_whitespace().nth(3).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let get = |url| beside(&["curl", "-fsS", "--noproxy", "*", url]);

    assert_eq!(listening(), ["127.0.0.1:9464"]);
    supervisor.sh("true").assert_clean();
    let counted =
        r#"paddock_calls_total{agent="default",tool="execute_command",verdict="success"} 1"#;
    assert_has(&get("http://127.0.0.1:9464/metrics").stdout, counted);
    assert!(get("http://127.0.0.1:9464/other").stderr.contains("404"));

    supervisor.reload("{ metrics: { port: 9465 } }");
    wait_until("the port moves", || listening() == ["127.0.0.1:9465"]);
    assert_has(&get("http://127.0.0.1:9465/metrics").stdout, counted);
    supervisor.reload("{}");
    wait_until("the port closes", || listening().is_empty());
}
