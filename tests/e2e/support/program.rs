//! Running Paddock's programs, and others, under a deadline.

use std::io::{Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::patience;

/// Where `paddock`, `paddockd` or `paddock-mcp` is.
pub fn binary(name: &str) -> PathBuf {
    match std::env::var_os("PADDOCK_BIN_DIR") {
        Some(dir) => Path::new(&dir).join(name),
        None => Path::new(env!("CARGO_BIN_EXE_paddockd")).with_file_name(name),
    }
}

/// A command for one of Paddock's programs, to be given to [`run`].
pub fn program(name: &str, args: &[&str]) -> Command {
    let mut command = Command::new(binary(name));
    command.args(args).env_remove("PADDOCK_SOCKET");
    command
}

/// What a program did.
#[derive(Debug)]
pub struct Ran {
    /// The exit status, or 128 plus the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` with nothing on stdin. Past the deadline it is killed and the test fails.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    run_with_input(command, b"")
}

/// Runs `command` with `input` on stdin. Past the deadline it is killed and the test fails.
#[track_caller]
pub fn run_with_input(command: &mut Command, input: &[u8]) -> Ran {
    let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let status = wait_or_kill(&mut child);
    let [stdout, stderr] = [stdout, stderr].map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let Some(status) = status else { panic!("{command:?} did not end:\n{stdout}\n{stderr}") };
    Ran { code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()), stdout, stderr }
}

/// Waits for `child`. Past the deadline it is killed, and the answer is `None`.
pub fn wait_or_kill(child: &mut Child) -> Option<ExitStatus> {
    let deadline = Instant::now() + patience();
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait().unwrap() {
            return Some(status);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    None
}

/// The ids of the living processes that have `marker` in their command line.
pub fn processes_with(marker: &str) -> Vec<i32> {
    let marked = |pid: &i32| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(marker))
    };
    let entries = std::fs::read_dir("/proc").unwrap();
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(marked)
        .collect()
}
