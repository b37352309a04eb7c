//! The process boundary.

use std::os::unix::fs::MetadataExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::*;

#[test]
fn a_tool_starts_with_nothing() {
    let careless = "trap '' USR1 HUP; exec 7</dev/null; export SUPERVISORS=own; exec \"$@\"";
    let supervisor = Supervisor::start_in(Scratch::new(), "{}", &["sh", "-c", careless, "sh"]);
    let status =
        supervisor.tool("execute_command", json!({ "argv": ["cat", "/proc/self/status"] }));
    let field = |name: &str| {
        status.stdout().lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
    };
    assert_eq!(field("Uid:"), ["1879048192"; 4].join("\t"));
    assert_eq!(
        [field("Gid:"), field("Groups:"), field("NoNewPrivs:"), field("Seccomp:")],
        [&*field("Uid:"), "", "1", "2"]
    );
    for set in ["CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:", "SigBlk:", "SigIgn:"] {
        assert_eq!(field(set), "0000000000000000", "{set}");
    }
    assert_eq!(
        supervisor.sh("ulimit -Hc; ls /proc/$$/fd; true").assert_clean().stdout(),
        "0\n0\n1\n2\n"
    );
    let env = run(supervisor.paddock(&["run", "--", "env"]).env("CLIENTS", "own"));
    let names: Vec<_> =
        env.stdout.lines().filter_map(|line| Some(line.split_once('=')?.0)).collect();
    assert_eq!(names, ["HOME", "LANG", "PATH", "TERM", "TMPDIR", "USER"]);
    let kinds =
        ["mnt", "pid", "net", "ipc", "uts", "cgroup"].map(|kind| format!("/proc/self/ns/{kind}"));
    let inside = supervisor.sh(&format!("readlink {}", kinds.join(" ")));
    let is_new =
        |(inside, kind): (&str, &String)| std::fs::read_link(kind).unwrap().as_os_str() != inside;
    assert_eq!(inside.stdout().lines().zip(&kinds).filter(|&pair| is_new(pair)).count(), 6);
}

#[test]
fn a_tool_cannot_see_signal_or_trace_outside() {
    let supervisor = Supervisor::start("{}");
    let mut other = supervisor.connect();
    let held = other.hold(json!({}));
    assert_eq!(supervisor.sh("echo /proc/[0-9]*").stdout(), "/proc/1 /proc/2\n");
    supervisor.sh(&format!("kill -0 {}", supervisor.pid())).assert_error("command_failed");
    assert_eq!(supervisor.sh("kill -KILL -1; kill -KILL 1; kill -STOP 1; cat /proc/1/environ /proc/1/mem; ls /proc/1/fd; echo on").stdout(), "on\n");
    supervisor.sh("sleep 60 & kill $!").assert_clean();
    other.release(&held).assert_clean();
}

#[test]
fn a_tool_reaches_a_host_socket_only_in_a_grant() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};
    let supervisor = Supervisor::start("{}");
    let name = format!("paddock-test-{}", supervisor.pid());
    let paths = ["workspace/door", "door"].map(|path| supervisor.scratch.at(path));
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let _listeners = paths.each_ref().map(|path| {
        let listener = UnixListener::bind(path).unwrap();
        std::os::unix::fs::chown(path, Some(USER), None).unwrap();
        listener
    });
    let connect = |address: &str| {
        supervisor.sh(&format!(
            "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{address}')\""
        ))
    };
    connect(&paths[0]).assert_clean();
    connect(&paths[1])
        .assert_error("sandbox_violation")
        .assert_violation("filesystem.outside", &paths[1]);
    connect(&format!("\\0{name}")).assert_error("command_failed");
}

#[test]
fn a_tool_cannot_make_a_setuid_file() {
    let supervisor = Supervisor::start("{}");
    supervisor.sh("touch a && chmod 755 a").assert_clean();
    for command in [
        "chmod u+s a",
        "chmod g+s /proc/$$/cwd/a",
        "python3 -c \"import os; os.fchmod(os.open('a', os.O_RDONLY), 0o4755)\"",
        "python3 -c \"import os; os.open('b', os.O_CREAT, 0o4755)\"",
        "python3 -c \"import os; os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o2755)\"",
        "python3 -c \"import os; os.mknod('c', 0o104755)\"",
    ] {
        supervisor.sh(command).assert_error("sandbox_violation").assert_rule("syscall");
    }
    let modes: Vec<_> = std::fs::read_dir(&supervisor.workspace)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().mode())
        .collect();
    assert_eq!(modes, [0o100755]);
}

#[test]
fn a_tool_cannot_put_input_into_a_terminal() {
    let supervisor = Supervisor::start("{}");
    let ioctl = |call: &str| {
        let code = format!("import fcntl, termios; fcntl.ioctl(0, termios.{call}, b'x' * 8)");
        supervisor.tool("execute_command", json!({ "argv": ["python3", "-c", code], "pty": true }))
    };
    ioctl("TIOCGWINSZ").assert_clean();
    ioctl("TIOCSTI")
        .assert_error("sandbox_violation")
        .assert_violation("syscall", "ioctl(TIOCSTI)");
    supervisor.sh("echo x >/dev/tty").assert_error("command_failed");
}

/// An outer filter makes one of the set-up's system calls fail.
#[test]
fn a_layer_that_fails_aborts_the_call() {
    for (call, step) in [
        (libc::SYS_landlock_restrict_self, "Landlock"),
        (libc::SYS_setresuid, "become uid"),
        (libc::SYS_move_mount, "view"),
    ] {
        let broken = move || {
            let (arch, refuse) = (
                std::env::consts::ARCH.try_into().unwrap(),
                seccompiler::SeccompAction::Errno(libc::EPERM as u32),
            );
            let filter = seccompiler::SeccompFilter::new(
                [(call, vec![])].into(),
                seccompiler::SeccompAction::Allow,
                refuse,
                arch,
            );
            seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter.unwrap()).unwrap())
                .unwrap();
            let supervisor = Supervisor::start("{}");
            let answer = supervisor.sh("touch ran");
            assert!(
                answer.assert_error("sandbox_unavailable").message().contains(step),
                "{}",
                answer.0
            );
            assert_eq!(supervisor.scratch.read("workspace/ran"), None);
        };
        std::thread::spawn(broken).join().unwrap();
    }
}

/// Starts a call that leaves a process in a session of its own, deaf to every signal that can be ignored.
fn stubborn(supervisor: &Supervisor, more: serde_json::Value) -> (Client, String, String) {
    let marker = format!("600.{}", supervisor.pid());
    let line = format!("trap '' TERM HUP INT; setsid sleep {marker} & read line");
    let mut client = supervisor.connect();
    let id = client.start(with(with(shell(&line), json!({ "stream": true })), more));
    wait_until("the stubborn process", || processes_with(&marker).len() >= 2);
    (client, id, marker)
}

#[test]
fn nothing_outlives_its_call() {
    let supervisor = Supervisor::start("{}");
    let (mut client, id, marker) = stubborn(&supervisor, json!({}));
    client.release(&id);
    assert_eq!(processes_with(&marker), [0; 0], "after exit");

    let (mut client, id, _) = stubborn(
        &supervisor,
        json!({ "resources": { "maxExecutionTime": scaled(2.0).as_millis() as u64 } }),
    );
    client.result(&id).assert_rule("resources.maxExecutionTime");
    assert_eq!(processes_with(&marker), [0; 0], "after the time limit");

    let (mut client, id, _) = stubborn(&supervisor, json!({}));
    client.send("tool-cancel", json!({ "toolCallId": id }));
    client.result(&id).assert_error("cancelled");
    assert_eq!(processes_with(&marker), [0; 0], "after cancel");

    drop(stubborn(&supervisor, json!({})));
    wait_until("the end of a vanished client's call", || processes_with(&marker).is_empty());
}

#[test]
fn nothing_outlives_the_supervisor() {
    let mut supervisor = Supervisor::start("{}");
    // Killed with a call running, and a moment later each time after asking for another.
    for delay in [0, 1, 3, 8] {
        let (mut client, _, marker) = stubborn(&supervisor, json!({}));
        let pid = supervisor.pid();
        assert!(!cgroups_of(pid).is_empty());
        client.start(shell(&format!("sleep {marker}")));
        std::thread::sleep(scaled(f64::from(delay) / 1000.0));
        let family = descendants(pid);
        supervisor.signal(Signal::SIGKILL);
        let is_dead =
            |pid: &i32| status_field(*pid, "State").is_none_or(|state| state.starts_with('Z'));
        wait_until("the end of every helper and tool", || {
            family.iter().all(is_dead) && processes_with(&marker).is_empty()
        });
        supervisor.restart();
        wait_until("the sweep of its cgroups", || cgroups_of(pid).is_empty());
    }
    let pid = supervisor.pid();
    supervisor.sh("true").assert_clean();
    supervisor.stop();
    assert_eq!(cgroups_of(pid), [""; 0].map(std::path::PathBuf::from));
}

fn spawner_of(supervisor: &Supervisor) -> Pid {
    let spawners = processes_with("__spawner");
    let own = descendants(supervisor.pid()).into_iter().find(|pid| spawners.contains(pid));
    Pid::from_raw(own.unwrap())
}

#[test]
fn the_spawners_death_harms_no_call() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    for round in 0..3 {
        let held = client.hold(json!({}));
        kill(spawner_of(&supervisor), Signal::SIGKILL).unwrap();
        let workspace = supervisor.scratch.dir(format!("new-{round}"));
        client.call(with(shell("true"), json!({ "workspace": workspace }))).assert_clean();
        client.release(&held).assert_clean();
    }
}

#[test]
fn a_passing_failure_to_make_an_idmap_does_not_cost_the_agent_its_uid() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let uid = client.call(shell("id -u")).assert_clean().stdout().to_owned();
    // With namespaces waiting, the next call needs the spawner only for its idmap.
    wait_until("a spare and the waiting namespaces", || supervisor.inits().len() == 2);
    let spawner = spawner_of(&supervisor);
    kill(spawner, Signal::SIGSTOP).unwrap();
    let id = client.start(supervisor.in_workspace(shell("id -u")));
    std::thread::sleep(scaled(0.3));
    kill(spawner, Signal::SIGKILL).unwrap();
    assert_eq!(client.result(&id).assert_clean().stdout(), uid);
}

#[test]
fn a_killed_init_is_paddocks_failure_and_not_the_commands() {
    let supervisor = Supervisor::start("{}");
    let (mut client, id, marker) = stubborn(&supervisor, json!({}));
    let has_tool = |&pid: &i32| !descendants(pid).is_empty();
    kill(Pid::from_raw(supervisor.inits().into_iter().find(has_tool).unwrap()), Signal::SIGKILL)
        .unwrap();
    client.result(&id).assert_error("sandbox_unavailable");
    assert_eq!(processes_with(&marker), [0; 0]);
    supervisor.sh("true").assert_clean();
}

#[test]
fn a_workspace_removed_in_mid_call_fails_only_that_call() {
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    let id = client.start(
        supervisor
            .in_workspace(with(shell("echo in; read line; touch file"), json!({ "stream": true }))),
    );
    client.read_until(&id, "in");
    std::fs::remove_dir(&supervisor.workspace).unwrap();
    assert_eq!(client.release(&id).assert_error("command_failed").violations(), []);
    assert!(supervisor.sh("true").assert_error("invalid_request").message().contains("workspace"));
    supervisor.scratch.dir("workspace");
    supervisor.sh("touch file").assert_clean();
}

#[test]
fn a_setuid_file_of_the_hosts_does_not_keep_its_bit_through_a_change() {
    let supervisor = Supervisor::start("{}");
    let file = supervisor.scratch.write("workspace/program", "old");
    std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o4755)).unwrap();
    supervisor.sh("exec 3<>program").assert_violation("syscall", file.to_str().unwrap());
    supervisor.sh("echo new >>program && exec 3<>program").assert_clean();
    assert_eq!(file.metadata().unwrap().mode() & 0o7777, 0o755);
}

#[test]
fn a_tool_may_add_filters_but_no_listener() {
    let supervisor = Supervisor::start("{}");
    let errno = |flags: u64| {
        let call = format!(
            "c.CDLL(None, use_errno=True).syscall({}, 1, {flags}, None)",
            libc::SYS_seccomp
        );
        supervisor
            .sh(&format!("python3 -c 'import ctypes as c; {call}; print(c.get_errno())'"))
            .stdout()
            .trim()
            .parse()
    };
    assert_eq!(
        [errno(0), errno(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)],
        [Ok(libc::EFAULT), Ok(libc::ENOSYS)]
    );
}
