//! Disk space that is allocated ahead of the log's end, so that a full disk does not refuse the call that would free it.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

/// About ten thousand calls' records.
const MOST: u64 = 16 << 20;
/// Of a small disk, the room takes no more than one part in this many.
const SHARE: u64 = 16;
/// A longer record has to find space of its own.
const ORDINARY_RECORD: u64 = 64 << 10;

/// How much to keep. The default keeps none.
#[derive(Default)]
pub(super) struct Room {
    size: u64,
    running_out: bool,
}

impl Room {
    pub fn on_disk_of(folder: &Path) -> Room {
        let disk =
            statvfs(folder).map_or(u64::MAX, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
        Room { size: MOST.min(disk / SHARE), running_out: false }
    }

    pub fn is_kept(&self) -> bool {
        self.size > 0
    }

    /// Prepares `file`, which has `length` bytes, for a record of `more`.
    pub fn make(
        &mut self,
        file: &File,
        length: u64,
        more: u64,
        allocated: &mut u64,
    ) -> io::Result<()> {
        if !self.is_kept() || length + more + self.size / 2 <= *allocated {
            return Ok(());
        }
        // ext4 keeps what a failed call did allocate, so a long record can at worst add to the room.
        match fallocate(file, FallocateFlags::KEEP_SIZE, length, more + self.size) {
            Ok(()) => (*allocated, self.running_out) = (length + more + self.size, false),
            Err(Errno::OPNOTSUPP) => {
                tracing::warn!(
                    "the audit log's file system cannot set space aside, so a full disk refuses every call"
                );
                self.size = 0;
            }
            Err(errno) if more > ORDINARY_RECORD => return Err(errno.into()),
            Err(errno) => {
                if !std::mem::replace(&mut self.running_out, true) {
                    tracing::warn!(
                        "the audit log is using up its reserve: {errno}; free space on its disk"
                    );
                }
            }
        }
        Ok(())
    }
}
