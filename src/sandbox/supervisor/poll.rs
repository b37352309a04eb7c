//! Waiting for several descriptors.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Waits until any of `fds` can be read or has ended, and says which.
pub(crate) fn wait_for<const N: usize>(
    fds: [Option<BorrowedFd>; N],
    timeout: Option<Duration>,
) -> [bool; N] {
    poll_for(fds, timeout).map(|events| !events.is_empty())
}

/// The same, with what happened to each.
pub(crate) fn poll_for<const N: usize>(
    fds: [Option<BorrowedFd>; N],
    timeout: Option<Duration>,
) -> [PollFlags; N] {
    let mut polled: Vec<_> =
        fds.iter().flatten().map(|&fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let deadline = timeout.map(|timeout| Instant::now() + timeout);
    let mut left = timeout;
    while poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
        == Err(rustix::io::Errno::INTR)
    {
        left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    }
    let mut results = polled.iter().map(PollFd::revents);
    fds.map(|fd| fd.and_then(|_| results.next()).unwrap_or(PollFlags::empty()))
}
