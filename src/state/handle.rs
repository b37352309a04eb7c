//! The open state directory.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::{Error, directory, uids, usage};
use crate::sync::lock;

/// An open state directory. Clones share it.
#[derive(Clone)]
pub struct State(pub(super) Arc<Inner>);

pub(super) struct Inner {
    root: PathBuf,
    /// Holds the lock.
    pub(super) dir: OwnedFd,
    uids: Mutex<BTreeMap<String, u32>>,
    pub(super) usage: usage::Ledger,
    pub(super) keeps_reserve: AtomicBool,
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

    /// The agent's uid, which is also its gid. A new agent's is on disk before it is used.
    pub fn uid(&self, agent: &str, range: RangeInclusive<u32>) -> Result<u32, Error> {
        let mut known = lock(&self.0.uids);
        uids::assign(self.path(), &mut known, &[agent], range)?;
        Ok(known[agent])
    }

    /// Gives uids to all of `agents` or to none, so that no first call has to wait for the disk.
    pub fn enrol(&self, agents: &[&str], range: RangeInclusive<u32>) -> Result<(), Error> {
        uids::assign(self.path(), &mut lock(&self.0.uids), agents, range)
    }
}
