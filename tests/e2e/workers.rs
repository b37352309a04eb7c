//! The text workers: their confinement, whose bytes they get, and their deaths.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use paddock::egress::WORKER_ID;
use serde_json::{Value, json};

use crate::support::*;

const PHONE: &str = "13812345678";

fn start() -> Supervisor {
    let masking =
        "sandbox: { masking: { detectors: ['phone'], patterns: { staff: 'EMP-[0-9]+' } } }";
    let supervisor = Supervisor::start(&format!(
        "{{ clients: [{{ user: {USER}, agents: ['*'] }}], agents: {{ list: [
            {{ id: 'care', default: true, {masking} }}, {{ id: 'sales', {masking} }}, {{ id: 'plain' }} ] }} }}"
    ));
    supervisor.scratch.write("workspace/phone", PHONE);
    supervisor
}

fn is_worker(pid: &i32) -> bool {
    status_field(*pid, "Name").is_some_and(|name| name == "paddock-text")
        && status_field(*pid, "State").is_some_and(|state| !state.starts_with('Z'))
}

fn workers(supervisor: &Supervisor) -> Vec<i32> {
    descendants(supervisor.pid()).into_iter().filter(is_worker).collect()
}

#[track_caller]
fn the_worker(supervisor: &Supervisor) -> i32 {
    let [worker] = workers(supervisor)[..] else { panic!("{:?}", workers(supervisor)) };
    worker
}

fn stop(worker: i32) {
    kill(Pid::from_raw(worker), Signal::SIGSTOP).unwrap();
    wait_until("it has stopped", || status_field(worker, "State").unwrap().starts_with('T'));
}

fn end(worker: i32) {
    kill(Pid::from_raw(worker), Signal::SIGKILL).unwrap();
    wait_until("it has ended", || !is_worker(&worker));
}

/// Kills a stopped worker once a job waits for it, which is when a thread of the supervisor waits for the reply.
fn end_in_mid_job(supervisor: &Supervisor, worker: i32) {
    let receiving = format!("{} ", libc::SYS_recvfrom);
    wait_until("the worker has a job", || {
        let threads = fs::read_dir(format!("/proc/{}/task", supervisor.pid())).unwrap().flatten();
        let mut calls = threads.flat_map(|it| fs::read_to_string(it.path().join("syscall")));
        calls.any(|call| call.starts_with(&receiving))
    });
    end(worker);
}

fn mask(client: &mut Client, agent: &str) -> Value {
    client.ask("mask", json!({"agentId": agent, "text": PHONE}))["payload"].take()
}

fn audit_log(supervisor: &Supervisor) -> String {
    supervisor.scratch.read("state/audit/audit.jsonl").unwrap()
}

#[track_caller]
fn assert_masks(supervisor: &Supervisor) {
    let answer = supervisor.sh("cat phone");
    assert!(answer.assert_clean().stdout().starts_with("[PHONE_"), "{}", answer.0);
}

#[test]
fn a_worker_is_unprivileged_and_dies_with_the_supervisor_even_when_stopped() {
    let mut supervisor = start();
    supervisor.restart_under(&["sh", "-c", "exec \"$@\" 9</etc/passwd", "sh"]);
    assert_masks(&supervisor);
    let pid = the_worker(&supervisor);
    let ids = vec![WORKER_ID.to_string(); 4].join("\t");
    for (field, expected) in
        [("Uid", &*ids), ("Gid", &ids), ("Groups", ""), ("NoNewPrivs", "1"), ("Seccomp", "2")]
    {
        assert_eq!(status_field(pid, field).unwrap(), expected, "{field}");
    }
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_eq!(status_field(pid, set).unwrap(), "0".repeat(16), "{set}");
    }
    let filters = |pid| status_field(pid, "Seccomp_filters").unwrap().parse::<u32>().unwrap();
    assert_eq!(filters(pid), filters(supervisor.pid()) + 1);
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    assert_eq!([read("environ"), read("oom_score_adj")], ["", "1000\n"]);
    let open = |number: &str| fs::read_link(format!("/proc/{pid}/fd/{number}")).unwrap();
    for entry in fs::read_dir(format!("/proc/{pid}/fd")).unwrap() {
        let file = open(entry.unwrap().file_name().to_str().unwrap());
        assert!(file == open("0") || file.as_os_str() == "/dev/null", "{file:?}");
    }

    stop(pid);
    supervisor.signal(Signal::SIGKILL);
    wait_until("the worker is gone", || !is_worker(&pid));
    // The next start removes what the killed supervisor left.
    supervisor.restart();
}

#[test]
fn each_user_and_agent_has_its_own_worker_and_one_that_masks_nothing_has_none() {
    let supervisor = start();
    let mut root = supervisor.connect();
    let plain = with(shell("cat phone"), json!({"agentId": "plain"}));
    assert_eq!(root.call(supervisor.in_workspace(plain)).stdout(), PHONE);
    assert_eq!(mask(&mut root, "plain")["text"], PHONE);
    assert_eq!(workers(&supervisor), [0; 0]);

    mask(&mut root, "care");
    assert_masks(&supervisor);
    stop(the_worker(&supervisor));
    for answer in [mask(&mut root, "sales"), mask(&mut supervisor.connect_as(USER), "care")] {
        assert!(answer["text"].as_str().unwrap().starts_with("[PHONE_"), "{answer}");
    }
    assert_eq!(workers(&supervisor).len(), 3);
}

#[test]
fn a_worker_that_ends_between_two_halves_of_a_value_is_replaced_unnoticed() {
    let supervisor = start();
    let mut client = supervisor.connect();
    let line = r#"printf "to: %s" $(cut -c-5 phone); read go; cut -c6- phone"#;
    let id = client.start(supervisor.in_workspace(with(shell(line), json!({"stream": true}))));
    client.read_until(&id, "to: ");
    end(the_worker(&supervisor));
    client.input(&id, "\n");
    let rest = client.read_until(&id, "\n");
    assert!(rest.starts_with("[PHONE_") && rest.len() == "[PHONE_0123456789]\n".len(), "{rest}");
    client.result(&id).assert_clean();
}

#[test]
fn a_worker_killed_in_mid_stream_ends_the_call_and_leaks_nothing() {
    let supervisor = start();
    let mut client = supervisor.connect();
    let line = "echo up; read go; cat phone; echo; cat phone >&2; cat /root/x; sleep 60";
    let id = client.hold(supervisor.in_workspace(shell(line)));
    let worker = the_worker(&supervisor);
    stop(worker);
    client.input(&id, "\n");
    end_in_mid_job(&supervisor, worker);
    let next = client.receive().unwrap();
    let data = next["payload"]["data"].as_str().map(|data| BASE64.decode(data).unwrap());
    assert_eq!(next["type"], "tool-result", "{data:?}");
    let answer = Answer(next["payload"].clone());
    assert!(answer.assert_error("sandbox_unavailable").message().contains("worker ended"));
    assert_masks(&supervisor);
    let log = audit_log(&supervisor);
    assert!(log.contains("the text worker ended") && !log.contains("WITHHELD"), "{log}");
    assert!(!format!("{next}{log}{}", supervisor.log()).contains(PHONE));
}

#[test]
fn a_worker_killed_in_any_other_job_withholds_the_text() {
    let supervisor = start();
    let mut client = supervisor.connect();
    assert_masks(&supervisor);

    // The arguments, on their way to the audit log.
    let worker = the_worker(&supervisor);
    stop(worker);
    let id = client.start(supervisor.in_workspace(shell(&format!("echo {PHONE} >ran"))));
    end_in_mid_job(&supervisor, worker);
    client.result(&id).assert_error("sandbox_unavailable");
    assert_eq!(supervisor.scratch.read("workspace/ran"), None);

    // A result.
    let line = "touch up; until [ -e go ]; do sleep 0.05; done; cat phone";
    let id = client.start(supervisor.in_workspace(shell(line)));
    wait_until("the tool runs", || supervisor.workspace.join("up").exists());
    let worker = the_worker(&supervisor);
    stop(worker);
    supervisor.scratch.write("workspace/go", "");
    end_in_mid_job(&supervisor, worker);
    let answer = client.result(&id);
    assert!(answer.assert_error("sandbox_unavailable").message().contains("the tool ran"));
    assert!(answer["output"].is_null(), "{}", answer.0);

    // A gateway's text.
    let worker = the_worker(&supervisor);
    stop(worker);
    client.send("mask", json!({"text": PHONE}));
    end_in_mid_job(&supervisor, worker);
    assert_eq!(client.expect("error")["code"], "sandbox_unavailable");

    assert_masks(&supervisor);
    assert!(!format!("{}{}{}", answer.0, audit_log(&supervisor), supervisor.log()).contains(PHONE));
}

#[test]
fn a_worker_that_hangs_is_killed_and_holds_up_no_other_agent() {
    let supervisor = start();
    let mut client = supervisor.connect();
    assert_masks(&supervisor);
    let worker = the_worker(&supervisor);
    stop(worker);
    client.send("mask", json!({"text": PHONE}));
    client.start(with(shell("true"), json!({"agentId": "sales"})));
    assert_eq!(client.receive().unwrap()["type"], "tool-result");
    assert!(client.expect("error")["message"].as_str().unwrap().contains("worker hung"));
    wait_until("the worker is reaped", || status_field(worker, "State").is_none());
    assert_masks(&supervisor);
}

#[test]
fn a_git_config_that_names_other_files_is_parsed_once_by_a_worker() {
    let supervisor = Supervisor::start("{}");
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        let ran =
            run(git.args(["-c", "safe.directory=*", "-C"]).arg(&supervisor.workspace).args(args));
        assert_eq!(ran.code, 0, "{ran:?}");
    };
    let assert_guarded = |folder: &str| {
        let hook = format!("workspace/{folder}/hook");
        supervisor.scratch.write(&hook, "");
        supervisor.sh(&format!("echo x >{folder}/hook")).assert_error("sandbox_violation");
        assert_eq!(supervisor.scratch.read(&hook).unwrap(), "");
    };
    git(&["init", "-q"]);
    supervisor.sh("true").assert_clean();
    assert_eq!(workers(&supervisor), [0; 0], "an ordinary repository started one");

    git(&["config", "-f", ".git/config", "core.hooksPath", "one"]);
    assert_guarded("one");
    let worker = the_worker(&supervisor);
    assert_eq!(status_field(worker, "Uid").unwrap(), vec![WORKER_ID.to_string(); 4].join("\t"));
    stop(worker);
    assert_guarded("one");

    git(&["config", "-f", ".git/config", "core.hooksPath", "two"]);
    let mut client = supervisor.connect();
    let id = client.start(supervisor.in_workspace(shell("touch ran")));
    end_in_mid_job(&supervisor, worker);
    assert!(
        client.result(&id).assert_error("sandbox_unavailable").message().contains(".git/config")
    );
    assert_eq!(supervisor.scratch.read("workspace/ran"), None);
    assert_guarded("two");
}
