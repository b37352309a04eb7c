//! Making and ending processes, for the single-threaded spawner and its children.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{ForkResult, Pid};

const CLONE_INTO_CGROUP: u64 = 0x2_0000_0000;
/// The status of a child whose code panicked.
const PANICKED: i32 = 125;

/// Runs `child` in a copy of this process that has the given new namespaces, and starts in `cgroup` (v2) if given.
pub fn clone(
    namespaces: CloneFlags,
    cgroup: Option<BorrowedFd>,
    child: impl FnOnce() -> i32,
) -> io::Result<Pid> {
    require_one_thread()?;
    let allowed = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWUSER;
    // The fields of `clone_args`, of which only flags, exit_signal and cgroup are used.
    let mut args = [0u64; 11];
    args[0] = (namespaces & allowed).bits() as u64 | cgroup.map_or(0, |_| CLONE_INTO_CGROUP);
    args[4] = libc::SIGCHLD as u64;
    args[10] = cgroup.map_or(0, |fd| fd.as_raw_fd() as u64);
    // SAFETY: no memory is shared, so this is a fork, and with one thread no lock can be held by another.
    match Errno::result(unsafe {
        libc::syscall(libc::SYS_clone3, args.as_ptr(), size_of_val(&args))
    })? {
        0 => finish(child),
        pid => Ok(Pid::from_raw(pid as i32)),
    }
}

/// Runs `child` in a copy of this process.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    require_one_thread()?;
    // SAFETY: with one thread, no lock can be held by another.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Child => finish(child),
        ForkResult::Parent { child } => Ok(child),
    }
}

/// Unsharing the thread group changes nothing, and fails if there is a second thread.
fn require_one_thread() -> io::Result<()> {
    Ok(unshare(CloneFlags::CLONE_THREAD)?)
}

/// A child never returns or unwinds into its parent's code.
fn finish(child: impl FnOnce() -> i32) -> ! {
    let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(PANICKED);
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor above 2 but `keep`. For a child of [`fork`] or [`clone`], which drops none of the others.
pub fn close_all_but(keep: &[BorrowedFd]) -> io::Result<()> {
    let mut kept: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd() as u32).collect();
    kept.sort_unstable();
    let mut first = 3;
    for end in kept.into_iter().chain([u32::MAX]) {
        if end > first {
            // SAFETY: the owners of these descriptors live in the parent's frames, to which a child never returns.
            Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) })?;
        }
        first = first.max(end.saturating_add(1));
    }
    Ok(())
}

/// Gives every signal its default action, and blocks none.
pub fn reset_signals() -> io::Result<()> {
    // The kernel's `sigaction`, all zero, is SIG_DFL. The C library would refuse the signals that it reserves.
    let action = [0u64; 4];
    for signal in (1..=64).filter(|&signal| signal != libc::SIGKILL && signal != libc::SIGSTOP) {
        // SAFETY: the kernel only reads `action`, and no handler is installed.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, action.as_ptr(), 0usize, 8usize)
        })?;
    }
    Ok(nix::sys::signal::SigSet::empty().thread_set_mask()?)
}

/// Has the kernel reap this process's children, or leaves that to `wait`.
pub fn reap_automatically(on: bool) -> io::Result<()> {
    use nix::sys::signal::{SigHandler, Signal, signal};
    // SAFETY: no handler is installed.
    unsafe { signal(Signal::SIGCHLD, if on { SigHandler::SigIgn } else { SigHandler::SigDfl }) }?;
    Ok(())
}

/// Sends any signal, real-time ones included, to a process, or to a group if `pid` is negative.
pub fn kill(pid: i32, signal: i32) -> io::Result<()> {
    // SAFETY: both arguments are plain values.
    Errno::result(unsafe { libc::kill(pid, signal) })?;
    Ok(())
}
