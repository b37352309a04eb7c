//! Ruling on deletes and renames, under `delete: "confirm"` and `"deny"`.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use rustix::fs::{AtFlags, FileType, Statx, StatxFlags, statx};

use super::caller::Caller;
use super::files::Check;
use super::{Errand, Monitor, Ruling};
use crate::policy::plan::Delete;
use crate::sys::notify::Answer;
use crate::view::{Access, Found, Refusal};

/// The most paths whose age is remembered. Past it, only birth times tell.
const MAX_REMEMBERED: usize = 28_000;

/// What a call has made, and what it was told about deleting the rest.
pub(super) struct Deletes {
    started: SystemTime,
    /// By a hash of the path: whether what stands there is the call's own. Birth times are coarse, some file systems
    /// have none, and a file that was saved over an older one is still the user's.
    own: HashMap<u64, bool>,
    hasher: RandomState,
    pub answer: Option<Result<(), String>>,
}

impl Deletes {
    pub fn new() -> Deletes {
        Deletes {
            started: SystemTime::now(),
            own: HashMap::new(),
            hasher: RandomState::new(),
            answer: None,
        }
    }

    /// Whether a file was born before the call, or may have been.
    pub fn is_older(&self, status: Option<Statx>) -> bool {
        status.filter(|status| status.stx_mask & StatxFlags::BTIME.bits() != 0).is_none_or(
            |status| {
                let born =
                    Duration::new(status.stx_btime.tv_sec.max(0) as u64, status.stx_btime.tv_nsec);
                SystemTime::UNIX_EPOCH + born < self.started
            },
        )
    }

    fn recall(&self, path: &Path) -> Option<bool> {
        self.own.get(&self.hasher.hash_one(path.as_os_str())).copied()
    }

    fn remember(&mut self, path: &Path, own: bool) {
        let key = self.hasher.hash_one(path.as_os_str());
        if self.own.len() < MAX_REMEMBERED || self.own.contains_key(&key) {
            self.own.insert(key, own);
        }
    }
}

impl Monitor {
    pub(super) fn note_created(&mut self, path: &Path) {
        self.deletes.remember(path, true);
    }

    pub(super) fn existed_before(&self, found: &Found) -> bool {
        let (path, fd) = match found {
            Found::Present(path, fd) => (path, fd),
            Found::Closed(path) => {
                return path.ancestors().find_map(|path| self.deletes.recall(path)) != Some(true);
            }
            found => return matches!(found, Found::Unknown(_)),
        };
        if let Some(own) = self.deletes.recall(path) {
            return !own;
        }
        let status =
            fd.as_ref().and_then(|fd| statx(fd, c"", AtFlags::EMPTY_PATH, StatxFlags::BTIME).ok());
        self.deletes.is_older(status)
    }

    pub(super) fn remove(&mut self, trap: &Caller, found: &Found, folder: bool) -> Check {
        // git tries `rmdir` on each parent of what it removed, up to a `.git` that is pinned.
        let writable = |path| self.scene.view.locate(path).is_writable_grant();
        if folder && found.path().is_some_and(writable) && is_full_folder(found) {
            return Err(Ruling::Answer(Answer::Fail(Errno::ENOTEMPTY)));
        }
        self.check(trap, Access::Delete, found, false)?;
        let (Found::Present(path, _) | Found::Closed(path)) = found else { return Ok(()) };
        if let Some(private) = self.needs_errand(path) {
            self.written.leaving(&self.scene, found, None);
            return Err(Ruling::Errand(Errand::Remove {
                private: (&*private).into(),
                path: path.as_path().into(),
                folder,
            }));
        }
        // `rm` tries `unlink` on a folder, and `rmdir` is tried on full ones, only to hear that it cannot be done.
        self.check_delete(trap, found, || {
            (found.kind() == Some(FileType::Directory)) == folder && !is_full_folder(found)
        })?;
        self.written.leaving(&self.scene, found, None);
        Ok(())
    }

    pub(super) fn rename(&mut self, trap: &Caller, from: &Found, to: &Found, flags: u32) -> Check {
        let (is_taken, may_replace) =
            (matches!(to, Found::Present(..)), flags & libc::RENAME_NOREPLACE == 0);
        if matches!(from, Found::Absent(_)) || (is_taken && !may_replace) {
            return Ok(());
        }
        let replaces = is_taken || (may_replace && matches!(to, Found::Closed(_)));
        self.check(trap, Access::Delete, from, false)?;
        self.check(trap, Access::Write, to, true)?;
        let (Some(old), Some(new)) = (from.path(), to.path()) else { return Ok(()) };
        if replaces {
            self.check(trap, Access::Delete, to, false)?;
        }
        let mount = |path| self.scene.view.locate(path).mount.map(|node| &node.path);
        if mount(old) != mount(new) {
            // The kernel says EXDEV, and the program copies and deletes instead.
            return Ok(());
        }
        if let Some(private) = self.needs_errand(old) {
            return Err(Ruling::Errand(Errand::Rename {
                private: (&*private).into(),
                from: old.into(),
                to: new.into(),
                flags,
            }));
        }
        let moves_older = self.existed_before(from);
        if self.plan.files.delete == Delete::Deny {
            self.check_delete(trap, from, || true)?;
        } else if replaces && moves_older && flags & libc::RENAME_EXCHANGE == 0 && old != new {
            // Putting a file of the call's own over an older one is a save, and asks nothing.
            self.check_delete(trap, to, || !is_full_folder(to))?;
        }
        self.deletes.remember(new, !moves_older && !self.existed_before(to));
        self.written.leaving(&self.scene, from, Some(new));
        Ok(())
    }

    /// Applies the `delete` setting to something that exists, if the delete `would_work`.
    fn check_delete(&self, trap: &Caller, found: &Found, would_work: impl Fn() -> bool) -> Check {
        let Some(path) = found.path() else { return Ok(()) };
        let spot = self.scene.view.locate(path);
        let Some(grant) = spot.mount.filter(|_| spot.is_writable_grant()) else { return Ok(()) };
        let habits = &self.scene.habits;
        let is_excused = || {
            !self.existed_before(found)
                || path
                    .strip_prefix(&grant.path)
                    .is_ok_and(|relative| habits.is_build_cache(relative))
                || habits.is_replacing_program(trap.tid)
        };
        match (self.plan.files.delete, &self.deletes.answer) {
            (Delete::Allow, _) | (Delete::Confirm, Some(Ok(()))) => Ok(()),
            (Delete::Deny, _) => {
                Err(self.refuse(trap, Access::Delete, path, &Refusal::never_delete()))
            }
            _ if is_excused() || !would_work() => Ok(()),
            (Delete::Confirm, _) => self.confirm(trap, path),
        }
    }

    /// Asks about a delete, or applies the answer that the call already has.
    pub(super) fn confirm(&self, trap: &Caller, path: &Path) -> Check {
        match &self.deletes.answer {
            Some(Ok(())) => Ok(()),
            Some(Err(hint)) => {
                Err(self.refuse(trap, Access::Delete, path, &Refusal::Delete(hint.clone())))
            }
            None => Err(Ruling::Confirm(path.into())),
        }
    }

    /// The private folder that `path` is in, if Landlock lets the tool delete nothing there.
    fn needs_errand(&self, path: &Path) -> Option<PathBuf> {
        let view = &self.scene.view;
        let spot = (self.plan.files.delete == Delete::Deny).then(|| view.locate(path))?;
        spot.mount
            .filter(|folder| spot.is_private() && view.holds_writable_grant(folder))
            .map(|folder| folder.path.clone())
    }
}

fn is_full_folder(found: &Found) -> bool {
    let Found::Present(_, Some(fd)) = found else { return false };
    let flags = rustix::fs::OFlags::DIRECTORY | rustix::fs::OFlags::CLOEXEC;
    let entries = rustix::fs::openat(fd, c".", flags, rustix::fs::Mode::empty())
        .and_then(rustix::fs::Dir::new);
    entries.is_ok_and(|entries| entries.take(3).count() > 2)
}
