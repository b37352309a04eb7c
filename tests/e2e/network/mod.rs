//! The network, always inside an [`Internet`] that the test made.

mod faults;
mod guarantees;
mod listening;
mod protocols;
mod rules;
mod shortage;

use serde_json::{Value, json};

use crate::support::*;

/// What the scripts of these tests share.
const PRELUDE: &str = r#"
import errno, os, socket, ssl, sys, time
def dial(host, port): return socket.create_connection((host, port))
def everything(s): return s.makefile('rb').read()
def outcome(action):
    try: action()
    except socket.gaierror: return 'unknown'
    except OSError as error: return errno.errorcode.get(error.errno, repr(error))
    return 'ok'
def wait_for(path):
    while not os.path.exists(path): time.sleep(0.02)
"#;

/// A supervisor in `internet` with `keys` in its `network` section.
fn with_network(internet: &Internet, keys: &str) -> Supervisor {
    internet.supervisor(&format!("network: {{ {keys} }}"))
}

/// The call that runs a Python script.
fn python_call(supervisor: &Supervisor, script: &str) -> Value {
    let argv = json!(["/usr/bin/python3", "-c", format!("{PRELUDE}{script}")]);
    supervisor.in_workspace(json!({"tool": "execute_command", "args": {"argv": argv}}))
}

#[track_caller]
fn python(supervisor: &Supervisor, script: &str) -> Answer {
    supervisor.connect().call(python_call(supervisor, script))
}

#[track_caller]
fn curl(supervisor: &Supervisor, arguments: &str) -> Answer {
    supervisor.sh(&format!("curl -sS --cacert ca.pem {arguments}"))
}

/// The call succeeded, with no violation, and printed `expected`.
#[track_caller]
fn assert_prints(answer: &Answer, expected: &str) {
    assert_eq!(answer.assert_clean().stdout(), expected, "{}", answer.0);
}

/// The call failed for exactly this one reason.
#[track_caller]
fn assert_refused(answer: &Answer, rule: &str, target: &str) {
    assert_eq!(
        answer.assert_error("sandbox_violation").violations(),
        [(rule, target)],
        "{}",
        answer.0
    );
}

const HELLO: &str = "hello from 203.0.113.10\n";
