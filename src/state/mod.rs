//! The state directory: agents' uids, sessions' folders and memory.
//!
//! The supervisor's part is four calls: [`State::open`] at the start, [`State::uid`] and [`State::enter`] for each
//! call, and [`State::expire`] every [`Ttl::sweep_interval`].
#![forbid(unsafe_code)]

mod area;
mod directory;
mod expiry;
mod lease;
mod names;
mod quota;
mod reserve;
mod uids;
mod usage;
mod workspace;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

pub use expiry::Ttl;
pub use lease::{Lease, MEMORY, SessionHold, Visit};
pub use workspace::{session_folder_name, session_workspace};

use crate::protocol::Violation;

/// Why the state directory could not serve.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call asked for more than it may have: `sandbox_violation`. Every other error is `sandbox_unavailable`.
    #[error("{}", .0.message)]
    Refused(Box<Violation>),
    #[error("cannot {step} {}: {cause}{}", path.display(), remedy(cause))]
    Io { step: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot use state directory {}: another paddockd is using it; stop that one, or give this one its own --state-dir", .0.display())]
    Locked(PathBuf),
    #[error("cannot use state directory {}: it is shared or belongs to another user; give --state-dir a folder of its own", .0.display())]
    NotOurs(PathBuf),
    #[error("cannot use state directory {}: it has format {found}, and this paddockd knows up to {}; upgrade Paddock", path.display(), directory::FORMAT)]
    Newer { path: PathBuf, found: u32 },
    #[error("cannot read {}: {cause}; restore it from a backup", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "cannot give agent {0} a uid: all of supervisor.uidRange is taken, and uids are never reused; widen the range"
    )]
    NoUid(String),
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free space on that disk",
        _ => "",
    }
}

/// Says which step failed on which path.
trait At<T> {
    fn at(self, step: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, step: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { step, path: path.into(), cause: cause.into() })
    }
}

/// An open state directory. Clones share it.
#[derive(Clone)]
pub struct State(Arc<Inner>);

struct Inner {
    root: PathBuf,
    /// Holds the lock.
    dir: OwnedFd,
    uids: Mutex<BTreeMap<String, u32>>,
    usage: usage::Ledger,
    keeps_reserve: AtomicBool,
}

impl State {
    /// Opens the state directory, making it if need be, and locks it against any other supervisor.
    pub fn open(path: &Path) -> Result<State, Error> {
        let (root, dir) = directory::open(path)?;
        let uids = Mutex::new(uids::load(&root)?);
        let (usage, keeps_reserve) = Default::default();
        Ok(State(Arc::new(Inner { root, dir, uids, usage, keeps_reserve })))
    }

    /// The directory, with symlinks resolved.
    pub fn path(&self) -> &Path {
        &self.0.root
    }
}
