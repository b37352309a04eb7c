//! The tripwire: the view's bare folders, served over FUSE, so that a lookup that leaves the view arrives here.
//!
//! Nothing that it calls walks a sandbox's mounts, and a [`Reader`] serves the files' content, so it can never wait on
//! itself.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::fuse::{self, Attempt, Packet, REQUEST_ROOM, Reply};
use super::occupants::Occupants;
use super::reader::Reader;
use super::skeleton::Skeleton;
use super::thread::is_runnable;
use crate::decide::ListMatcher;
use crate::survey::DeniedNames;
use crate::sync::lock;
use crate::system::Ids;
use crate::view::View;

/// How often, and for how long, a request is tried again while its thread waits for a core.
const RETRY: Duration = Duration::from_millis(10);
const MAX_POSTPONED: Duration = Duration::from_secs(10);

/// One sandbox's FUSE connection. Dropping it ends every request that is waiting.
pub struct Tripwire {
    connection: Arc<Connection>,
    reader: Option<Reader>,
    request: Vec<u8>,
    /// Each with the time of its first attempt. Each blocks a thread of the tool.
    postponed: Vec<(Vec<u8>, Instant)>,
    last_retry: Instant,
}

struct Connection {
    device: OwnedFd,
    skeleton: Skeleton,
}

impl Tripwire {
    /// Serves `view` on a non-blocking `/dev/fuse` descriptor.
    pub fn new(device: OwnedFd, view: Arc<View>, lists: Arc<ListMatcher>) -> Tripwire {
        let (may_gain_covers, state, system) = Default::default();
        let skeleton = Skeleton { view, lists, may_gain_covers, state, system };
        let connection = Arc::new(Connection { device, skeleton });
        let (request, last_retry) = (vec![0; REQUEST_ROOM], Instant::now());
        Tripwire { connection, reader: None, request, postponed: Vec::new(), last_retry }
    }

    /// Says whom the tool runs as.
    pub(crate) fn set_user(&self, uid: u32, gid: u32) {
        self.connection.skeleton.system.user.get_or_init(|| Ids { uid, gid });
    }

    /// Keeps the kernel asking about each folder that is opened. Call it before the first request is served.
    pub(crate) fn expect_covers(&self) {
        self.connection.skeleton.may_gain_covers.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Hides the system's files that a denied glob matches, whenever they appear.
    pub(crate) fn deny_by_name(&self, names: &Arc<DeniedNames>) {
        self.connection.skeleton.system.denied_names.get_or_init(|| names.clone());
    }

    /// Hides the system's files that a session's later survey denies.
    pub(crate) fn deny_as(&self, view: Arc<View>) {
        *lock(&self.connection.skeleton.system.latest_view) = Some(view);
    }

    /// From now on, what leaves the view is reported.
    pub(crate) fn report_to(&self, state: Arc<Occupants>) {
        self.connection.skeleton.state.get_or_init(|| state);
    }

    /// How soon to call [`Tripwire::serve`] even if its descriptor is not ready.
    pub(crate) fn next_retry(&self) -> Option<Duration> {
        self.postponed.first().map(|_| RETRY.saturating_sub(self.last_retry.elapsed()))
    }

    /// Answers what is waiting, if anything is. An error means that the connection is over.
    pub fn serve(&mut self) -> io::Result<()> {
        if self.next_retry() == Some(Duration::ZERO) {
            self.retry()?;
        }
        let (connection, postponed) = (&self.connection, &mut self.postponed);
        let mut answer = |request: &[u8]| {
            if !connection.answer(request, Attempt::Usual)? {
                postponed.push((request.into(), Instant::now()));
            }
            Ok(())
        };
        if let Some(reader) = &self.reader {
            return reader.take()?.iter().try_for_each(|request| answer(request));
        }
        let Some(request) = connection.read(&mut self.request)? else { return Ok(()) };
        if fuse::opens_a_file(request) {
            let (shared, mut room) = (connection.clone(), vec![0; REQUEST_ROOM]);
            let serve = move || {
                let Some(request) = shared.read(&mut room)? else { return Ok(None) };
                Ok((!shared.answer(request, Attempt::WithoutWaiting)?).then(|| request.to_vec()))
            };
            match Reader::start(connection.clone(), serve) {
                Ok(reader) => self.reader = Some(reader),
                Err(error) => return fuse::failure(request, &error).map(|it| connection.send(&it)),
            }
        }
        answer(request)
    }

    fn retry(&mut self) -> io::Result<()> {
        for (request, since) in std::mem::take(&mut self.postponed) {
            let is_answered = match since.elapsed() < MAX_POSTPONED {
                true if is_runnable(fuse::asker(&request)?) => false,
                true => self.connection.answer(&request, Attempt::Usual)?,
                false => self.connection.answer(&request, Attempt::Last)?,
            };
            self.postponed.extend((!is_answered).then_some((request, since)));
        }
        self.last_retry = Instant::now();
        Ok(())
    }
}

impl Connection {
    fn read<'a>(&self, room: &'a mut [u8]) -> io::Result<Option<&'a [u8]>> {
        match nix::unistd::read(&self.device, room) {
            Err(Errno::EAGAIN | Errno::EINTR | Errno::ENOENT) => Ok(None),
            size => Ok(Some(&room[..size?])),
        }
    }

    /// False if it takes another attempt.
    fn answer(&self, request: &[u8], attempt: Attempt) -> io::Result<bool> {
        let reply = fuse::respond(&self.skeleton, request, attempt)?;
        if let Reply::Bytes(bytes) = &reply {
            self.send(bytes);
        }
        Ok(!matches!(reply, Reply::Later))
    }

    /// A reply fails if its thread was killed meanwhile.
    fn send(&self, reply: &Packet) {
        let parts = reply.each_ref().map(|part| IoSlice::new(part));
        if let Err(error) = nix::sys::uio::writev(&self.device, &parts) {
            tracing::debug!(%error, "a tripwire request went unanswered");
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

/// What to poll before the next [`Tripwire::serve`]. It changes once.
impl AsFd for Tripwire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_ref().map_or(self.connection.as_fd(), AsFd::as_fd)
    }
}
