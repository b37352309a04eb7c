//! Starting one of Paddock's own processes.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::channel::Channel;

/// This program again, running the hidden `subcommand` with `channel` as its stdin and nothing else of this process's.
pub fn helper(subcommand: &str, channel: Channel) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("paddockd").arg(subcommand).env_clear().process_group(0);
    command.stdin(std::os::fd::OwnedFd::from(channel)).stdout(Stdio::null());
    command
}
