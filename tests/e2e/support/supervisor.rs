//! A supervisor of the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{
    Answer, Client, Scratch, binary, descendants, number_inside, program, run, shell, wait_or_kill,
    wait_until, with,
};

/// A running `paddockd serve`. It is stopped on drop, and dies with the test process.
///
/// Its scratch folder holds `policy.json5`, `paddock.sock`, `state/`, `log` and `workspace/`.
pub struct Supervisor {
    pub scratch: Scratch,
    pub config: PathBuf,
    pub socket: PathBuf,
    pub state: PathBuf,
    /// Owned by [`super::USER`].
    pub workspace: PathBuf,
    program: PathBuf,
    wrapper: Vec<String>,
    /// The process, and what keeps alive the thread that started it.
    process: Option<(Child, mpsc::Sender<()>)>,
}

impl Supervisor {
    /// Serves `policy`, in which `$SCRATCH` stands for the scratch folder.
    pub fn start(policy: &str) -> Supervisor {
        Supervisor::start_in(Scratch::new(), policy, &[])
    }

    /// Serves a policy that has `keys` in `security.sandbox` and nothing else.
    pub fn with_sandbox(keys: &str) -> Supervisor {
        Supervisor::start(&format!("{{ security: {{ sandbox: {{ {keys} }} }} }}"))
    }

    /// Like [`Supervisor::start`], in a prepared folder and under a `wrapper` that execs its
    /// arguments, such as `["prlimit", "--nofile=64"]`.
    pub fn start_in(scratch: Scratch, policy: &str, wrapper: &[&str]) -> Supervisor {
        Supervisor::start_as(binary("paddockd"), scratch, policy, wrapper)
    }

    /// The same with the `paddockd` of any build.
    pub fn start_as(
        program: PathBuf,
        scratch: Scratch,
        policy: &str,
        wrapper: &[&str],
    ) -> Supervisor {
        let mut supervisor = Supervisor {
            config: scratch.path().join("policy.json5"),
            socket: scratch.path().join("paddock.sock"),
            state: scratch.path().join("state"),
            workspace: scratch.dir("workspace"),
            scratch,
            program,
            wrapper: Vec::new(),
            process: None,
        };
        supervisor.write_policy(policy);
        supervisor.restart_under(wrapper);
        supervisor
    }

    /// Its state directory is a tmpfs of `megabytes`, in a mount namespace of its own.
    pub fn with_state_disk(policy: &str, megabytes: u32) -> Supervisor {
        let scratch = Scratch::new();
        let state = scratch.at("state");
        let mount = format!(
            "mkdir -m700 {state}; mount -t tmpfs -o size={megabytes}m,mode=700 none {state}; exec \"$@\""
        );
        Supervisor::start_in(scratch, policy, &["unshare", "-m", "sh", "-ec", &mount, "sh"])
    }

    /// Stops the supervisor if it runs, starts it on the same files and waits until it serves.
    pub fn restart(&mut self) {
        self.stop();
        let log = fs::File::options().create(true).append(true).open(self.scratch.at("log"));
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "TERM", "--"]).args(&self.wrapper);
        command.arg(&self.program).arg("serve").arg("--config").arg(&self.config);
        command.arg("--socket").arg(&self.socket).arg("--state-dir").arg(&self.state);
        command.env_remove("NOTIFY_SOCKET").stdin(Stdio::null()).stderr(log.unwrap());

        // The death signal comes when the parent *thread* ends, so the parent is a thread of its own.
        let (started, child) = mpsc::channel();
        let (keep, kept) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            started.send(command.spawn().expect("start paddockd through setpriv")).unwrap();
            kept.recv().ok();
        });
        self.process = Some((child.recv().unwrap(), keep));
        wait_until("the supervisor serves", || {
            let ended = self.process.as_mut().unwrap().0.try_wait().unwrap();
            assert!(ended.is_none(), "paddockd ended with {ended:?}");
            UnixStream::connect(&self.socket).is_ok()
        });
    }

    /// Like [`Supervisor::restart`], under another wrapper.
    pub fn restart_under(&mut self, wrapper: &[&str]) {
        self.wrapper = wrapper.iter().map(|&word| word.into()).collect();
        self.restart();
    }

    /// Sends SIGTERM and waits. `None` if it was not running, or had to be killed.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        let (mut child, _keep) = self.process.take()?;
        if child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
        }
        wait_or_kill(&mut child)
    }

    pub fn pid(&self) -> i32 {
        self.process.as_ref().expect("a running supervisor").0.id() as i32
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    /// From now on it can open no descriptor from number `limit` up. What it has started is not limited.
    pub fn limit_descriptors(&self, limit: usize) {
        let (pid, limit) = (self.pid().to_string(), format!("--nofile={limit}:"));
        let ran = run(Command::new("prlimit").args(["--pid", &pid, &limit]));
        assert_eq!(ran.code, 0, "{ran:?}");
    }

    /// The inits of its sandboxes: those of calls and spares, and that of the waiting namespaces.
    pub fn inits(&self) -> Vec<i32> {
        descendants(self.pid()).into_iter().filter(|&pid| number_inside(pid) == Some(1)).collect()
    }

    /// Replaces the policy, sends SIGHUP and waits until the log says what came of it.
    pub fn reload(&self, policy: &str) {
        let reloads = || self.log().matches("policy reload").count();
        let before = reloads();
        self.write_policy(policy);
        self.signal(Signal::SIGHUP);
        wait_until("the policy is reloaded", || reloads() > before);
    }

    /// Everything that the supervisor has written to stderr.
    pub fn log(&self) -> String {
        self.scratch.read("log").unwrap_or_default()
    }

    /// A size from the supervisor's `/proc/PID/status`, such as `VmHWM`, in megabytes.
    pub fn megabytes(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    /// What a `status` message gives root.
    pub fn status(&self) -> Value {
        self.connect().ask("status", json!({}))["payload"].take()
    }

    /// A new connection, as root.
    pub fn connect(&self) -> Client {
        Client::connect(&self.socket)
    }

    /// A new connection as `uid`. The socket is opened to every user for it.
    pub fn connect_as(&self, uid: u32) -> Client {
        fs::set_permissions(&self.socket, fs::Permissions::from_mode(0o666)).unwrap();
        Client::connect_as(&self.socket, uid, &[])
    }

    /// `payload` with this supervisor's workspace, unless it names its own.
    pub fn in_workspace(&self, payload: Value) -> Value {
        with(json!({"workspace": self.workspace}), payload)
    }

    /// Runs a shell command in the workspace, as root's call.
    #[track_caller]
    pub fn sh(&self, line: &str) -> Answer {
        self.connect().call(self.in_workspace(shell(line)))
    }

    /// Calls any tool in the workspace, as root's call.
    #[track_caller]
    pub fn tool(&self, tool: &str, args: Value) -> Answer {
        self.connect().call(self.in_workspace(json!({"tool": tool, "args": args})))
    }

    /// A `paddock` command that uses this supervisor and starts in the workspace.
    pub fn paddock(&self, args: &[&str]) -> Command {
        let mut command = program("paddock", args);
        command.env("PADDOCK_SOCKET", &self.socket).current_dir(&self.workspace);
        command
    }

    fn write_policy(&self, policy: &str) {
        let scratch = self.scratch.path().to_str().unwrap();
        fs::write(&self.config, policy.replace("$SCRATCH", scratch)).unwrap();
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            eprintln!("--- the supervisor's log ---\n{}", self.log());
        }
    }
}
