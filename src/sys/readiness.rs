//! Having the runtime watch a descriptor.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(crate) mod sealed {
    /// Owns one descriptor for all its life. The soundness of `watch` rests on that.
    pub trait Owner {}
}

impl sealed::Owner for OwnedFd {}
impl sealed::Owner for UnixStream {}
impl sealed::Owner for UnixListener {}

/// Registers a non-blocking descriptor with the current runtime. Never replace it through `get_mut`.
pub fn watch<T: AsRawFd + sealed::Owner>(fd: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: each of these types keeps its one descriptor open until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}
