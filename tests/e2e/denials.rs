//! Every denial is named, by its rule, operation and target, and nothing else is blamed.

use serde_json::json;

use crate::support::*;

/// A workspace with a denied file and folder, a read-only grant, and a folder that is granted nowhere.
pub fn fenced(more: &str) -> Supervisor {
    let scratch = Scratch::new();
    for file in [
        "workspace/.env",
        "workspace/keys/a",
        "workspace/plain",
        "library/notes",
        "elsewhere/secret",
    ] {
        scratch.write(file, "content\n");
    }
    let files = r#"deniedPaths: ["${workspace}/.env", "${workspace}/keys", "${workspace}/later"], readOnlyPaths: ["$SCRATCH/library"]"#;
    Supervisor::start_in(
        scratch,
        &format!("{{ security: {{ sandbox: {{ filesystem: {{ {files} }}, {more} }} }} }}"),
        &[],
    )
}

/// Each command gives exactly one violation. `@` stands for the scratch folder, and an empty target for any.
fn each_gives(cases: &[(&str, &str, &str, &str)]) {
    let supervisor = fenced("");
    let fill = |text: &str| text.replace('@', &supervisor.scratch.path().to_string_lossy());
    let mut failures = Vec::new();
    for (command, rule, operation, target) in cases {
        let answer = supervisor.sh(&fill(command));
        let first = &answer["violations"][0];
        let named = first["rule"] == *rule
            && first["operation"] == *operation
            && (target.is_empty() || first["target"] == fill(target));
        if !named || answer.violations().len() != 1 || first["hint"] == "" {
            failures.push(format!("{command}\n    {}", answer.0));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_result_has_the_published_shape() {
    let answer = Supervisor::start("{}").sh("cat /etc/passwd");
    let message = "Access denied: /etc/passwd is outside the allowed sandbox path";
    assert_eq!(answer["error"], json!({ "code": "sandbox_violation", "message": message }));
    let hint = "add it to filesystem.readOnlyPaths";
    assert_eq!(
        answer["violations"],
        json!([{ "rule": "filesystem.outside", "operation": "read", "target": "/etc/passwd", "count": 1, "message": message, "hint": hint }])
    );
    assert_eq!(answer.stderr(), "cat: /etc/passwd: No such file or directory\n");
}

/// Looks at four hidden paths, and each time waits over 100 ms for a core: a signal wakes the thread before its answer,
/// and the sender keeps the core. The sender runs `then` 100 ms after the first look.
fn look_without_a_core(keys: &str, then: &str) -> (Supervisor, Answer) {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cores: Vec<_> =
        (0..rustix::thread::CpuSet::MAX_CPU).filter(|&it| allowed.is_set(it)).collect();
    let (ours, theirs) = (cores[0].to_string(), cores[cores.len() - 1]);
    let scratch = Scratch::new();
    scratch.dir("elsewhere");
    let policy = format!("{{ security: {{ sandbox: {{ {keys} }} }} }}");
    let supervisor = Supervisor::start_in(scratch, &policy, &["taskset", "-c", &ours]);
    let answer = supervisor.sh(&format!(
        "python3 -S - <<'END'
import os, signal, time
def spin(clock, seconds):
    until = clock() + seconds
    while clock() < until: pass
os.sched_setaffinity(0, [{theirs}])
signal.signal(signal.SIGWINCH, lambda *_: None)
status = os.open('/proc/self/status', os.O_RDONLY)
def sleeps(): return os.pread(status, 8192, 0).split(b'voluntary_ctxt_switches:')[1].split()[0]
looker, before, sender = os.getpid(), sleeps(), os.fork()
if not sender:
    signal.alarm(20)
    while sleeps() == before:
        for _ in range(1000): os.kill(looker, signal.SIGWINCH)
    spin(time.monotonic, 0.1)
    {then}
    while True: os.kill(looker, signal.SIGWINCH)
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
for number in range(4):
    spin(time.thread_time, 0.0005)
    os.path.exists(f'../elsewhere/{{number}}')
os.kill(sender, signal.SIGKILL)
END"
    ));
    (supervisor, answer)
}

#[test]
fn a_thread_that_waits_long_for_a_core_has_its_whole_path_named() {
    let (supervisor, answer) = look_without_a_core("", "pass");
    let paths = [0, 1, 2, 3].map(|number| supervisor.scratch.at(&format!("elsewhere/{number}")));
    assert_eq!(answer.violations(), paths.each_ref().map(|path| ("filesystem.outside", &**path)));
}

#[test]
fn under_kill_no_file_is_made_while_such_a_thread_waits() {
    let (supervisor, answer) = look_without_a_core("onViolation: 'kill'", "open('ran', 'w')");
    answer.assert_violation("filesystem.outside", &supervisor.scratch.at("elsewhere/0"));
    assert_eq!(supervisor.scratch.read("workspace/ran"), None);
}

#[test]
fn paths_outside_the_view() {
    let outside = "filesystem.outside";
    each_gives(&[
        ("cat @/elsewhere/secret 2>/dev/null; true", outside, "read", "@/elsewhere/secret"),
        ("cp ../elsewhere/secret .", outside, "read", "@/elsewhere/secret"),
        ("ls -l @/elsewhere/", outside, "read", "@/elsewhere"),
        ("cd @/elsewhere", outside, "read", "@/elsewhere"),
        ("ln -s ../elsewhere hop && cat hop/./secret", outside, "read", "@/elsewhere/secret"),
        ("cat /proc/self/root@/elsewhere/secret", outside, "read", "@/elsewhere/secret"),
        ("cat @/elsewhere/whether/or/not", outside, "read", "@/elsewhere/whether/or/not"),
        ("echo x >@/elsewhere/new", outside, "write", "@/elsewhere/new"),
        ("echo x >../new", outside, "write", "@/new"),
        ("mkdir /paddock-new", outside, "write", "/paddock-new"),
        ("unlink @/elsewhere/secret", outside, "delete", "@/elsewhere/secret"),
        ("@/elsewhere/secret", outside, "execute", "@/elsewhere/secret"),
        (
            "echo '#!@/elsewhere/secret -x' >s && chmod +x s && ./s",
            outside,
            "execute",
            "@/elsewhere/secret",
        ),
        ("cat /sys/kernel/notes", outside, "read", "/sys/kernel/notes"),
    ]);
}

#[test]
fn denied_and_read_only_paths() {
    let (denied, read_only) = ("filesystem.denied", "filesystem.readOnly");
    each_gives(&[
        ("cat .env", denied, "read", "@/workspace/.env"),
        ("tar cf /dev/zero .env", denied, "read", "@/workspace/.env"),
        ("echo x >.env", denied, "write", "@/workspace/.env"),
        ("rm -f .env", denied, "delete", "@/workspace/.env"),
        ("chmod 600 .env", denied, "write", "@/workspace/.env"),
        ("ls keys", denied, "read", "@/workspace/keys"),
        ("cat keys/a", denied, "read", "@/workspace/keys/a"),
        ("echo x >later", denied, "write", "@/workspace/later"),
        ("echo x >>@/library/notes", read_only, "write", "@/library/notes"),
        ("ln -s ../library/notes n && echo x >n", read_only, "write", "@/library/notes"),
        ("rm -f @/library/notes", read_only, "delete", "@/library/notes"),
        ("mkdir @/library/d", read_only, "write", "@/library/d"),
        ("touch /usr/share/paddock-test", read_only, "write", "/usr/share/paddock-test"),
        ("echo x >>/etc/hosts", read_only, "write", "/etc/hosts"),
    ]);
}

#[test]
fn sockets_and_system_calls() {
    each_gives(&[
        (
            "python3 -c \"import socket; socket.create_server(('127.0.0.1', 8123))\"",
            "network.listen",
            "listen",
            "",
        ),
        (
            "python3 -c 'from socket import *; socket(AF_INET, SOCK_RAW, 1)'",
            "network.rawSocket",
            "socket",
            "raw socket",
        ),
        (
            "python3 -c 'from socket import *; socket(AF_PACKET, SOCK_RAW)'",
            "network.rawSocket",
            "socket",
            "packet socket",
        ),
        ("unshare -U true", "syscall", "call", "unshare"),
        (
            "python3 -c 'import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)'",
            "syscall",
            "call",
            "ptrace",
        ),
        (
            "python3 -c 'import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0)'",
            "syscall",
            "call",
            "mount",
        ),
    ]);
}

#[test]
fn ordinary_failures_are_not_blamed() {
    let supervisor = fenced("");
    for command in [
        "echo 'sandbox_violation: Permission denied' >&2; exit 1",
        "cat absent /paddock-absent /etc/paddock-absent /usr/absent",
        "echo x >/paddock-absent/file || echo x >/usr/absent/file",
        "mkdir /usr/share || rm /usr/absent",
        "touch mine && chmod 0 mine && cat mine",
        "ls -la . ../library >/dev/null && false",
    ] {
        let answer = supervisor.sh(command);
        assert_eq!(answer.assert_error("command_failed").violations(), [], "{command}");
    }
}

#[test]
fn on_violation_decides_what_a_hidden_denial_does() {
    let command = "cat .env 2>/dev/null; echo went on";
    let reported = fenced("").sh(command);
    assert_eq!((&reported["success"], reported.stdout()), (&json!(true), "went on\n"));
    assert_eq!(
        fenced("onViolation: 'fail'").sh(command).assert_error("sandbox_violation").stdout(),
        "went on\n"
    );
    assert_eq!(
        fenced("onViolation: 'kill'").sh(command).assert_error("sandbox_violation").stdout(),
        ""
    );
}

#[test]
fn nothing_runs_on_after_a_denial_under_kill() {
    let supervisor = fenced("onViolation: 'kill'");
    for denial in ["test -e /etc/passwd", "true <.env", "cat .env", "true >../new"].repeat(5) {
        let answer = supervisor.sh(&format!("{denial}; echo went on"));
        assert_eq!(answer.assert_error("sandbox_violation").stdout(), "", "{denial}");
    }
}

#[test]
fn violations_are_counted_and_capped() {
    let supervisor = fenced("");
    assert_eq!(supervisor.sh("cat .env .env .env")["violations"][0]["count"], 3);
    let flood = supervisor.sh("cat $(seq -f ../elsewhere/%g 300) 2>/dev/null");
    let targets = flood.violations();
    assert!(
        targets.len() <= 100
            && targets[0].1.ends_with("/1")
            && targets[targets.len() - 1].1.ends_with("/300"),
        "{targets:?}"
    );
}

#[test]
fn a_command_that_is_not_in_the_view_says_what_to_do() {
    let answer =
        Supervisor::start("{}").tool("execute_command", json!({ "argv": ["paddock-absent"] }));
    assert_eq!(answer.assert_error("command_failed")["output"]["exitCode"], 127);
    assert!(answer.stderr().contains("filesystem.readOnlyPaths"), "{}", answer.stderr());
}
