//! Checking a write against the quotas before it starts.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, StatxFlags};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::locate::Spot;
use crate::denial::QuotaDenial;

/// What is left of a session's disk quota.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Room {
    pub limit: u64,
    pub left: u64,
    /// The mounts that count, as the tool sees them.
    pub folders: Vec<PathBuf>,
}

/// Refuses a file of `size` bytes before anything is written, so no quota can stop it halfway.
pub(super) fn check_quotas(
    spot: &Spot,
    size: u64,
    old_size: u64,
    room: Option<&Room>,
) -> Result<(), Error> {
    let path = || spot.path().unwrap_or_else(|_| (&spot.name).into());
    if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|limit| size > *limit) {
        return Err(Error::Refused(QuotaDenial::FileTooLarge { path: path(), size, limit }));
    }
    if let Some(room) = room.filter(|room| size.saturating_sub(old_size) > room.left) {
        let mount = mount_id(&spot.dir, Path::new(""));
        if mount.is_some() && room.folders.iter().any(|folder| mount_id(fs::CWD, folder) == mount) {
            return Err(Error::Refused(QuotaDenial::SessionDisk {
                path: path(),
                limit: room.limit,
            }));
        }
    }
    Ok(())
}

pub(super) fn mount_id(dir: impl AsFd, path: &Path) -> Option<u64> {
    fs::statx(dir, path, AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).ok().map(|stat| stat.stx_mnt_id)
}
