//! Where a trapped call's path leads. All that is read here is the tool's to change, so it only labels and guards.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::calls::Name;
use crate::sys::notify::Trap;
use crate::view::{Found, Resolver};

const SHORT_PATH: usize = 256;

/// A path argument as the thread gave it.
pub(super) struct PathArgument {
    /// The `/proc` link of the folder that a relative path starts in.
    pub link: Option<String>,
    pub path: PathBuf,
    pub follow: bool,
}

/// Where a path starts.
pub(super) enum Base {
    At(PathBuf),
    /// The kernel spells out no path past `PATH_MAX`.
    TooDeep,
    /// A pipe, a socket, or something deleted.
    Nowhere,
}

impl Base {
    pub fn read(link: Option<&str>, resolver: Resolver) -> io::Result<Base> {
        let Some(link) = link else { return Ok(Base::At("/".into())) };
        let path = match std::fs::read_link(link) {
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => {
                return Ok(Base::TooDeep);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && !link.ends_with("cwd") => {
                return Err(Errno::EBADF.into());
            }
            path => path?,
        };
        // A folder's own name may end in the kernel's mark.
        let is_deleted = path.as_os_str().as_bytes().ends_with(b" (deleted)")
            && matches!(resolver.resolve(&path, false), Found::Absent(_) | Found::Hidden { .. });
        Ok(if path.is_absolute() && !is_deleted { Base::At(path) } else { Base::Nowhere })
    }
}

/// Where a path argument leads.
pub(super) fn find(trap: &Trap, name: Name, resolver: Resolver) -> io::Result<Found> {
    let Some(PathArgument { link, path, follow }) = path_argument(trap, name)? else {
        return Ok(Found::Elsewhere);
    };
    Ok(match Base::read(link.as_deref(), resolver)? {
        Base::At(base) => resolver.resolve(&base.join(path), follow),
        Base::TooDeep | Base::Nowhere => Found::Elsewhere,
    })
}

/// None if the argument names no file.
pub(super) fn path_argument(trap: &Trap, name: Name) -> io::Result<Option<PathArgument>> {
    let (folder, path, follow) = match name {
        Name::At { folder, address, follow } => {
            match read_path(trap, address, libc::PATH_MAX as usize) {
                // To `futimesat`, a null path means the descriptor.
                Err(error) if address == 0 && error.raw_os_error() == Some(libc::EFAULT) => {
                    (folder, PathBuf::new(), follow)
                }
                path => (folder, path?, follow),
            }
        }
        Name::Socket { address, length } => {
            let length = (length as u32).saturating_sub(2).min(108) as usize;
            // An empty name begins an abstract address, which is no file.
            let path = read_path(trap, address.saturating_add(2), length)?;
            (libc::AT_FDCWD, path, trap.nr == libc::SYS_connect)
        }
        Name::Descriptor(fd) => (fd, PathBuf::new(), false),
    };
    let link = match folder {
        _ if path.is_absolute() => None,
        libc::AT_FDCWD if path == Path::new("") => return Ok(None),
        libc::AT_FDCWD => Some(format!("/proc/{}/cwd", trap.tid)),
        fd => Some(format!("/proc/{}/fd/{fd}", trap.tid)),
    };
    Ok(Some(PathArgument { link, path, follow }))
}

fn read_path(trap: &Trap, address: u64, most: usize) -> io::Result<PathBuf> {
    for size in [SHORT_PATH.min(most), most] {
        let mut bytes = vec![0; size];
        let got = trap.read(address, &mut bytes)?;
        let end = memchr::memchr(0, &bytes[..got]).or((got == most).then_some(got));
        if let Some(end) = end {
            return Ok(OsStr::from_bytes(&bytes[..end]).into());
        }
    }
    Err(Errno::EFAULT.into())
}
