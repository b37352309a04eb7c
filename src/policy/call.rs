//! What one call asks for, and all that it may do. The sandbox, `explain` and violation messages read the plan.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::ask::Dir;
use super::features::Features;
use super::network::NetworkPlan;
use super::plan::{Delete, GlobRule, Layer, OnViolation, PathRule, ProfileLists, Quotas};
use super::project::ProjectFiles;
use super::sections::{Lifetime, System};
use crate::wire::{Tool, WorkspaceAccess};

/// Where an administrator installs programs. [`System::Public`] shows it.
pub(crate) const LOCAL_PROGRAMS: &str = "/opt";

/// What one call may do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    /// The profile's name, for the result.
    pub mode: String,
    /// False only in mode `off`.
    pub confined: bool,
    pub files: FilePlan,
    pub network: Arc<NetworkPlan>,
    pub quotas: Quotas,
    /// The tool's whole environment, less `HOME`, `USER` and `TMPDIR` unless something set them.
    pub env: BTreeMap<String, String>,
    pub on_violation: OnViolation,
    pub features: Arc<Features>,
}

impl Plan {
    /// Whether a delete that cannot be undone asks first: a profile allows deletes on the strength of `undo`.
    pub fn confirms_unsaved_deletes(&self) -> bool {
        let FilePlan { delete, delete_layer, .. } = &self.files;
        self.features.undo.value
            && *delete == Delete::Allow
            && matches!(delete_layer, Layer::Profile(_))
    }
}

/// Which files a call may use. Denied beats read-only beats writable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FilePlan {
    /// Paths under `/dev`, or `gpu`.
    pub devices: Vec<String>,
    /// Granted for reading and writing. The workspace is among them only if the profile grants it.
    pub writable: Vec<PathRule>,
    /// Granted for reading, and read-only even within a writable grant.
    pub read_only: Vec<PathRule>,
    /// Read-only where something else grants them. They grant nothing.
    pub narrowed: Vec<PathRule>,
    /// The sandbox has a socket that leads to the host's ssh-agent.
    pub ssh_agent: bool,
    /// The shell that the tool's account names.
    pub login_shell: String,
    pub denied: Vec<PathRule>,
    pub denied_globs: Vec<GlobRule>,
    /// The layer that turned `protectGit` on.
    pub protect_git: Option<Layer>,
    pub project: ProjectFiles,
    pub delete: Delete,
    pub delete_layer: Layer,
    pub lists: Arc<ProfileLists>,
    /// Where the tools of any agent can write. A symlink there is never followed into a grant.
    pub tool_writable: Arc<[PathBuf]>,
    pub system: System,
    pub lifetime: Lifetime,
    /// What `~` stands for.
    pub home: Option<PathBuf>,
}

/// What a call asks for, with its folders opened as [`super::Wanted`] says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask<'a> {
    pub tool: Tool,
    /// The agent's configured workspace, or the session's folder in it.
    pub own: Option<Dir<'a>>,
    pub requested: Option<Dir<'a>>,
    /// The sources of the call's `mounts`.
    pub mounts: &'a [Dir<'a>],
    pub access: Option<WorkspaceAccess>,
    /// The call's `resources`.
    pub resources: Option<&'a Map<String, Value>>,
    /// The `env` argument of `execute_command`.
    pub env: Option<&'a BTreeMap<String, String>>,
}

impl Ask<'_> {
    /// A call of `tool` that has no folders and narrows nothing.
    pub fn new(tool: Tool) -> Self {
        Ask {
            tool,
            own: None,
            requested: None,
            mounts: &[],
            access: None,
            resources: None,
            env: None,
        }
    }
}
