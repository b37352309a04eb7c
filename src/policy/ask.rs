//! What a call asks the planner for.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};

use crate::protocol::{Tool, WorkspaceAccess};

/// A folder that the supervisor has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dir<'a> {
    /// With symlinks resolved.
    pub path: &'a Path,
    /// The uid of its owner.
    pub owner: u32,
}

/// What a call asks for, with its folders opened as [`super::Wanted`] says.
#[derive(Clone, Copy, Debug)]
pub struct Ask<'a> {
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
