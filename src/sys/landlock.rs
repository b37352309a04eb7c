//! The kernel's Landlock version, which the landlock crate keeps to itself.

use std::io;

use nix::errno::Errno;

const CREATE_RULESET_VERSION: u32 = 1;

/// The highest Landlock ABI that the kernel has.
pub fn abi() -> io::Result<i32> {
    // SAFETY: with this flag the kernel reads no memory.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, CREATE_RULESET_VERSION)
    };
    Ok(Errno::result(abi)? as i32)
}
