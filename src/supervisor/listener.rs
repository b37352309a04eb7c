//! The socket's file.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::error::Error;

/// Members of this group may connect, if it exists.
const GROUP: &str = "paddock";

/// The published socket. Its file is removed on drop.
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

/// Fails if `path` cannot be a socket's, or if something other than a dead socket is there.
pub fn check_vacant(path: &Path) -> Result<(), Error> {
    let failed = |cause| Error::Socket { path: path.into(), cause };
    SocketAddr::from_pathname(path)
        .map_err(|_| failed(io::Error::other("it is over 107 bytes")))?;
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(failed(error)),
        Ok(found) if !found.file_type().is_socket() => {
            Err(failed(io::Error::other("something that is not a socket is there")))
        }
        Ok(_) => match UnixStream::connect(path) {
            Ok(_) => Err(Error::SocketInUse(path.into())),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(()),
            Err(error) => Err(failed(error)),
        },
    }
}

/// Makes the socket appear at the absolute `path`, already listening and with its final mode.
/// Only root can use a `private` one.
pub fn publish(path: &Path, private: bool) -> Result<(UnixListener, SocketFile), Error> {
    check_vacant(path)?;
    bind(path, private).map_err(|cause| Error::Socket { path: path.into(), cause })
}

fn bind(path: &Path, private: bool) -> io::Result<(UnixListener, SocketFile)> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    // Nobody can connect, or swap the file, before it leaves this folder.
    let mut staging = tempfile::Builder::new();
    let staging = staging.permissions(Permissions::from_mode(0o700)).tempdir_in(folder)?;
    // By descriptor, since the staging path may be too long for a socket address.
    let opened = File::open(staging.path())?;
    let staged = PathBuf::from(format!("/proc/self/fd/{}/paddock.sock", opened.as_raw_fd()));
    let listener = UnixListener::bind(&staged)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(&staged, Permissions::from_mode(if private { 0o600 } else { 0o660 }))?;
    if !private && let Ok(Some(group)) = nix::unistd::Group::from_name(GROUP) {
        chown(&staged, None, Some(group.gid.as_raw()))?;
    }
    let inode = fs::symlink_metadata(&staged)?.ino();
    if path.exists() {
        fs::remove_file(path)?;
    }
    renameat_with(CWD, &staged, CWD, path, RenameFlags::NOREPLACE)?;
    Ok((listener, SocketFile { path: path.into(), inode }))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            fs::remove_file(&self.path).ok();
        }
    }
}
