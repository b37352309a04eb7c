//! Whether a view allows an access, and the words for it when it does not.

use std::path::Path;

use nix::errno::Errno;

use super::{Entry, Node, ReadOnly, Role, View};
use crate::policy::plan::Layer;
use crate::protocol::{Rule, Violation};

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Delete,
}

impl Access {
    /// The `operation` of a violation.
    pub fn name(self) -> &'static str {
        match self {
            Access::Read => "read",
            Access::Write => "write",
            Access::Delete => "delete",
        }
    }
}

/// Why an access is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Outside,
    Denied(Layer),
    ReadOnly(ReadOnly),
    /// With the hint.
    Delete(String),
}

impl View {
    /// Judges a resolved path by where it lies. The plan's `delete` setting comes on top, in writable grants.
    pub fn judge(&self, access: Access, path: &Path) -> Option<Refusal> {
        let spot = self.locate(path);
        if spot.is_skeleton() {
            let listed = access == Access::Read && spot.node.is_some_and(|node| node.shown);
            return match spot.denied {
                _ if listed => None,
                Some(layer) if *layer != Layer::BuiltIn => Some(Refusal::Denied(layer.clone())),
                _ => Some(Refusal::Outside),
            };
        }
        if let Some(layer) = spot.denied {
            return Some(Refusal::Denied(layer.clone()));
        }
        let why = match spot.entry()? {
            _ if access == Access::Read => return None,
            Entry::Host(_, Role::Grant { writable, layer, .. }) => spot
                .read_only
                .cloned()
                .or_else(|| (!writable).then(|| ReadOnly::Rule(layer.clone()))),
            Entry::Host(_, Role::Folder { writable: false }) => Some(ReadOnly::Memory),
            Entry::Host(_, Role::Runtime) | Entry::MadeUp { .. } | Entry::Link(_) => {
                Some(ReadOnly::Runtime)
            }
            _ => None,
        };
        match (why, spot.node) {
            (Some(why), _) => Some(Refusal::ReadOnly(why)),
            (None, Some(node)) if access == Access::Delete => self.immovable(node),
            (None, _) => None,
        }
    }

    /// A mount point cannot be removed or renamed, and neither can a folder that leads to a protected path.
    fn immovable(&self, node: &Node) -> Option<Refusal> {
        if node.entry.is_some() {
            return Some(Refusal::Outside);
        }
        node.pinned
            .then(|| self.protection_beneath(node).unwrap_or(Refusal::Denied(Layer::BuiltIn)))
    }

    fn protection_beneath(&self, node: &Node) -> Option<Refusal> {
        let own = node
            .denied
            .clone()
            .map(Refusal::Denied)
            .or_else(|| node.read_only.clone().map(Refusal::ReadOnly));
        own.or_else(|| {
            node.children.values().find_map(|&child| self.protection_beneath(&self[child]))
        })
    }
}

impl Refusal {
    /// What the tool's system call returns.
    pub fn errno(&self) -> Errno {
        if matches!(self, Refusal::ReadOnly(_)) { Errno::EROFS } else { Errno::EACCES }
    }

    /// The report of `operation` on `path`.
    pub fn violation(&self, operation: &str, path: &Path) -> Violation {
        let changes = !matches!(operation, "read" | "execute" | "connect");
        let (rule, reason, hint) = match self {
            Refusal::Outside => {
                let list = if changes { "allowedPaths" } else { "readOnlyPaths" };
                let what = if operation == "delete" { "its folder" } else { "it" };
                (
                    Rule::FilesystemOutside,
                    "is outside the allowed sandbox path",
                    format!("add {what} to filesystem.{list}"),
                )
            }
            Refusal::Denied(Layer::BuiltIn) => (
                Rule::FilesystemDenied,
                "is a denied path",
                "Paddock keeps it from tools, whatever the policy".into(),
            ),
            Refusal::Denied(layer) => (
                Rule::FilesystemDenied,
                "is a denied path",
                format!("filesystem.deniedPaths names it, in {layer}"),
            ),
            Refusal::ReadOnly(why) => (Rule::FilesystemReadOnly, "is read-only", why.hint()),
            Refusal::Delete(hint) => {
                (Rule::FilesystemDelete, "may not be deleted, renamed or replaced", hint.clone())
            }
        };
        let target = path.to_string_lossy();
        Violation::new(rule, operation, &*target, format!("Access denied: {target} {reason}"), hint)
    }

    /// The refusal of a delete under `delete: "deny"`.
    pub fn never_delete() -> Refusal {
        Refusal::Delete("filesystem.delete is \"deny\"; set it to \"confirm\" or \"allow\"".into())
    }
}

impl ReadOnly {
    fn hint(&self) -> String {
        match self {
            ReadOnly::Rule(Layer::Request) => "the request asked for it read-only".into(),
            ReadOnly::Rule(layer) => {
                format!("move it from filesystem.readOnlyPaths, in {layer}, to filesystem.allowedPaths")
            }
            ReadOnly::Git(_) => "filesystem.protectGit keeps a repository's hooks and config read-only; change them \
                                 outside the sandbox, or set it to false"
                .into(),
            ReadOnly::Runtime => "system files are read-only; write in the workspace, the home folder or /tmp".into(),
            ReadOnly::Memory => "add memories with memory_write; only operators write global memory".into(),
        }
    }
}
