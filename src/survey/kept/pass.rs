//! One survey's questions to what is kept. Where there is no answer, the survey looks for itself.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::queue::Queue;
use super::staleness::Staleness;
use super::store::{Content, Slot, Store, Tenant, wait_for};
use super::tree::{Findings, Purpose, Search, Top, Tree, present};
use super::ways::{Looks, Ways};
use crate::absence::is_shortage;
use crate::progress::Progress;
use crate::survey::pattern::Sought;
use crate::survey::place::Place;
use crate::survey::walk::{open_from, walk};

/// A walk of up to this many entries, or a look into this many folders, is quicker done than kept.
const FEW_ENTRIES: usize = 256;
const FEW_FOLDERS: usize = 16;
/// How long a tree that could not be kept is left alone.
const RETRY: Duration = Duration::from_secs(60);

pub(in crate::survey) struct Pass<'a> {
    store: &'a Store,
    tenant: Tenant,
    mount_changes: u64,
    progress: &'a Progress,
    /// Only a survey for a live sandbox has these.
    live: Option<(&'a Arc<Staleness>, RefCell<Recalled>)>,
}

/// What a survey for a live sandbox rests on.
#[derive(Default)]
pub(in crate::survey) struct Recalled {
    pub looks: Looks,
    pub slots: Vec<Arc<Slot>>,
    /// The folders that could not be watched, and why.
    pub unwatched: Vec<(PathBuf, io::Error)>,
}

impl<'a> Pass<'a> {
    /// `staleness` is marked at the first change to an answer.
    pub fn new(
        store: &'a Store,
        place: &Place,
        mount_changes: u64,
        progress: &'a Progress,
        staleness: Option<&'a Arc<Staleness>>,
    ) -> Pass<'a> {
        let live = staleness.map(|staleness| (staleness, RefCell::default()));
        Pass { store, tenant: (place.uid, place.owner.uid), mount_changes, progress, live }
    }

    /// Notes that the survey depends on what is at `path`.
    pub fn note(&self, path: &Path) {
        self.record(|recalled| recalled.looks.add(path));
    }

    /// Notes that it depends on which folders `folder` holds.
    pub fn note_listing(&self, folder: &Path) {
        self.record(|recalled| recalled.looks.add_listing(folder));
    }

    /// The matches beneath `top`, each with the index of its glob, and at least the weight of a walk that finds them.
    pub fn matches(
        &self,
        top: &Path,
        sought: &Arc<Sought>,
    ) -> Option<(Vec<(PathBuf, usize)>, usize)> {
        let answer = |findings: &Findings| {
            let paths = findings.paths.iter().map(|(path, &index)| (PathBuf::from(path), index));
            (paths.collect(), findings.weight)
        };
        let if_small = || {
            let (findings, progress) = (&mut Findings::default(), self.progress);
            let mut search = Search { sought, progress, findings, most: FEW_ENTRIES };
            walk(top, progress, &mut search).ok().map(|()| answer(findings))
        };
        self.ask(top, Purpose::Matches(sought.clone()), if_small, |tree, top| {
            tree.find_matches(top, sought, self.progress).map(|()| answer(&tree.findings))
        })
    }

    /// Those of `folders`, which lie right below `top`, that may hold one of `names`.
    pub fn holders(
        &self,
        top: &Path,
        names: &'static [&'static str],
        folders: Vec<PathBuf>,
    ) -> Vec<PathBuf> {
        if folders.len() <= FEW_FOLDERS && self.live.is_none() {
            return folders;
        }
        let find =
            |tree: &mut Tree, top: &Top| tree.find_holders(top, names, &folders, self.progress);
        self.ask(top, Purpose::Holders(names), || None, find).unwrap_or(folders)
    }

    /// Watches the ways to `looks`.
    pub fn watch(&self, looks: Looks) -> io::Result<Ways> {
        let (share, mounts) =
            (self.store.share(self.tenant)?, self.store.mounts(self.mount_changes)?);
        Ways::watch(looks, share, &mounts, self.progress)
    }

    /// Where the tenant's events arrive.
    pub fn queue(&self) -> io::Result<Arc<Queue>> {
        Ok(self.store.share(self.tenant)?.queue.clone())
    }

    pub fn finish(self) -> Recalled {
        self.live.map(|(_, recalled)| recalled.into_inner()).unwrap_or_default()
    }

    /// Where no tree is kept yet, `without_tree` may spare making one.
    fn ask<T>(
        &self,
        top: &Path,
        purpose: Purpose,
        without_tree: impl FnOnce() -> Option<T>,
        find: impl FnMut(&mut Tree, &Top) -> io::Result<T>,
    ) -> Option<T> {
        if self.live.is_none() && !self.store.is_on() {
            return None;
        }
        let key = (self.tenant, top.to_owned(), purpose.clone());
        let slot = self.store.find(&key);
        if slot.is_none()
            && self.live.is_none()
            && let Some(answer) = without_tree()
        {
            return Some(answer);
        }
        let slot = slot.unwrap_or_else(|| self.store.add(key));
        self.note(top);
        let answer = self.consult(&slot, top, &purpose, find);
        self.record(|recalled| recalled.slots.push(slot));
        answer.unwrap_or_else(|error| {
            self.record(|recalled| recalled.unwatched.push((top.into(), error)));
            None
        })
    }

    /// None if no folder is there.
    fn consult<T>(
        &self,
        slot: &Slot,
        path: &Path,
        purpose: &Purpose,
        mut find: impl FnMut(&mut Tree, &Top) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        self.progress.step_at(path)?;
        let opened = open_from(CWD, path, OFlags::PATH | OFlags::DIRECTORY, ResolveFlags::empty());
        let Some(fd) = present(opened)? else { return Ok(None) };
        let mounts = &self.store.mounts(self.mount_changes)?;
        let top = Top { path, status: mounts.watchable(fd.as_fd())?, fd, mounts };
        let subscriber = self.live.as_ref().map(|live| live.0);
        let Some(mut content) = wait_for(&slot.0, self.progress) else {
            // The alarm brings another try.
            subscriber.map(|staleness| staleness.mark());
            return Err(Errno::BUSY.into());
        };
        if let Content::Refused { errno, until, mount_changes } = *content
            && mount_changes == self.mount_changes
            && Instant::now() < until
        {
            return Err(io::Error::from_raw_os_error(errno));
        }
        // A tree is put back only once it is whole again.
        if let Content::Kept(mut tree) = std::mem::take(&mut *content)
            && tree.catch_up(&top, subscriber)
            && let Ok(answer) = find(&mut tree, &top)
        {
            *content = Content::Kept(tree);
            return Ok(Some(answer));
        }
        loop {
            let mut tree = Tree::new(self.store.share(self.tenant)?, &top, purpose, subscriber);
            let error = match find(&mut tree, &top) {
                Ok(answer) => {
                    *content = Content::Kept(tree);
                    return Ok(Some(answer));
                }
                Err(error) => error,
            };
            match error.raw_os_error() {
                Some(libc::ENOSPC) if self.store.make_room() => continue,
                Some(errno) if errno != libc::ECANCELED && !is_shortage(&error) => {
                    let (until, mount_changes) = (Instant::now() + RETRY, self.mount_changes);
                    *content = Content::Refused { errno, until, mount_changes };
                }
                _ => {}
            }
            return Err(error);
        }
    }

    fn record(&self, change: impl FnOnce(&mut Recalled)) {
        if let Some((_, recalled)) = &self.live {
            change(&mut recalled.borrow_mut());
        }
    }
}
