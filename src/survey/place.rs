//! The host's folders and ids that a call uses.

use std::path::PathBuf;

use super::host::{HostDir, Owner};

/// The host's folders and ids that a call uses.
#[derive(Clone)]
pub struct Place {
    /// The agent's own host uid, and gid.
    pub uid: u32,
    /// Whom the tool stands for inside its grants: the workspace's owner, else the caller.
    pub owner: Owner,
    pub workspace: Option<HostDir>,
    /// The request's read-only mounts, each with its target.
    pub mounts: Vec<(HostDir, PathBuf)>,
    pub folders: Vec<Folder>,
}

/// A folder of Paddock's own state, shown to a call: a session's home or `/tmp`, or memory.
///
/// No tool may be able to replace `source` or a parent of it. The home folder and `/tmp` are throwaway unless one of
/// these takes their place. One may lie beneath another, whose `source` must then hold the mount point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub source: PathBuf,
    pub target: PathBuf,
    /// A writable folder belongs to the agent's uid, or is root's and writable by all. Delete rules do not apply in it.
    pub writable: bool,
}
