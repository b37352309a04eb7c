//! A thread that takes over reading the tripwire's requests once a tool has opened one of its files.
//!
//! The tool can map that file, and pass a pointer into it to a system call. The sandbox's thread reads the pointer,
//! faults, and waits for the tripwire. So from then on the tripwire is served by a thread that never looks into a tool,
//! and that passes on whichever request needs such a look.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, mpsc};

use nix::errno::Errno;
use rustix::event::{PollFd, PollFlags, poll};

use crate::sync::lock;

/// The thread ends when this is dropped.
pub(super) struct Reader {
    /// It has no bound, or the thread could wait for the sandbox's. Each request in it blocks a thread of the tool.
    requests: Mutex<mpsc::Receiver<Vec<u8>>>,
    /// Has a byte when a request has been passed on.
    signal: UnixStream,
}

impl Reader {
    /// Calls `serve` whenever `device` is ready, and passes on the request that it gives back. An error ends it.
    pub fn start(
        device: impl AsFd + Send + 'static,
        mut serve: impl FnMut() -> io::Result<Option<Vec<u8>>> + Send + 'static,
    ) -> io::Result<Reader> {
        let ((signal, theirs), (passed_on, requests)) = (UnixStream::pair()?, mpsc::channel());
        signal.set_nonblocking(true).and_then(|()| theirs.set_nonblocking(true))?;
        std::thread::Builder::new().name("paddock-files".into()).spawn(move || {
            loop {
                let mut ready = [device.as_fd(), theirs.as_fd()]
                    .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
                if poll(&mut ready, None).is_ok() && !ready[1].revents().is_empty() {
                    return;
                }
                let Ok(request) = serve() else { return };
                if request.is_some_and(|request| passed_on.send(request).is_ok()) {
                    // If the socket is full, the other end has cause to wake already.
                    let _ = (&theirs).write(&[0]);
                }
            }
        })?;
        Ok(Reader { requests: requests.into(), signal })
    }

    /// The requests that have been passed on. An error means that the thread has stopped serving.
    pub fn take(&self) -> io::Result<Vec<Vec<u8>>> {
        match (&self.signal).read(&mut [0; 256]) {
            Ok(0) => Err(Errno::ENODEV.into()),
            _ => Ok(lock(&self.requests).try_iter().collect()),
        }
    }
}

impl AsFd for Reader {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.as_fd()
    }
}
