//! What Paddock's own processes share: one way to talk, and one way to give up privilege.
#![forbid(unsafe_code)]

mod channel;
pub mod privileges;

pub use channel::{Channel, UNTRAPPED_SEND};

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// This program again, running the hidden `subcommand` with `channel` as its stdin and nothing else of this process's.
pub fn helper(subcommand: &str, channel: Channel) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("paddockd").arg(subcommand).env_clear().process_group(0);
    command.stdin(std::os::fd::OwnedFd::from(channel)).stdout(Stdio::null());
    command
}
