//! A sandbox's PID 1. It builds the sandbox as root, gives root up, starts the tool process, and reaps.
//!
//! When it ends the kernel kills the rest, and it ends when the supervisor's end of its channel closes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{PidfdFlags, WaitOptions, getpid, pidfd_open, wait};

use super::assemble::{Parts, SCRATCH, assemble, enter_view, open};
use super::error::{PRIVILEGES, Step};
use super::landlock::Rules;
use super::message::{Blueprint, News, Order};
use super::nscd::Nscd;
use super::spawner::{Inheritance, NAMESPACE_REMEDY};
use super::{Error, Exit, Owner, errand, tool};
use crate::absence::is_shortage;
use crate::policy::plan::USER;
use crate::process::{Channel, privileges};
use crate::sys::fork;

struct Init<'a> {
    channel: &'a Channel,
    tool: i32,
    children: SignalFd,
    nscd: Nscd,
    _held: Vec<OwnedFd>,
}

pub(super) fn main(channel: &Channel, tasks: &[OwnedFd], inheritance: &Inheritance) -> i32 {
    let news = match build(channel, tasks, inheritance)
        .and_then(|init| init.serve().step("watch over the tool"))
    {
        Ok(exit) => News::Exited(exit),
        Err(error) => News::Failed(error),
    };
    // Tearing the namespaces down takes a while, so it waits until the supervisor has answered its caller.
    let told = channel.send(&news, &[]);
    while matches!(news, News::Exited(_)) && told.is_ok() && channel.receive::<Order>().is_ok() {}
    0
}

fn build<'a>(
    channel: &'a Channel,
    tasks: &[OwnedFd],
    inheritance: &Inheritance,
) -> Result<Init<'a>, Error> {
    // In cgroup v1 a thread that moves itself skips a lock that takes milliseconds.
    tasks
        .iter()
        .try_for_each(|file| rustix::io::write(file, b"0").map(drop))
        .step("join the call's cgroup")?;
    fork::close_all_but(&[channel.as_fd()]).step("close the spawner's descriptors")?;
    unshare(CloneFlags::CLONE_NEWCGROUP).step_or("make a cgroup namespace", NAMESPACE_REMEDY)?;
    nix::unistd::sethostname(USER).step("name the sandbox")?;

    let (blueprint, fds): (Blueprint, _) =
        channel.receive().step("receive the sandbox's mounts")?;
    let mut fds = fds.into_iter();
    let mut next =
        || fds.next().ok_or("a descriptor is missing").step("receive the sandbox's mounts");
    let (run, tripwire, scratch) = (Channel::from(next()?), next()?, next()?);
    let mut parts = Parts { tripwire, scratch, trees: fds };
    let mut rules = Rules::new()?;
    let held = assemble(&blueprint, &mut parts, &mut rules)?;
    let nscd = Nscd::listen(blueprint.user, SCRATCH).step("serve user names")?;
    enter_view()?;
    prefer_for_oom_kill(parts.tripwire.as_fd()).step("set the tool's OOM score")?;
    drop(parts);
    let Owner { uid, gid } = blueprint.user;
    privileges::become_confined_user(uid, gid)
        .step_or(format_args!("become uid {uid}"), PRIVILEGES)?;

    let child_ended = SigSet::from(Signal::SIGCHLD);
    fork::reap_automatically(false)
        .and_then(|()| Ok(child_ended.thread_block()?))
        .step("watch for the tool's end")?;
    let children = SignalFd::with_flags(&child_ended, SfdFlags::SFD_CLOEXEC)
        .step("watch for the tool's end")?;
    let pidfd = pidfd_open(getpid(), PidfdFlags::empty()).step("open init's pidfd")?;
    let launch =
        tool::Launch { news: channel, run, init: pidfd, rules, file_size: blueprint.file_size };
    let main = || tool::main(launch, inheritance);
    // A command would only throw a copy of this memory away. A built-in tool runs on, and needs init to be awake.
    let tool =
        if blueprint.builtin { fork::fork(main) } else { fork::vfork(channel.as_fd(), main) };
    let tool = tool.step("start the tool process")?.as_raw();
    let own = [channel.as_fd(), children.as_fd()].into_iter().chain(nscd.sockets());
    let own: Vec<_> = own.chain(held.iter().map(AsFd::as_fd)).collect();
    fork::close_all_but(&own).step("close the tool's descriptors")?;
    Ok(Init { channel, tool, children, nscd, _held: held })
}

/// Whatever protection from the OOM killer the supervisor has, a tool has none.
fn prefer_for_oom_kill(root: BorrowedFd) -> io::Result<()> {
    match open(root, Path::new("/proc/1")) {
        Ok(_) => std::fs::write("/proc/1/oom_score_adj", "500"),
        Err(error) if is_shortage(&error) => Err(error),
        // Policy denies /proc.
        Err(_) => Ok(()),
    }
}

impl Init<'_> {
    fn serve(mut self) -> io::Result<Exit> {
        loop {
            let own = [self.channel.as_fd(), self.children.as_fd()];
            let mut fds: Vec<_> = own
                .into_iter()
                .chain(self.nscd.sockets())
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
            let ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            if ready[0] {
                self.obey(self.channel.receive()?.0)?;
            }
            if ready[1]
                && let Some(exit) = self.reap()?
            {
                end_the_rest();
                return Ok(exit);
            }
            self.nscd.serve(&ready[2..]);
        }
    }

    fn obey(&self, order: Order) -> io::Result<()> {
        match order {
            // The tool may have left its process group, or ended.
            Order::Signal(signal) => {
                let _ = fork::kill(-self.tool, signal).or_else(|_| fork::kill(self.tool, signal));
                Ok(())
            }
            Order::Errand(errand) => {
                let errno = errand::run(&errand)
                    .err()
                    .map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO));
                self.channel.send(&News::ErrandDone(errno), &[])
            }
        }
    }

    fn reap(&self) -> io::Result<Option<Exit>> {
        self.children.read_signal()?;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid.as_raw_nonzero().get() == self.tool {
                return Ok(status
                    .exit_status()
                    .map(Exit::Code)
                    .or(status.terminating_signal().map(Exit::Signal)));
            }
        }
        Ok(None)
    }
}

/// From PID 1, -1 is every other process of the namespace. Each becomes init's child as its parent dies.
fn end_the_rest() {
    let any_child = WaitOptions::from_bits_retain(libc::__WALL as u32);
    let _ = fork::kill(-1, libc::SIGKILL);
    while matches!(wait(any_child), Ok(_) | Err(rustix::io::Errno::INTR)) {}
}
