//! Passing the caller's signals on to the command.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering;

use nix::poll::{PollFlags, PollTimeout};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::Error;
use super::link::Link;
use super::stdio::ready;
use crate::sys::inherited::is_ignored;

/// Signals that ask a program to end.
const ENDING: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
const OTHERS: [Signal; 6] = [
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
    Signal::SIGTSTP,
    Signal::SIGCONT,
];
/// How long unread output may keep the client alive after an ending signal.
const STALL_MS: u16 = 2000;

/// The signals that arrive at this process.
pub(super) struct Signals(SignalFd);

impl Signals {
    /// Takes them over. Call it before any other thread starts.
    pub fn capture() -> Result<Signals, Error> {
        let mut set: SigSet = ENDING.into_iter().chain(OTHERS).collect();
        if is_ignored(Signal::SIGHUP) {
            set.remove(Signal::SIGHUP);
        }
        // Blocked, SIGTTIN turns a terminal read from the background into an error and not a stop.
        (set | Signal::SIGTTIN).thread_block().map_err(Error::at("block signals"))?;
        SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC)
            .map(Signals)
            .map_err(Error::at("receive signals"))
    }

    /// Once there is no command to pass them to, lets those that end or stop a program act on this one.
    pub fn release(self) -> Result<(), Error> {
        (SigSet::from_iter(ENDING) | Signal::SIGTSTP)
            .thread_unblock()
            .map_err(Error::at("unblock signals"))
    }

    /// Acts on each signal until the process ends.
    pub fn forward(self, link: &Link) {
        while let Ok(Some(info)) = self.0.read_signal() {
            let Ok(signal) = Signal::try_from(info.ssi_signo as i32) else { continue };
            // A script's `command &` is set to ignore the terminal's keys.
            if info.ssi_code == libc::SI_KERNEL && is_ignored(signal) {
                continue;
            }
            match signal {
                Signal::SIGTSTP => stop(link),
                Signal::SIGCONT | Signal::SIGWINCH => link.refresh_terminal(),
                _ if ENDING.contains(&signal) => self.end(link, signal),
                _ => link.signal(signal),
            }
        }
    }

    fn end(&self, link: &Link, signal: Signal) {
        link.ending_signal.store(signal as u8, Ordering::Relaxed);
        link.signal(signal);
        // The command's result comes after its output. If nobody reads that, the result never comes.
        let mut stalled = link.progress.current_write();
        while let Ok(false) = ready(&self.0, PollFlags::POLLIN, PollTimeout::from(STALL_MS)) {
            match link.progress.current_write() {
                None => return,
                write if write == stalled => {
                    link.raw_mode.want(false);
                    std::process::exit(128 + signal as i32);
                }
                write => stalled = write,
            }
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Stops the command and this process together, until the shell continues it.
fn stop(link: &Link) {
    // The command leads a session of its own, where the kernel discards SIGTSTP.
    link.signal(Signal::SIGSTOP);
    link.raw_mode.suspended(|| {
        let stop = SigSet::from(Signal::SIGTSTP);
        // Should any step fail, the command simply goes on.
        let _ = raise(Signal::SIGTSTP).and_then(|()| stop.thread_unblock());
        let _ = stop.thread_block();
    });
    link.signal(Signal::SIGCONT);
}
