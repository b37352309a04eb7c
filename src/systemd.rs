//! Gets a cgroup of our own from systemd, for when the starting one is shared, as a login's is.
#![forbid(unsafe_code)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{self, ChildStdout, Command, Stdio};

pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// Moves this process into a new transient scope with `Delegate=yes`, and returns once it is alone there.
///
/// systemd removes the scope, with any groups beneath it, when its last process ends.
///
/// The request is made by `systemd-run`, which reaches systemd without a D-Bus daemon and leaves no threads
/// here. It can only put itself in the scope, so it becomes a `cat` that holds the scope open until we have joined.
pub fn enter_delegated_scope() -> Result<(), String> {
    if !has_systemd() {
        return Err("this machine is not run by systemd".into());
    }
    let mut holder = Command::new("systemd-run")
        .args(["--scope", "--quiet", "--collect", "--no-ask-password"])
        .args(["--description=Paddock supervisor", "--property=Delegate=yes"])
        .arg("--property=TasksMax=infinity")
        .arg(format!("--unit=paddock-{}", process::id()))
        .args(["cat", "/proc/self/cgroup", "-"])
        .env_clear()
        .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| format!("cannot run systemd-run: {error}"))?;
    let joined = holder.stdout.take().and_then(unified_group).map(|group| join(&group));
    // This closes the holder's input, which ends it.
    let output = holder.wait_with_output().map_err(|error| format!("systemd-run: {error}"))?;
    joined.unwrap_or_else(|| {
        Err(format!("systemd gave no scope: {}", String::from_utf8_lossy(&output.stderr).trim()))
    })
}

fn unified_group(listing: ChildStdout) -> Option<String> {
    let mut lines = BufReader::new(listing).lines().map_while(Result::ok);
    lines.find_map(|line| line.strip_prefix("0::").map(str::to_owned))
}

fn join(group: &str) -> Result<(), String> {
    fs::write(format!("/sys/fs/cgroup{group}/cgroup.procs"), process::id().to_string())
        .map_err(|error| format!("cannot join cgroup {group}: {error}"))
}
