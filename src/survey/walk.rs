//! Listing a tree of any depth with two descriptors, following no symlink.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, openat2, statat};
use rustix::io::Errno;

use crate::progress::Progress;

/// The longest path that the kernel takes at once.
pub(super) const MAX_PATH: usize = libc::PATH_MAX as usize - 1;

/// What to do after an entry.
pub(super) enum Next {
    Enter,
    Pass,
    Stop,
}

/// Calls `visit` with each path beneath `top`, and whether it is a folder. An error comes with its folder.
pub(super) fn walk(
    top: &Path,
    progress: &Progress,
    mut visit: impl FnMut(&Path, bool) -> io::Result<Next>,
) -> Result<(), (PathBuf, io::Error)> {
    let (mut folder, mut depth) = (top.to_owned(), 0);
    let mut ahead: Vec<(usize, OsString)> = Vec::new();
    let mut buffer = Vec::with_capacity(32 << 10);
    loop {
        let mut list = || {
            progress.step_at(&folder)?;
            let fd = match open(&folder) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(true),
                fd => fd?,
            };
            let (mut entries, mut path) =
                (RawDir::new(&fd, buffer.spare_capacity_mut()), folder.clone());
            while let Some(entry) = entries.next() {
                let entry = match entry {
                    // The folder has been removed.
                    Err(Errno::NOENT) => break,
                    entry => entry?,
                };
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                if name == "." || name == ".." {
                    continue;
                }
                progress.step()?;
                let kind = match entry.file_type() {
                    FileType::Unknown => match statat(&fd, name, AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => continue,
                        status => FileType::from_raw_mode(status?.st_mode),
                    },
                    kind => kind,
                };
                path.push(name);
                match visit(&path, kind == FileType::Directory)? {
                    Next::Enter => ahead.push((depth, name.into())),
                    Next::Pass => {}
                    Next::Stop => return Ok(false),
                }
                path.pop();
            }
            Ok(true)
        };
        let goes_on = list().map_err(|error| (folder.clone(), error))?;
        let Some((level, name)) = ahead.pop().filter(|_| goes_on) else { return Ok(()) };
        for _ in level..depth {
            folder.pop();
        }
        folder.push(name);
        depth = level + 1;
    }
}

/// A path that is too long for the kernel is opened a piece at a time.
fn open(folder: &Path) -> Result<OwnedFd, Errno> {
    let (mut rest, mut base) = (folder.as_os_str().as_bytes(), None::<OwnedFd>);
    loop {
        let end = match rest.get(..=MAX_PATH) {
            Some(piece) => memchr::memrchr(b'/', piece).ok_or(Errno::NAMETOOLONG)?,
            None => rest.len(),
        };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let from = base.as_ref().map_or(CWD, AsFd::as_fd);
        let fd = openat2(from, &rest[..end], flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        match rest.get(end + 1..) {
            Some(more) => (rest, base) = (more, Some(fd)),
            None => return Ok(fd),
        }
    }
}
