//! A folder whose contents expire when unused: a session's, or a private memory's.
//!
//! The folder is root's and out of every tool's sight. Its modification time is its last use. A call holds a shared
//! `flock` on it and expiry takes an exclusive one, so nothing expires in use.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{self, AtFlags, FlockOperation, Mode, Stat, Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;

use super::directory::{make_folder, open_folder};
use super::{At, Error, names};
use crate::tools::memory::ENTRIES;

pub(super) const HOME: &str = "home";
pub(super) const TMP: &str = "tmp";
pub(super) const MASKS: &str = "masks";
pub(super) const NOTES: &str = "notes";
const MOUNT_POINT: &str = "notes/entries";

/// What an area holds.
pub(super) struct Layout {
    /// In the order made: name, mode, and whether it is the agent's. The last one shows that all are there.
    folders: &'static [(&'static str, u32, bool)],
    /// In the order removed, which starts with the last one made.
    perishable: &'static [&'static str],
}

pub(super) const SESSION: Layout = Layout {
    folders: &[(HOME, 0o700, true), (TMP, 0o1777, false), (MASKS, 0o700, false)],
    perishable: &[MASKS, HOME, TMP],
};

/// `notes` is sticky and the mount point in it is root's, so no tool can move that aside.
pub(super) const PRIVATE: Layout = Layout {
    folders: &[(NOTES, 0o1777, false), (MOUNT_POINT, 0o755, false), (ENTRIES, 0o1777, false)],
    perishable: &[ENTRIES],
};

/// An area in use.
pub(super) struct Area {
    pub path: PathBuf,
    /// Whether anything had to be made for this use.
    pub renewed: bool,
    dir: OwnedFd,
}

impl Area {
    /// Takes the area into use. One that has outlived `ttl` expires first, even if no sweep has come by.
    pub fn enter(
        root: &Path,
        path: PathBuf,
        layout: &Layout,
        uid: u32,
        ttl: Option<Duration>,
    ) -> Result<Area, Error> {
        let dir = hold(root, &path, layout, ttl).at("open", &path)?;
        let mut area = Area { path, renewed: false, dir };
        area.touch();
        if let Some(&(last, mode, _)) = layout.folders.last() {
            let stat = fs::statat(&area.dir, last, AtFlags::SYMLINK_NOFOLLOW);
            area.renewed = !stat.is_ok_and(|stat| stat.st_mode & 0o7777 == mode);
        }
        if area.renewed {
            for &(name, mode, agents) in layout.folders {
                let folder = area.path.join(name);
                make_folder(&folder, mode, agents.then_some(uid)).at("make", &folder)?;
            }
        }
        Ok(area)
    }

    fn touch(&self) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        if let Err(error) = fs::futimens(&self.dir, &times) {
            tracing::warn!("cannot record the use of {}: {error}", self.path.display());
        }
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        self.touch();
    }
}

fn hold(root: &Path, path: &Path, layout: &Layout, ttl: Option<Duration>) -> io::Result<OwnedFd> {
    loop {
        let dir = match open_folder(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                match fs::mkdir(path, Mode::from_raw_mode(0o711)) {
                    Ok(()) | Err(Errno::EXIST) => continue,
                    Err(errno) => return Err(errno.into()),
                }
            }
            dir => dir?,
        };
        retire(root, &dir, layout, ttl)?;
        fs::flock(&dir, FlockOperation::LockShared)?;
        // A sweep may have removed it while we waited.
        if fs::fstat(&dir)?.st_nlink > 0 {
            return Ok(dir);
        }
    }
}

/// If the area is stale and not in use, moves what expires to the trash, and returns true with the lock held.
fn retire(root: &Path, dir: &OwnedFd, layout: &Layout, ttl: Option<Duration>) -> io::Result<bool> {
    let stale = || fs::fstat(dir).map(|stat| outlived(&stat, ttl));
    if !stale()? || fs::flock(dir, FlockOperation::NonBlockingLockExclusive).is_err() || !stale()? {
        return Ok(false);
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let inode = fs::fstat(dir)?.st_ino;
    for name in layout.perishable {
        let bin = root.join(names::TRASH).join(format!("{now}.{inode}.{name}"));
        match fs::renameat(dir, *name, fs::CWD, bin) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(true)
}

/// Expires one area if it is due, and removes its folder unless notes remain.
pub(super) fn expire(
    root: &Path,
    path: &Path,
    layout: &Layout,
    ttl: Option<Duration>,
) -> io::Result<()> {
    let dir = open_folder(path)?;
    if retire(root, &dir, layout, ttl)? {
        // Each of these fails, rightly, on a folder that still holds something.
        for (name, ..) in layout.folders.iter().rev() {
            let _ = fs::unlinkat(&dir, *name, AtFlags::REMOVEDIR);
        }
        let _ = fs::rmdir(path);
    }
    Ok(())
}

/// Whether more than `ttl` has passed since the last modification.
pub(super) fn outlived(stat: &Stat, ttl: Option<Duration>) -> bool {
    let modified = Duration::new(stat.st_mtime.max(0) as u64, stat.st_mtime_nsec as u32);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    ttl.is_some_and(|ttl| now.saturating_sub(modified) > ttl)
}
