//! The two harmless things that init does for a tool, as the tool's user, because the kernel cannot be told to
//! allow only them. Each is safe whatever path it is given.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, RenameFlags, ResolveFlags, chmod, openat2, renameat_with, unlinkat,
};
use rustix::io::Errno;

use crate::monitor::Emulation;

pub(crate) fn emulate(call: &Emulation) -> io::Result<()> {
    match call {
        Emulation::ChmodFolder { path, mode } => {
            let folder = open_folder(CWD, &path.to_path(), ResolveFlags::empty())?;
            chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), Mode::from_raw_mode(*mode))?;
        }
        Emulation::Remove { private, path, folder } => {
            let (parent, name) = locate(&private.to_path(), &path.to_path())?;
            unlinkat(parent, name, if *folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
        }
        Emulation::Rename { private, from, to, flags } => {
            let private = private.to_path();
            let (from, to) = (locate(&private, &from.to_path())?, locate(&private, &to.to_path())?);
            renameat_with(from.0, from.1, to.0, to.1, RenameFlags::from_bits_retain(*flags))?;
        }
    }
    Ok(())
}

/// The folder and name of `path`, found without leaving the mount at `private`.
fn locate(private: &Path, path: &Path) -> io::Result<(OwnedFd, PathBuf)> {
    let rest = path.strip_prefix(private).or(Err(Errno::XDEV))?;
    let (parent, name) = rest.parent().zip(rest.file_name()).ok_or(Errno::BUSY)?;
    let top = open_folder(CWD, private, ResolveFlags::empty())?;
    let within = ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
    Ok((open_folder(top, &Path::new(".").join(parent), within)?, name.into()))
}

fn open_folder(base: impl AsFd, path: &Path, more: ResolveFlags) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(openat2(base, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | more)?)
}
