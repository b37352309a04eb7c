//! The tripwire: the view's bare folders, served over FUSE, so that a lookup that leaves the view arrives here.
//!
//! It serves no file's content, and nothing that it calls walks a sandbox's mounts, so it can never wait on itself.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;

use super::fuse::{self, REQUEST_ROOM};
use super::skeleton::Skeleton;
use super::state::CallState;
use crate::decide::ListMatcher;
use crate::view::View;

/// One sandbox's FUSE connection. Dropping it ends every request that is waiting.
pub struct Tripwire {
    device: OwnedFd,
    skeleton: Skeleton,
    state: Arc<OnceLock<Arc<CallState>>>,
    request: Vec<u8>,
}

impl Tripwire {
    /// Serves `view` on a non-blocking `/dev/fuse` descriptor.
    pub fn new(device: OwnedFd, view: Arc<View>, lists: Arc<ListMatcher>) -> Tripwire {
        let state = Arc::default();
        let skeleton = Skeleton { view, lists, state: Arc::clone(&state) };
        Tripwire { device, skeleton, state, request: vec![0; REQUEST_ROOM] }
    }

    /// From now on, what leaves the view is reported.
    pub(crate) fn report_to(&self, state: Arc<CallState>) {
        self.state.get_or_init(|| state);
    }

    /// Answers one request, if there is one. An error means that the connection is over.
    pub fn serve(&mut self) -> io::Result<()> {
        let size = match nix::unistd::read(&self.device, &mut self.request) {
            Err(Errno::EAGAIN | Errno::EINTR | Errno::ENOENT) => return Ok(()),
            size => size?,
        };
        let reply = fuse::respond(&self.skeleton, &self.request[..size])?;
        // A reply fails if its thread was killed meanwhile.
        if let Some(Err(error)) = reply.map(|reply| nix::unistd::write(&self.device, &reply)) {
            tracing::debug!(%error, "a tripwire request went unanswered");
        }
        Ok(())
    }
}

impl AsFd for Tripwire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}
