//! What the supervisor, the spawner, a sandbox's init and its tool process say to each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, Exit, Owner, Work};
use crate::monitor::Errand;
use crate::view::RawPath;

/// To the spawner. The first descriptor is the channel for whatever follows.
#[derive(Serialize, Deserialize)]
pub(super) enum Spawn {
    /// Then comes the cgroup: its folder for v2, each hierarchy's `tasks` file for v1.
    Sandbox { unified: bool },
    /// A process in a new user namespace, which lives until the channel closes. The answer is its pid, or an errno.
    UserNamespace,
}

/// To init: how to build the sandbox. The descriptors are the tool's channel, the tripwire, the tmpfs, then one for
/// each [`What::Tree`].
#[derive(Serialize, Deserialize)]
pub(super) struct Blueprint {
    /// Parents first.
    pub mounts: Vec<Mounting>,
    /// Bare folders with several mount points, which one listing looks up faster than a request for each.
    pub crowded: Vec<RawPath>,
    pub user: Owner,
    pub file_size: Option<u64>,
    /// The call will be of a built-in tool, not of a command.
    pub builtin: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Mounting {
    pub target: RawPath,
    pub what: What,
    pub rights: Rights,
    pub folder: bool,
    /// The mount point has to be made, in a private folder.
    pub create: bool,
    /// Paths beneath it that must not be renamed, deepest first.
    pub pins: Vec<RawPath>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum What {
    Tree,
    /// What is at the target already, read-only.
    Itself,
    Scratch {
        name: String,
        writable: bool,
    },
    Tripwire(RawPath),
    Proc,
    Link(RawPath),
}

/// What Landlock allows beneath a mount.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Rights {
    Nothing,
    Read,
    /// Reading and writing what exists.
    Device,
    Write,
    WriteAndDelete,
    /// Deleting, and the listing that is allowed everywhere.
    Delete,
}

/// To init, once the sandbox is built.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Signal(i32),
    Errand(Errand),
}

/// From a sandbox.
#[derive(Serialize, Deserialize)]
pub(super) enum News {
    /// With init's pidfd and the seccomp listener.
    Ready,
    Failed(Error),
    /// An errand's errno, or 0.
    ErrandDone(i32),
    /// Nothing but init is alive.
    Exited(Exit),
}

/// To the waiting tool process, with its stdin, stdout and stderr.
#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    pub work: Work,
    pub env: BTreeMap<String, String>,
    pub cwd: RawPath,
    pub terminal: bool,
}
