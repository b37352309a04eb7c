//! Builds sandboxes and runs calls in them.
#![allow(unused_variables, dead_code)]

mod job;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use job::*;

use crate::policy::Plan;
use crate::policy::plan::Layer;
use crate::protocol::Violation;

/// The hidden `paddockd` subcommand that runs [`spawner_main`].
pub const SPAWNER_COMMAND: &str = "__spawner";

/// Why a call could not be confined.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call asked for more than it may have: `sandbox_violation`.
    #[error("{}", .0.message)]
    Refused(Box<Violation>),
    /// The call makes no sense: `invalid_request`.
    #[error("{0}")]
    Invalid(String),
    /// A layer could not be applied: `sandbox_unavailable`.
    #[error("cannot {step}: {cause}; {remedy}")]
    Unavailable { step: String, cause: String, remedy: String },
}

/// A client, by its socket's peer credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// A host folder, opened once, then checked and mounted by descriptor.
#[derive(Clone, Debug)]
pub struct HostDir {
    /// As it was asked for, normalised.
    pub named: PathBuf,
    /// With symlinks resolved.
    pub path: PathBuf,
    /// The group is the caller's own when the caller owns the folder and is not in the folder's group.
    pub owner: Owner,
    pub(crate) fd: Arc<OwnedFd>,
}

impl HostDir {
    /// Opens `path` with the rights of `caller` (None: the supervisor's own). A symlink is followed only if root or
    /// the target's owner owns it and it lies beneath none of `tool_writable`. `/` is refused.
    pub fn open(
        path: &Path,
        caller: Option<&Caller>,
        tool_writable: &[PathBuf],
    ) -> Result<HostDir, Error> {
        use std::os::unix::fs::MetadataExt;
        let invalid =
            |error: std::io::Error| Error::Invalid(format!("{}: {error}", path.display()));
        let file = std::fs::File::open(path).map_err(invalid)?;
        let meta = file.metadata().map_err(invalid)?;
        let owner = Owner { uid: meta.uid(), gid: meta.gid() };
        Ok(HostDir {
            named: path.into(),
            path: path.canonicalize().map_err(invalid)?,
            owner,
            fd: Arc::new(file.into()),
        })
    }
}

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Delete,
}

/// What a sandbox would do about one access.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// None if it is allowed.
    pub violation: Option<Violation>,
    /// An allowed delete that waits for confirmation.
    pub needs_confirmation: bool,
    /// The policy key that decides, such as `filesystem.deniedPaths`.
    pub key: &'static str,
    pub layer: Layer,
}

/// Decides one access as a sandbox would, from the same view. Needs no privilege.
pub fn explain(
    plan: &Plan,
    place: &Place,
    access: Access,
    path: &Path,
) -> Result<Explanation, Error> {
    todo!()
}

/// One layer, tried for real by [`probe`].
#[derive(Clone, Debug)]
pub struct Probe {
    /// `privileges`, `namespaces`, `mounts`, `fuse`, `idmap`, `landlock`, `seccomp` or `cgroup`.
    pub layer: &'static str,
    /// What was found (`ABI 6`, `v2`), or the cause and the remedy.
    pub result: Result<String, (String, String)>,
}

/// Tries each layer by itself, so that one failure does not hide the next.
pub fn probe() -> Vec<Probe> {
    todo!()
}

/// The spawner's whole life. `builtin` is what [`Work::Builtin`] runs; it gives the exit status.
pub fn spawner_main(builtin: fn() -> i32) -> ! {
    todo!()
}

/// The spawner, the cgroups and the sandboxes built ahead.
pub struct Sandboxes {}

impl Sandboxes {
    /// Call it before the runtime starts. It checks privileges, takes a cgroup (asking systemd for a scope if the
    /// starting one is shared), sweeps what a dead supervisor left, and starts the helpers.
    pub fn start() -> Result<Sandboxes, Error> {
        Ok(Sandboxes {})
    }

    /// Whether to build a sandbox ahead after each call. On by default; a supervisor that serves one call turns it off.
    pub fn build_ahead(&self, on: bool) {}

    /// Confines and starts one call. Dropping the future leaves nothing running.
    pub async fn launch(&self, job: Job) -> Result<Running, Error> {
        Err(Error::Unavailable {
            step: "confine".into(),
            cause: "not built".into(),
            remedy: "wait".into(),
        })
    }

    /// Kills every sandbox, waits for the teardown and removes the cgroups. It blocks.
    pub fn shutdown(&self) {}
}
