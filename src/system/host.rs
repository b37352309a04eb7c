//! Reading the host's system files as root, but only those that any local user could.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::absence::is_shortage;

/// The largest file whose content is judged.
const MAX_SIZE: u64 = 4 << 20;
/// File times are coarse, so a file changed this recently could change again without showing it.
pub(crate) const CLOCK_GRAIN: Duration = Duration::from_millis(20);

/// What tells one version of a file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: (u64, u64),
    changed: (i64, i64),
    pub(super) modified: i64,
    pub(super) mode: u32,
    pub(super) size: u64,
}

impl Stamp {
    pub(super) fn of(status: &Metadata) -> Stamp {
        Stamp {
            inode: (status.dev(), status.ino()),
            changed: (status.ctime(), status.ctime_nsec()),
            modified: status.mtime(),
            mode: status.mode(),
            size: status.len(),
        }
    }

    /// Fails unless `file` is still this version. A write moves the change time before it moves a byte.
    pub(super) fn confirm(&self, file: &File) -> io::Result<()> {
        if Stamp::of(&file.metadata()?) == *self { Ok(()) } else { Err(Errno::STALE.into()) }
    }

    /// Waits until any further change would move the change time.
    fn settle(&self) {
        let changed = Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32);
        if let Ok(age) = (SystemTime::UNIX_EPOCH + changed).elapsed() {
            std::thread::sleep(CLOCK_GRAIN.saturating_sub(age));
        }
    }
}

/// None for whatever went wrong but a shortage, which says nothing about the file.
pub(super) fn or_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_shortage(&error) => Err(error),
        result => Ok(result.ok()),
    }
}

/// Whether others may read a file, or list and enter a folder.
pub(crate) fn is_public(status: &Metadata) -> bool {
    let needed = if status.is_dir() { 0o005 } else { 0o004 };
    status.mode() & needed == needed
}

/// The status of `path`, if any local user can get there through no symlink and read it.
pub(crate) fn public_status(path: &Path) -> io::Result<Option<Metadata>> {
    let Some(status) = or_none(path.symlink_metadata())?.filter(is_public) else { return Ok(None) };
    for folder in path.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
        if !or_none(folder.symlink_metadata())?.is_some_and(|it| it.is_dir() && is_public(&it)) {
            return Ok(None);
        }
    }
    Ok(Some(status))
}

/// Follows no symlink, and waits for no writer of a pipe.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// The bytes of the version of a file that `status` describes. None if it is too large, or is gone.
pub(super) fn read(path: &Path, status: &Metadata) -> io::Result<Option<Vec<u8>>> {
    if !status.is_file() || status.len() > MAX_SIZE {
        return Ok(None);
    }
    let stamp = Stamp::of(status);
    stamp.settle();
    or_none(open(path).and_then(|file| {
        let mut bytes = Vec::with_capacity(stamp.size as usize);
        (&file).take(stamp.size).read_to_end(&mut bytes)?;
        stamp.confirm(&file).map(|()| bytes)
    }))
}

/// The bytes of the file that `path` leads to, if any local user can read it.
pub(super) fn read_public(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let Some(real) = or_none(path.canonicalize())? else { return Ok(None) };
    public_status(&real)?.map_or(Ok(None), |status| read(&real, &status))
}
