//! Input, output, signals and terminals.

use std::net::Shutdown;

use serde_json::{Value, json};

use crate::support::{Supervisor, shell, with};

fn streaming(line: &str) -> Value {
    with(shell(line), json!({"stream": true}))
}

#[test]
fn stdin_is_the_argument_or_empty() {
    let supervisor = Supervisor::start("{}");
    let text = "行\n".repeat(100_000);
    let run =
        |line: &str| supervisor.tool("execute_command", json!({"command": line, "stdin": text}));
    assert!(run("cat").assert_clean().stdout() == text);
    assert_eq!(run("echo unread").assert_clean().stdout(), "unread\n");
    assert_eq!(supervisor.sh("wc -c").assert_clean().stdout(), "0\n");
    assert_eq!(supervisor.sh(r"printf 'a\377b'").stdout(), "a\u{fffd}b");
}

#[test]
fn a_stream_carries_every_byte_both_ways_and_acknowledges_input() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let id = client.start(with(streaming("cat; printf end >&2"), json!({"inputAcks": true})));
    let sent: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    client.input(&id, &sent);
    let mut received = Vec::new();
    while received.len() < sent.len() {
        received.extend(client.output(&id));
    }
    assert!(received == sent);
    assert_eq!(client.expect("tool-input-ack")["bytes"], sent.len());
    assert_eq!(client.release(&id).assert_clean().stdout(), "");
    let last = json!({"toolCallId": id, "stream": "stderr", "data": "ZW5k"});
    assert_eq!(client.expect("tool-output"), last);
}

#[test]
fn a_half_close_ends_a_streaming_calls_input() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let id = client.start(streaming("wc -c"));
    client.input(&id, "four");
    client.stream().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.read_until(&id, "\n"), "4\n");
    client.result(&id).assert_clean();
}

#[test]
fn streamed_output_counts_toward_the_limit() {
    let supervisor = Supervisor::with_sandbox("resources: { maxOutputSize: 6 }");
    let mut client = supervisor.connect();
    let id = client.start(streaming("echo 1234567890; sleep 600"));
    assert_eq!(client.output(&id), b"123456");
    client.result(&id).assert_error("sandbox_violation").assert_rule("resources.maxOutputSize");
}

#[test]
fn a_signal_reaches_the_command_by_name_or_number() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let line = "trap 'echo got' USR1; echo up; while [ $((i += 1)) -lt 6000 ]; do sleep 0.1; done";
    let id = client.hold(streaming(line));
    for signal in [json!("SIGUSR1"), json!("usr1"), json!(10)] {
        client.send("tool-signal", json!({"toolCallId": id, "signal": signal}));
        client.read_until(&id, "got");
    }
    client.send("tool-signal", json!({"toolCallId": id, "signal": "SIGTERM"}));
    assert_eq!(client.result(&id).assert_error("command_failed")["output"]["signal"], 15);
}

#[test]
fn a_terminal_has_a_size_an_end_and_ctrl_c() {
    for mode in ["standard", "off"] {
        let supervisor = Supervisor::with_sandbox(&format!("mode: '{mode}'"));
        let mut client = supervisor.connect();
        let line = "stty size; read line; stty size; exec cat";
        let args = json!({"command": line, "pty": true, "size": {"rows": 30, "cols": 100}});
        let id = client.start(json!({"tool": "execute_command", "args": args, "stream": true}));
        client.read_until(&id, "30 100\r\n");
        client.send("tool-resize", json!({"toolCallId": id, "rows": 50, "cols": 132}));
        client.input(&id, "\n");
        client.read_until(&id, "50 132\r\n");
        client.input(&id, "\x03");
        assert_eq!(client.result(&id)["output"]["signal"], 2, "in mode {mode}");

        let args = json!({"command": "test -t 0 && wc -c", "pty": true, "stdin": "abc"});
        let ended = supervisor.tool("execute_command", args);
        assert!(ended.assert_clean().stdout().ends_with("3\r\n"), "{ended:?}");
    }
}
