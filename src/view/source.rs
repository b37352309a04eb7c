//! A host file, held open so that what was checked is what gets mounted.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType, Statx, StatxFlags, statx};

/// What tells one file from another. The inode number cannot be reused while a [`Source`] holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    device: (u32, u32),
    inode: u64,
}

impl Identity {
    /// Of the file at `path`, not following a last symlink.
    pub fn at(path: &Path) -> io::Result<Identity> {
        Ok(Identity::from(&statx(
            rustix::fs::CWD,
            path,
            AtFlags::SYMLINK_NOFOLLOW,
            StatxFlags::INO,
        )?))
    }
}

impl From<&Statx> for Identity {
    fn from(status: &Statx) -> Identity {
        Identity { device: (status.stx_dev_major, status.stx_dev_minor), inode: status.stx_ino }
    }
}

/// An `O_PATH` descriptor and what it was when opened.
#[derive(Clone, Debug)]
pub struct Source {
    fd: Arc<OwnedFd>,
    pub identity: Identity,
    pub kind: FileType,
    pub uid: u32,
    pub gid: u32,
    /// Its change time, which a rename moves. A mount over a file is lost when the file is replaced, even by itself.
    changed: Option<(i64, u32)>,
    /// False if `fd` is that of the grant around it.
    is_open: bool,
}

impl Source {
    /// Takes over a descriptor.
    pub fn new(fd: OwnedFd) -> io::Result<Source> {
        let status = statx(&fd, c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS)?;
        Ok(Source {
            is_open: true,
            fd: Arc::new(fd),
            identity: Identity::from(&status),
            kind: FileType::from_raw_mode(status.stx_mode.into()),
            uid: status.stx_uid,
            gid: status.stx_gid,
            changed: Some((status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec)),
        })
    }

    /// For a source that is mounted on Paddock's own mount point, where changes to it do not matter.
    pub fn whatever_its_age(mut self) -> Source {
        self.changed = None;
        self
    }

    /// For a source that is mounted on another host file, whose changes are the ones that matter.
    pub fn mounted_on(mut self, point: &Source) -> Source {
        self.changed = point.changed;
        self
    }

    /// Closes a file that lies in `grant`. A sandbox's init finds it by name, mounts it over itself and holds it open.
    pub(crate) fn reached_through(self, grant: &Source) -> Source {
        Source { fd: grant.fd.clone(), is_open: false, ..self }
    }

    /// Whether the descriptor is its own, and not that of the grant around it.
    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether it is a directory.
    pub fn is_folder(&self) -> bool {
        self.kind == FileType::Directory
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Source) -> bool {
        self.identity == other.identity && self.changed == other.changed
    }
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
