//! Waiting for the tool, and doing meanwhile what the supervisor asks.

use std::io;
use std::os::fd::AsFd;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, wait};

use super::emulate::emulate;
use crate::nscd::Nscd;
use crate::process::Channel;
use crate::sandbox::job::Exit;
use crate::sandbox::message::{FromInit, ToInit};
use crate::sys::fork;

/// This process's children. Watch them before the first is started.
pub struct Children(SignalFd);

impl Children {
    pub fn watch() -> io::Result<Children> {
        let ended = SigSet::from(Signal::SIGCHLD);
        fork::reap_automatically(false)?;
        ended.thread_block()?;
        Ok(Children(SignalFd::with_flags(&ended, SfdFlags::SFD_CLOEXEC)?))
    }

    /// Reaps until `tool` has ended. It fails if the supervisor's end of `channel` closes first.
    pub fn wait_for(
        &self,
        tool: Pid,
        channel: &Channel,
        mut nscd: Option<&mut Nscd>,
    ) -> io::Result<Exit> {
        let tool = tool.as_raw();
        loop {
            let fds = [channel.as_fd(), self.0.as_fd()]
                .into_iter()
                .chain(nscd.iter().flat_map(|nscd| nscd.sockets()));
            let mut fds: Vec<_> =
                fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
            let ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            if ready[0] {
                obey(tool, channel)?;
            }
            if ready[1]
                && let Some(exit) = self.reap(tool)?
            {
                return Ok(exit);
            }
            nscd.iter_mut().for_each(|nscd| nscd.serve(&ready[2..]));
        }
    }

    fn reap(&self, tool: i32) -> io::Result<Option<Exit>> {
        self.0.read_signal()?;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid.as_raw_nonzero().get() == tool {
                return Ok(status
                    .exit_status()
                    .map(Exit::Code)
                    .or(status.terminating_signal().map(Exit::Signal)));
            }
        }
        Ok(None)
    }
}

fn obey(tool: i32, channel: &Channel) -> io::Result<()> {
    match channel.receive()?.0 {
        // The tool may have left its process group, or ended.
        ToInit::Signal(signal) => {
            let _ = fork::kill(-tool, signal).or_else(|_| fork::kill(tool, signal));
            Ok(())
        }
        ToInit::Emulate(call) => {
            let errno =
                emulate(&call).err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO));
            channel.send(&FromInit::Emulated(errno), &[])
        }
    }
}
