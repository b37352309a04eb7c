//! The listener lets nothing through that it could not read, and uses nothing that it read from a thread now gone.

use std::process::{Child, Command};

use serde_json::json;

use crate::support::*;

fn python(script: &str) -> String {
    format!("python3 - <<'END'\nimport ctypes, errno, mmap, os, socket, struct\n{script}\nEND")
}

/// `strace` on a supervisor's own threads, which changes what one system call does for as long as it lives.
struct Injection(Child);

impl Injection {
    fn start(supervisor: &Supervisor, call: &str, effect: &str) -> Injection {
        let mut strace = Command::new("setpriv");
        strace.args(["--pdeathsig", "KILL", "strace", "-fqq", "-p", &supervisor.pid().to_string()]);
        strace.args(["-o", &supervisor.scratch.at("trace"), &format!("--trace={call}")]);
        let injection = Injection(strace.arg(format!("--inject={call}:{effect}")).spawn().unwrap());
        wait_until("strace has attached", || {
            let threads = std::fs::read_dir(format!("/proc/{}/task", supervisor.pid())).unwrap();
            let mut ids = threads.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
            ids.all(|tid| status_field(tid, "TracerPid").as_deref() != Some("0"))
        });
        injection
    }
}

impl Drop for Injection {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_call_is_stopped_when_the_machine_keeps_the_listener_out_of_it() {
    let supervisor = Supervisor::start("{}");
    let listen = python("socket.socket().listen(); open('kept', 'w')");
    for (call, errno, line) in [
        ("process_vm_readv", "EPERM", "rm kept"),
        ("readlink,readlinkat", "EACCES", "rm kept"),
        ("pidfd_getfd", "EPERM", &listen),
    ] {
        supervisor.scratch.write("workspace/kept", "kept");
        let mut client = supervisor.connect();
        let command = format!("echo up; cat; {line}");
        let id = client.hold(supervisor.in_workspace(json!({ "args": { "command": command } })));
        let _injection = Injection::start(&supervisor, call, &format!("error={errno}"));
        let answer = client.release(&id);
        assert_eq!(supervisor.scratch.read("workspace/kept").as_deref(), Some("kept"), "{call}");
        assert!(answer.assert_error("sandbox_unavailable").message().contains("CAP_SYS_PTRACE"));
        assert_eq!(answer.violations(), []);
    }
    supervisor.sh("touch own && rm own").assert_clean();
}

#[test]
fn doctor_says_when_the_listener_would_be_kept_out() {
    for call in ["process_vm_readv", "pidfd_getfd"] {
        let mut strace = Command::new("strace");
        strace.args(["-fqq", "-o/dev/null", &format!("--trace={call}")]);
        strace.arg(format!("--inject={call}:error=EPERM")).arg(binary("paddockd"));
        let ran = run(strace.arg("doctor"));
        assert!(ran.code == 1 && ran.stdout.contains("ptrace      FAIL"), "{call}: {ran:?}");
    }
    let ran = run(&mut program("paddockd", &["doctor"]));
    assert!(ran.stdout.contains("ptrace      ok"), "{ran:?}");
}

#[test]
fn memory_that_only_the_kernel_can_read_gets_past_no_guard() {
    let supervisor = Supervisor::start("{}");
    supervisor.scratch.write("workspace/kept", "kept");
    let answer = supervisor.sh(&python(
        "
libc = ctypes.CDLL(None, use_errno=True)
def hidden(content, readable):
    global pages
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    start = mmap.PAGESIZE - readable
    pages[start:start + len(content)] = content
    base = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    assert libc.mprotect(ctypes.c_void_p(base + mmap.PAGESIZE), mmap.PAGESIZE, mmap.PROT_WRITE) == 0
    return ctypes.c_void_p(base + start)
def say(result): print(result and errno.errorcode[ctypes.get_errno()])
own = socket.socket()
for readable in 0, 2:
    say(libc.unlink(hidden(b'kept', readable)))
    say(libc.connect(own.fileno(), hidden(struct.pack('H', 2) + bytes([0, 9, 127, 0, 0, 1]), readable), 16))
open('own', 'w')
say(libc.unlink(hidden(b'own', 8)))
say(libc.futimesat(os.open('kept', os.O_RDONLY), None, None))",
    ));
    assert_eq!(answer.assert_clean().stdout(), "EFAULT\nEFAULT\nEFAULT\nEFAULT\n0\n0\n");
    assert!(supervisor.workspace.join("kept").exists());
}

#[test]
fn a_tool_that_is_not_dumpable_is_still_guarded() {
    let supervisor = Supervisor::start("{}");
    let kept = supervisor.scratch.write("workspace/kept", "kept");
    let answer = supervisor.sh(&python(
        "assert ctypes.CDLL(None).prctl(4, 0, 0, 0, 0) == 0
open('own', 'w'); os.unlink('own'); print('own', flush=True)
os.unlink('kept')",
    ));
    answer.assert_violation("filesystem.delete", kept.to_str().unwrap());
    assert!(answer.stdout() == "own\n" && kept.exists());
}

#[test]
fn a_delete_asks_even_where_its_path_is_hard_to_spell() {
    let descend = "for _ in range(24): os.makedirs('d' * 200, exist_ok=True); os.chdir('d' * 200)";
    let cases = [
        ("os.makedirs('a (deleted)', exist_ok=True); os.chdir('a (deleted)')", "os.unlink('one')"),
        ("", "os.unlink(f'/proc/{os.getpid()}/cwd/one')"),
        ("", "os.rename('two', f'/proc/{os.getpid()}/cwd/one')"),
        (descend, "os.unlink('one')"),
        (descend, "os.rename('two', 'one')"),
    ];
    let supervisor = Supervisor::start("{}");
    let mut lost = Vec::new();
    for (enter, delete) in cases {
        let there = |script: &str| python(&format!("{enter}\n{script}"));
        supervisor
            .sh(&there("import time\nopen('one', 'w'); open('two', 'w'); time.sleep(0.05)"))
            .assert_clean();
        let mut client = supervisor.connect();
        let call = supervisor.in_workspace(shell(&there(delete)));
        let refused = client.call(call.clone());
        let count = || supervisor.sh(&there("print(sum(map(os.path.exists, ['one', 'two'])))"));
        if count().stdout() != "2\n" {
            lost.push((enter, delete));
            continue;
        }
        refused.assert_rule("filesystem.delete");
        let id = &refused["error"]["approvalId"];
        client.ask("approval-response", json!({ "approvalId": id, "approved": true }));
        client.call(with(call, json!({ "approvalId": id }))).assert_clean();
        assert_eq!(count().stdout(), "1\n");
    }
    assert_eq!(lost, []);
    let own = format!("import time; time.sleep(0.05)\n{descend}\nopen('own', 'w')");
    supervisor.sh(&format!("mkdir new; (cd new; {}\n) && rm -rf new", python(&own))).assert_clean();
}

#[test]
fn nothing_comes_of_what_was_read_from_a_thread_that_has_died() {
    for (action, rule) in [
        ("os.unlink('{kept}')", "filesystem.delete"),
        ("os.mkdir('/usr/made')", "filesystem.readOnly"),
        ("own.bind(('127.0.0.1', 80))", "network.listen"),
    ] {
        let supervisor = Supervisor::start("{}");
        let kept = supervisor.scratch.write("workspace/kept", "kept");
        let action = action.replace("{kept}", kept.to_str().unwrap());
        let script = format!(
            "
import os, socket, sys
own = socket.socket()
print('up', flush=True); sys.stdin.readline()
child = os.fork()
if not child: {action}; os._exit(0)
if sys.stdin.readline(): os.kill(child, 9)
os.wait(); print('ended', flush=True); sys.stdin.read()"
        );
        let call = json!({ "args": { "argv": ["python3", "-c", script] } });
        let mut client = supervisor.connect();
        let id = client.hold(supervisor.in_workspace(call.clone()));
        // The listener is held just after its read until strace ends. Of a socket call, that is the second.
        let when = if action.contains("bind") { 2 } else { 1 };
        let hold = format!("delay_exit={}s:when={when}", patience().as_secs());
        let injection = Injection::start(&supervisor, "process_vm_readv", &hold);
        client.input(&id, "act\n");
        wait_until("the listener has read", || {
            supervisor.scratch.read("trace").is_some_and(|trace| trace.contains("DELAYED"))
        });
        client.input(&id, "die\n");
        client.read_until(&id, "ended");
        drop(injection);
        client.release(&id).assert_clean();
        assert_eq!(supervisor.status()["pendingApprovals"], 0, "{action}");

        let id = client.hold(supervisor.in_workspace(call));
        client.input(&id, "act\n");
        client.release(&id).assert_rule(rule);
    }
}
