//! Each quota stops what passes it, is named as the cause, and keeps the output so far.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

fn limited(resources: &str) -> Supervisor {
    Supervisor::with_sandbox(&format!("resources: {{ {resources} }}"))
}

fn assert_stopped(answer: &Answer, rule: &str) {
    assert_eq!(
        answer.assert_error("sandbox_violation").message(),
        answer.assert_rule(rule)["message"]
    );
    assert_eq!(answer.violations().len(), 1, "{}", answer.0);
    assert!(answer.stdout().starts_with("before\n"), "{}", answer.0);
}

#[test]
fn time() {
    let supervisor = limited(&format!("maxExecutionTime: {}", scaled(1.5).as_millis()));
    let answer = supervisor.sh("echo before; sleep 600");
    assert_stopped(&answer, "resources.maxExecutionTime");
    assert!(answer["usage"]["wallMs"].as_u64().unwrap() >= 1500);
    supervisor.sh("true").assert_clean();
}

#[test]
fn the_hint_says_whether_the_policy_or_the_request_set_the_limit() {
    let supervisor = limited("maxOutputSize: 100");
    for (asked, hint) in [(1000, "or raise resources.maxOutputSize"), (10, "in the request")] {
        let call = with(shell("seq 1000"), json!({ "resources": { "maxOutputSize": asked } }));
        let answer = supervisor.connect().call(supervisor.in_workspace(call));
        let given = answer.assert_rule("resources.maxOutputSize")["hint"].as_str().unwrap();
        assert!(given.contains(hint), "{given}");
    }
}

#[test]
fn memory() {
    let supervisor = limited("maxMemory: '48MB'");
    let take = |megabytes: u32| {
        format!("dd if=/dev/zero of=/dev/null bs={megabytes}M count=1 2>/dev/null")
    };
    assert_stopped(
        &supervisor.sh(&format!("echo before; {}; true", take(96))),
        "resources.maxMemory",
    );
    assert_stopped(
        &supervisor.sh("echo before; head -c 96M /dev/zero >/tmp/file"),
        "resources.maxMemory",
    );
    let peak =
        supervisor.sh(&take(16)).assert_clean()["usage"]["peakMemoryBytes"].as_u64().unwrap();
    assert!((16 << 20..=48 << 20).contains(&peak), "{peak}");
    // The page cache gives way, and a kill from elsewhere is not the quota's doing.
    supervisor.sh("head -c 64M /dev/zero >file").assert_clean();
    assert_eq!(supervisor.sh("kill -KILL $$").assert_error("command_failed").violations(), []);
}

#[test]
fn file_size() {
    let supervisor = limited("maxFileSize: '1MB'");
    let answer = supervisor.sh("echo before; head -c 3M /dev/zero >big");
    assert_stopped(&answer, "resources.maxFileSize");
    assert_eq!(supervisor.workspace.join("big").metadata().unwrap().len(), 1 << 20);
    for (command, file) in [
        ("python3 -c \"open('a', 'wb').write(bytes(2 << 20))\"", "a"),
        ("head -c 2M /dev/zero >b; rm b", "b"),
        ("head -c 2M /dev/zero >c; mv c d", "c"),
        ("truncate -s 2M e", "e"),
        ("echo more | cat >>big", "big"),
    ] {
        let target = supervisor.scratch.at(&format!("workspace/{file}"));
        supervisor
            .sh(&format!("({command}) 2>/dev/null; true"))
            .assert_violation("resources.maxFileSize", &target);
    }
    supervisor
        .sh("head -c 1000K /dev/zero >small && cat big >/dev/null && exec 3<>big")
        .assert_clean();
}

#[test]
fn file_size_holds_for_blocks_past_a_files_end() {
    let supervisor = limited("maxFileSize: '1MB'");
    let taken = |name: &str| supervisor.workspace.join(name).metadata().unwrap().blocks() * 512;
    let mut passed = Vec::new();
    for (name, command, rule) in [
        ("a", "fallocate -n -l 8M a", "resources.maxFileSize"),
        ("b", "for n in 0 1 2 3; do fallocate -n -o ${n}M -l 1M b; done", "resources.maxFileSize"),
        ("c", "fallocate -n -z -l 8M c", "resources.maxFileSize"),
        ("d", "fallocate -o 512K -l 1M d", "resources.maxFileSize"),
        ("e", "for n in 1 2 3; do fallocate -l 1M e; fallocate -i -l 1M e; done", "syscall"),
    ] {
        let answer = supervisor.sh(&format!("touch {name}; ({command}) 2>/dev/null; true"));
        if taken(name) > 1100 << 10 || answer.violations().iter().all(|seen| seen.0 != rule) {
            passed.push((command, taken(name)));
        }
    }
    assert_eq!(passed, []);
    supervisor
        .sh("touch f; fallocate -n -l 512K f && fallocate -n -o 512K -l 512K f")
        .assert_clean();
    assert!(taken("f") >= 1 << 20);
    supervisor.sh("echo content >g; fallocate -p -l 8M g").assert_clean();
}

fn in_session(supervisor: &Supervisor, line: &str) -> Answer {
    let call = with(supervisor.in_workspace(shell(line)), json!({ "sessionKey": "s" }));
    supervisor.connect().call(call)
}

#[test]
fn a_preallocation_larger_than_a_sessions_disk_is_refused() {
    let supervisor = limited("maxSessionDisk: '1MB'");
    let sh = |line| in_session(&supervisor, line);
    sh("touch /tmp/f; fallocate -n -l 64M /tmp/f")
        .assert_violation("resources.maxSessionDisk", "/tmp/f");
    assert_eq!(sh("stat -c %b /tmp/f").assert_clean().stdout(), "0\n");
    sh("fallocate -l 512K /tmp/f && fallocate -l 8M a && fallocate -l 8M b").assert_clean();
}

#[test]
fn many_preallocations_do_not_outrun_a_sessions_disk_limit() {
    let supervisor = limited("maxSessionDisk: '1MB'");
    let script = "import os
for file in [open(f'/tmp/{n}', 'w') for n in range(100)]: os.posix_fallocate(file.fileno(), 0, 1 << 20)";
    in_session(&supervisor, &format!("python3 -c \"{script}\""))
        .assert_rule("resources.maxSessionDisk");
    let filled = in_session(&supervisor, "find /tmp -size 1024k | wc -l");
    assert!(filled.stdout().trim().parse::<u32>().unwrap() < 50, "{}", filled.0);
}

/// Fills loopback connections that nobody reads, with 160 MB at most, and holds them for a while.
const FILL_SOCKETS: &str = "
import socket, sys, time
accepts, count = sys.argv[1] == 'accepted', int(sys.argv[2])
server = socket.create_server(('127.0.0.1', 0), backlog=count)
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 200 << 10)
held, sent, piece = [], 0, bytes(64 << 10)
print('before', flush=True)
for _ in range(count):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200 << 10)
    client.connect(server.getsockname()); client.setblocking(False)
    if accepts: held += [client, server.accept()]
    try:
        for _ in range(16 if accepts else 3):
            if sent < 160 << 20: sent += client.send(piece)
    except BlockingIOError: pass
    if not accepts: client.close()
print(sent >> 20, flush=True)
time.sleep(float(sys.argv[3]))";

#[test]
fn socket_buffers_count_as_memory() {
    let supervisor = Supervisor::with_sandbox(
        "resources: { maxMemory: '48MB' }, network: { listen: 'loopback' }",
    );
    let fill = |kind: &str, count: &str, seconds: f64| {
        let wait = scaled(seconds).as_secs_f64().to_string();
        let argv = ["python3", "-c", FILL_SOCKETS, kind, count, &wait];
        supervisor.tool("execute_command", json!({ "argv": argv }))
    };
    // The kernel counts accepted connections, and may hold their senders back in time.
    let answer = fill("accepted", "450", 1.0);
    if answer["success"] == true {
        let megabytes: u64 = answer.stdout().lines().last().unwrap().parse().unwrap();
        assert!(megabytes <= 48, "{}", answer.0);
    } else {
        assert_stopped(&answer, "resources.maxMemory");
    }
    assert_stopped(&fill("waiting", "800", 10.0), "resources.maxMemory");
    for kind in ["accepted", "waiting"] {
        fill(kind, "16", 0.15).assert_clean();
    }
}

#[test]
fn output() {
    let answer =
        limited("maxOutputSize: '64KB'").sh("echo before; head -c 50M /dev/zero | tr '\\0' x");
    assert_stopped(&answer, "resources.maxOutputSize");
    assert_eq!((answer.stdout().len(), &answer["output"]["truncated"]), (64 << 10, &json!(true)));
}

#[test]
fn processes() {
    let supervisor = limited("maxProcesses: 8");
    let start = |count: u32| {
        format!("echo before; i=0; while [ $i -lt {count} ]; do sleep 60 & i=$((i+1)); done")
    };
    supervisor.sh(&start(7)).assert_clean();
    assert_stopped(&supervisor.sh(&start(8)), "resources.maxProcesses");
}

#[test]
fn a_limit_above_the_calls_own_is_not_blamed_on_the_policy() {
    let supervisor = limited("maxMemory: '256MB', maxProcesses: 100");
    let limit_all_calls = |files: &[&str], value: &str| {
        let groups = cgroups_of(supervisor.pid());
        let files = files.iter().flat_map(|file| groups.iter().map(move |group| group.join(file)));
        let set =
            files.filter(|file| file.exists()).map(|file| std::fs::write(file, value).unwrap());
        assert_ne!(set.count(), 0);
    };
    limit_all_calls(&["memory.max", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes"], "32M");
    let answer = supervisor.sh("dd if=/dev/zero of=/dev/null bs=96M count=1");
    assert!(answer.assert_error("sandbox_unavailable").message().contains("ran out of memory"));
    assert_eq!(answer.violations(), []);

    limit_all_calls(&["pids.max"], "12");
    let answer = supervisor.sh("for n in $(seq 20); do sleep 60 & done");
    assert_eq!(answer.assert_error("command_failed").violations(), []);
}

/// A bound that no load on the machine can break: the kernel gives the call a tenth of each period at most.
#[test]
fn cpu() {
    let usage = limited("maxCpu: 0.1")
        .sh("timeout 2 sh -c 'while :; do :; done'; true")
        .assert_clean()["usage"]
        .clone();
    let (cpu, wall) = (usage["cpuMs"].as_u64().unwrap(), usage["wallMs"].as_u64().unwrap());
    assert!(cpu > 0 && cpu < wall / 4, "{usage}");
}

#[test]
fn a_flood_of_lookups_and_denials_holds_up_no_other_call() {
    let supervisor = Supervisor::start("{}");
    supervisor.sh("cat /etc/passwd; touch /usr/x");
    let before = supervisor.megabytes("VmRSS");
    let flood = "
import os, select, sys
for n in range(200000):
    os.path.exists(f'/etc/passwd/{n}')
    try: open(f'/usr/{n}', 'w')
    except OSError: pass
    if n == 2000: print('flooding', flush=True)
    if select.select([0], [], [], 0)[0]: sys.exit(0)
sys.stdin.read()";
    let mut client = supervisor.connect();
    let id = client.start(json!({ "tool": "execute_command", "args": { "argv": ["python3", "-c", flood] }, "stream": true }));
    client.read_until(&id, "flooding");
    for _ in 0..5 {
        assert_eq!(supervisor.sh("cat /etc/passwd").violations().len(), 1);
    }
    assert!(supervisor.megabytes("VmRSS") < before + 16);
    assert!(client.release(&id).violations().len() <= 100);
}
