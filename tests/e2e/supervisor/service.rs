//! Starting and reloading.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Ran, Scratch, Supervisor, patience, program, run, shell};

fn serve(scratch: &Scratch, socket: &str, state: &str) -> Ran {
    let [config, socket, state] = ["policy.json5", socket, state].map(|name| scratch.at(name));
    let args = ["serve", "--config", &config, "--socket", &socket, "--state-dir", &state];
    run(&mut program("paddockd", &args))
}

#[test]
fn the_socket_has_mode_0660_and_replaces_a_dead_supervisors() {
    let mut supervisor = Supervisor::start("{}");
    assert_eq!(supervisor.socket.metadata().unwrap().mode() & 0o7777, 0o660);
    supervisor.signal(Signal::SIGKILL);
    supervisor.stop();
    assert!(supervisor.socket.exists());
    supervisor.restart();
    supervisor.sh("true").assert_clean();
}

#[test]
fn a_second_supervisor_is_refused_and_harms_nothing() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let held = client.hold(json!({}));
    supervisor.scratch.write("file", "kept");
    for (socket, state, cause) in [
        ("paddock.sock", "state2", "another paddockd is serving"),
        ("second.sock", "state", "another paddockd is using"),
        ("file", "state2", "not a socket"),
        (&"long".repeat(30), "state2", "107 bytes"),
    ] {
        let second = serve(&supervisor.scratch, socket, state);
        assert!(second.code == 1 && second.stderr.contains(cause), "{second:?}");
    }
    assert_eq!(supervisor.scratch.read("file").unwrap(), "kept");
    client.release(&held).assert_clean();
    supervisor.sh("true").assert_clean();
}

#[test]
fn a_bad_policy_stops_the_start_with_status_78() {
    let scratch = Scratch::new();
    scratch.write("policy.json5", "{\n  securty: {} }");
    let ran = serve(&scratch, "paddock.sock", "state");
    assert!(ran.code == 78 && ran.stderr.contains("policy.json5:2"), "{ran:?}");
    assert!(!scratch.path().join("paddock.sock").exists());
}

#[test]
fn a_reload_spares_running_calls_and_a_bad_file_changes_nothing() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let held = client.hold(json!({"args": {"command": "echo up; cat; seq 100"}}));
    let first = supervisor.status()["policyDigest"].take();
    supervisor.reload("{ security: { sandbox: { resources: { maxOutputSize: 10 } } } }");
    let second = supervisor.status()["policyDigest"].take();
    assert_ne!(first, second);
    client.call(shell("seq 100")).assert_rule("resources.maxOutputSize");
    client.release(&held).assert_clean();

    supervisor.reload("{ security: { sandbx: {} } }");
    assert!(supervisor.log().contains("policy.json5:1: security.sandbx"));
    assert_eq!(supervisor.status()["policyDigest"], second);
    client.call(shell("seq 100")).assert_rule("resources.maxOutputSize");
}

#[test]
fn systemd_hears_of_readiness_reloading_and_stopping() {
    let scratch = Scratch::new();
    let systemd = UnixDatagram::bind(scratch.at("notify")).unwrap();
    systemd.set_read_timeout(Some(patience())).unwrap();
    let variable = format!("NOTIFY_SOCKET={}", scratch.at("notify"));
    let mut supervisor = Supervisor::start_in(scratch, "{}", &["env", &variable]);
    supervisor.reload("{}");
    supervisor.stop();
    for expected in ["READY=1", "RELOADING=1\nMONOTONIC_USEC=", "READY=1", "STOPPING=1"] {
        let mut message = [0; 200];
        systemd.recv(&mut message).unwrap();
        assert!(message.starts_with(expected.as_bytes()), "{}", message.escape_ascii());
    }
}

#[test]
fn a_calls_log_lines_carry_its_id_and_agent() {
    let supervisor = Supervisor::start("{ agents: { list: [{ id: 'logged' }] } }");
    // This fails the call on the thread that prepares it.
    std::fs::remove_dir(supervisor.state.join("sessions")).unwrap();
    let call = crate::support::with(shell("true"), json!({"sessionKey": "s"}));
    supervisor.connect().call(call).assert_error("sandbox_unavailable");
    let log = supervisor.log();
    let line = log.lines().find(|line| line.contains("a call failed")).unwrap_or(&log);
    assert!(line.contains("call{id=c") && line.contains(" agent=logged}"), "{line}");
}
