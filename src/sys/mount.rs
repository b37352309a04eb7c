//! `mount_setattr`, which neither nix nor rustix has.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use rustix::mount::MountAttrFlags;

/// Sets flags, and perhaps the idmap of a user namespace, on a whole tree of mounts, and makes it private.
pub fn restrict_tree(
    tree: BorrowedFd,
    flags: MountAttrFlags,
    idmap: Option<BorrowedFd>,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: u64::from(flags.bits()) | idmap.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: idmap.map_or(0, |fd| fd.as_raw_fd() as u64),
    };
    let at = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the path is a C string, and the size is that of the structure, which the kernel only reads.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            at,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(())
}
