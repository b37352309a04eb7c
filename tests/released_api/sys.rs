use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use paddock::sys::notify::{Answer, Listener, Trap};
use rustix::mount::MountAttrFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::check::{AutoTraits, implements, of};

fn call_fork_clone(
    namespaces: CloneFlags,
    cgroup: Option<BorrowedFd<'_>>,
    child: impl FnOnce() -> i32,
) -> io::Result<Pid> {
    paddock::sys::fork::clone(namespaces, cgroup, child)
}

fn call_fork_fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    paddock::sys::fork::fork(child)
}

fn call_vfork<F: FnOnce() -> i32>(_: F) {
    let _: unsafe fn(BorrowedFd<'_>, F) -> io::Result<Pid> = paddock::sys::fork::vfork;
}

fn notify_trap_type(value: Trap) {
    let Trap { tid, nr, args } = &value;
    of(tid).is::<u32>();
    of(nr).is::<i64>();
    of(args).is::<[u64; 6]>();
    let _: fn(&Trap, u64, &mut [u8]) -> io::Result<usize> = Trap::read;
    let _: fn(&Trap, i32) -> io::Result<OwnedFd> = Trap::descriptor;
    implements!(Trap: AutoTraits + Clone + Copy + Debug);
}

fn notify_answer_type(value: Answer) {
    match &value {
        Answer::Continue => {}
        Answer::Fail(field0) => of(field0).is::<Errno>(),
        Answer::Done => {}
    }
    implements!(Answer: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn notify_listener_type() {
    let _: fn(OwnedFd) -> Listener = Listener::new;
    let _: fn(&Listener) -> Result<(u64, Trap), Errno> = Listener::receive;
    let _: fn(&Listener, u64) -> bool = Listener::is_waiting;
    let _: fn(&Listener, u64, Answer) = Listener::answer;
    implements!(Listener: AutoTraits + AsFd);
}

const _: fn(OwnedFd, Interest) -> io::Result<AsyncFd<OwnedFd>> = paddock::sys::readiness::watch;
const _: fn(UnixStream, Interest) -> io::Result<AsyncFd<UnixStream>> =
    paddock::sys::readiness::watch;
const _: fn(UnixListener, Interest) -> io::Result<AsyncFd<UnixListener>> =
    paddock::sys::readiness::watch;

fn functions() {
    let _: unsafe fn(
        std::ffi::c_int,
        *const *const std::ffi::c_char,
        fn(Vec<OsString>) -> u8,
    ) -> std::ffi::c_int = paddock::sys::entry::run;
    let _: unsafe fn(&[BorrowedFd<'_>]) -> io::Result<()> = paddock::sys::fork::close_all_but;
    let _: fn() -> io::Result<()> = paddock::sys::fork::reset_signals;
    let _: fn(bool) -> io::Result<()> = paddock::sys::fork::reap_automatically;
    let _: fn(i32, i32) -> io::Result<()> = paddock::sys::fork::kill;
    let _: fn(RawFd) -> io::Result<OwnedFd> = paddock::sys::inherited::descriptor;
    let _: fn(Signal) -> bool = paddock::sys::inherited::is_ignored;
    let _: fn() -> io::Result<i32> = paddock::sys::landlock::abi;
    let _: fn(BorrowedFd<'_>, MountAttrFlags, Option<BorrowedFd<'_>>) -> io::Result<()> =
        paddock::sys::mount::restrict_tree;
    let _: fn(&[seccompiler::sock_filter]) -> io::Result<OwnedFd> =
        paddock::sys::notify::install_with_listener;
    let _: fn(BorrowedFd<'_>) -> io::Result<Vec<u32>> = paddock::sys::peer::peer_groups;
    let _: fn(u32, &str) -> io::Result<String> = paddock::sys::status::status_field;
}

/// The test harness has a `main` already, so the macro is named and not expanded.
#[allow(unused_imports)]
use paddock::entry;
