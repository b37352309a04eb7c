//! Who is at the other end of a Unix socket.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// The supplementary groups that the peer had when it connected.
pub fn peer_groups(socket: BorrowedFd<'_>) -> io::Result<Vec<u32>> {
    let mut groups = vec![0_u32; 32];
    loop {
        let mut bytes = size_of_val(groups.as_slice()) as libc::socklen_t;
        // SAFETY: the kernel writes at most `bytes` bytes, which is the size of `groups`.
        let status = unsafe {
            libc::getsockopt(
                socket.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERGROUPS,
                groups.as_mut_ptr().cast(),
                &mut bytes,
            )
        };
        let error = io::Error::last_os_error();
        // With ERANGE, `bytes` is the size that is needed.
        groups.resize(bytes as usize / size_of::<u32>(), 0);
        match status {
            0 => return Ok(groups),
            _ if error.raw_os_error() == Some(libc::ERANGE) => {}
            _ => return Err(error),
        }
    }
}
