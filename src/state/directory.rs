//! Making, locking and checking the state directory itself.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::names::{self, FORMAT};
use super::{At, Error};

pub(super) fn open(path: &Path) -> Result<(PathBuf, OwnedFd), Error> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let root = made.and_then(|()| path.canonicalize()).at("make state directory", path)?;
    let dir = open_folder(&root).at("open state directory", &root)?;
    match fs::flock(&dir, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => return Err(Error::Locked(root)),
        locked => locked.at("lock", &root)?,
    }
    make_private(&root, &dir)?;
    check_format(&root)?;
    for (name, mode) in names::SKELETON {
        let folder = root.join(name);
        if !folder.exists() {
            make_folder(&folder, *mode, None).at("make", &folder)?;
        }
    }
    Ok((root, dir))
}

/// Another user's folder is taken over only while it is empty. A folder like `/tmp` never is.
fn make_private(root: &Path, dir: &OwnedFd) -> Result<(), Error> {
    let stat = fs::fstat(dir).at("inspect", root)?;
    let us = rustix::process::geteuid();
    let foreign = stat.st_uid != us.as_raw();
    let shared = Mode::from_raw_mode(stat.st_mode).contains(Mode::SVTX) || root.parent().is_none();
    let empty = || std::fs::read_dir(root).is_ok_and(|mut names| names.next().is_none());
    if (foreign || shared) && !empty() {
        return Err(Error::NotOurs(root.into()));
    }
    if foreign {
        fs::fchown(dir, Some(us), None).at("take over", root)?;
    }
    fs::fchmod(dir, Mode::RWXU).at("protect", root)
}

fn check_format(root: &Path) -> Result<(), Error> {
    let path = root.join("format");
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return store(&path, format!("{FORMAT}\n").as_bytes()).at("write", &path);
        }
        text => text.at("read", &path)?,
    };
    match text.trim().parse() {
        Ok(FORMAT) => Ok(()),
        Ok(found) if found > FORMAT => Err(Error::Newer { path: root.into(), found }),
        _ => Err(Error::Damaged { path, cause: "it does not hold a format version".into() }),
    }
}

/// Replaces a file so that a crash leaves the old content or the new.
pub(super) fn store(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(fs::fsync(open_folder(folder)?)?)
}

/// Opens a folder that is not a symlink.
pub(super) fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::open(path, flags, Mode::empty())?)
}

/// Makes a folder, or finishes making it. The mode comes last.
pub(super) fn make_folder(path: &Path, mode: u32, owner: Option<u32>) -> io::Result<()> {
    match fs::mkdir(path, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(errno) => return Err(errno.into()),
    }
    let folder = std::fs::File::from(open_folder(path)?);
    if owner.is_some() {
        std::os::unix::fs::fchown(&folder, owner, owner)?;
    }
    folder.set_permissions(Permissions::from_mode(mode))
}
