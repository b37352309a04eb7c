//! Using inherited descriptors, whatever they are: pipes, sockets, files or terminals, blocking or not.

use std::io::{self, Read};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::io::Errno;

/// Waits until `fd` is ready, has failed or has hung up. False on a timeout.
pub(super) fn ready(fd: impl AsFd, events: PollFlags, timeout: PollTimeout) -> io::Result<bool> {
    loop {
        match poll(&mut [PollFd::new(fd.as_fd(), events)], timeout) {
            Err(nix::Error::EINTR) => {}
            polled => return Ok(polled? > 0),
        }
    }
}

/// Reads and writes an inherited descriptor as if it blocked. Its mode is shared with other
/// processes, so it is never changed.
pub(super) struct Patient<F>(pub F);

impl<F: AsFd> Patient<F> {
    fn retry(
        &self,
        events: PollFlags,
        mut attempt: impl FnMut() -> Result<usize, Errno>,
    ) -> io::Result<usize> {
        loop {
            match attempt() {
                Err(Errno::AGAIN | Errno::INTR) => ready(&self.0, events, PollTimeout::NONE)?,
                done => return Ok(done?),
            };
        }
    }
}

impl<F: AsFd> Read for Patient<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLIN, || rustix::io::read(&self.0, &mut *buffer))
    }
}

impl<F: AsFd> io::Write for Patient<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLOUT, || rustix::io::write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
