//! Files that only hold space, and are given up so that a new session can start on a disk that another has filled.

use std::fs::File;
use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

use super::directory::make_folder;
use super::{Error, State, names};

/// Each gives back an inode and room for a folder. A new session takes up to eight.
const FILES: u64 = 256;
const FILE_SIZE: u64 = 16 << 10;
/// Of a small disk, the reserve takes no more than one part in this many.
const SHARE: u64 = 16;

impl State {
    /// Makes the reserve, and has each later sweep make up what was used.
    pub(crate) fn keep_reserve(&self) {
        self.0.keeps_reserve.store(true, Relaxed);
        self.fill_reserve();
    }

    /// It stops at the first failure, as on a full disk.
    pub(super) fn fill_reserve(&self) {
        let folder = self.path().join(names::RESERVE);
        let fill = || {
            let disk = fstatvfs(&self.0.dir)?;
            let files = FILES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / SHARE / FILE_SIZE);
            make_folder(&folder, 0o700, None)?;
            for path in (0..files).map(|number| folder.join(number.to_string())) {
                if !path.metadata().is_ok_and(|found| found.len() == FILE_SIZE) {
                    fallocate(File::create(path)?, FallocateFlags::empty(), 0, FILE_SIZE)?;
                }
            }
            std::io::Result::Ok(())
        };
        if self.0.keeps_reserve.load(Relaxed)
            && let Err(error) = fill()
        {
            tracing::debug!("cannot fill {}: {error}", folder.display());
        }
    }

    /// Tries `make` again for as long as the disk is full and the reserve can give something up.
    pub(super) fn with_reserve<T>(&self, make: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        loop {
            match make() {
                Err(Error::Io { cause, .. })
                    if cause.kind() == ErrorKind::StorageFull && self.release_reserve() => {}
                made => return made,
            }
        }
    }

    fn release_reserve(&self) -> bool {
        let files = std::fs::read_dir(self.path().join(names::RESERVE)).into_iter().flatten();
        files.flatten().any(|file| std::fs::remove_file(file.path()).is_ok())
    }
}
