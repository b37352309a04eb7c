//! Warnings about one agent's file rules.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::{Review, agent_key, rank};
use crate::policy::clients::links_are_roots;
use crate::policy::effective::Effective;
use crate::policy::effective::Paths;
use crate::policy::homes::home_of_owner;
use crate::policy::own_places::{Own, own_place};
use crate::policy::paths::{Anchors, PathSpec, beneath, overlap, spellings};
use crate::policy::plan::Layer;
use crate::policy::{Agent, Key, WorkspaceScope};

/// Folders whose files the host runs or trusts.
const SYSTEM: [&str; 7] = ["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot", "/root"];
/// The folders at the top in which a tool sees files without a grant.
const RUNTIME: [&str; 4] = ["etc", "usr", "var", "opt"];

/// An agent's restrictions, by path.
struct Limits<'a> {
    anchors: Anchors<'a>,
    denied: HashMap<PathBuf, Layer>,
    read_only: HashMap<PathBuf, Layer>,
    /// Other agents' workspaces.
    others: Vec<&'a Path>,
}

impl Review<'_> {
    pub(super) fn files(&mut self, index: usize, agent: &Agent, sum: &Effective) {
        let home = agent.workspace.as_deref().and_then(home_of_owner);
        // Unknown anchors stay as they are spelled, so that rules can still be compared.
        let anchors = Anchors {
            workspace: agent.workspace.as_deref().or(Some(Path::new("${workspace}"))),
            home: home.as_deref().or(Some(Path::new("~"))),
        };
        let limits = Limits {
            denied: by_path([&sum.denied], &anchors),
            read_only: by_path(sum.grants.read_only.iter().chain([&sum.narrowed]), &anchors),
            others: self.policy.others_workspaces(agent).collect(),
            anchors,
        };
        for (list, grants) in
            [("allowedPaths", &sum.grants.allowed), ("readOnlyPaths", &sum.grants.read_only)]
        {
            for (position, (spec, layer)) in grants.iter().flatten().enumerate() {
                let key = self.key(layer).then("filesystem").then(list).index(position);
                let writes = list == "allowedPaths";
                match spec.path(&limits.anchors).and_then(|path| self.own_place(&path, writes)) {
                    Some(Own::Impossible) => self.impossible(key, spec),
                    Some(Own::Private) => {
                        let cause =
                            format!("{spec} is the sandbox's own, so tools do not see the host's");
                        self.warn(key, cause, "remove the rule");
                    }
                    Some(Own::Same) => {}
                    None if self.misspelt.contains(&key.to_string()) => {}
                    None => {
                        if let Some((cause, remedy)) = limits.judge(spec, layer, writes) {
                            self.warn(key, format!("{spec} {cause}"), remedy);
                        }
                    }
                }
            }
        }
        self.globs_that_miss_the_runtime(sum);
        let Some(workspace) = &agent.workspace else { return };
        if agent.workspace_scope == WorkspaceScope::Agent {
            let is_granted = sum.grants.workspace.is_some()
                || sum
                    .grants
                    .all()
                    .any(|spec| spec.path(&limits.anchors).as_ref() == Some(workspace));
            if is_granted && self.own_place(workspace, true).is_some() {
                self.impossible(agent_key(index).then("workspace"), workspace.display());
            }
            let mut writable = sum.grants.writable(&anchors).into_iter().map(|rule| rule.path);
            if limits.leave_open(workspace)
                && writable.any(|path| overlap(&path, workspace) && limits.leave_open(&path))
            {
                self.wildcards(agent);
            }
            return;
        }
        let mut grants = sum.grants.all().filter_map(|spec| spec.path(&anchors));
        if grants.any(|path| path != *workspace && beneath(workspace, &path)) {
            let cause = "a grant holds the workspace, so a call sees the folder of a session that begins while it runs";
            self.warn(
                agent_key(index).then("workspaceScope"),
                cause,
                "keep the workspace outside every grant",
            );
        }
    }

    fn globs_that_miss_the_runtime(&mut self, sum: &Effective) {
        for (spec, layer) in &sum.denied {
            if let Some(top) = RUNTIME.iter().find(|top| spec.begins_with_wildcard_for(top)) {
                self.warn(
                    self.key(layer).then("filesystem").then("deniedPaths"),
                    format!("{spec} holds in the grants, and not in the system's /{top}"),
                    "spell out its first folder, in one rule for each",
                );
            }
        }
    }

    /// The planner knows a place only by its own name, so a symlink to one cannot be granted. A tool's is not followed.
    fn own_place(&self, path: &Path, writes: bool) -> Option<Own> {
        let leads_there = || {
            path.is_absolute()
                && spellings(path).iter().any(|real| own_place(real, writes).is_some())
                && links_are_roots(path, &self.policy.tool_writable)
        };
        own_place(path, writes).or_else(|| leads_there().then_some(Own::Impossible))
    }

    fn impossible(&mut self, key: Key, grant: impl Display) {
        let cause = format!(
            "{grant} cannot be granted, as a sandbox has its own /proc, /dev and /run/paddock: calls will be refused"
        );
        self.fault(key, cause, "name the folders that tools need, such as /opt or /etc");
    }

    /// For an agent whose sessions share a writable workspace.
    fn wildcards(&mut self, agent: &Agent) {
        for (index, binding) in self.policy.file.bindings.iter().enumerate() {
            let wildcard = binding.matches.peer.id.as_deref().is_none_or(|id| id.trim() == "*");
            if wildcard && binding.agent_id == agent.id {
                let cause = format!(
                    "every conversation that this wildcard matches shares the writable workspace of agent {}",
                    agent.id
                );
                let remedy = "set workspaceScope: \"session\", or make the workspace read-only";
                self.warn(Key::of("bindings").index(index), cause, remedy);
            }
        }
    }
}

impl Limits<'_> {
    fn leave_open(&self, path: &Path) -> bool {
        !path
            .ancestors()
            .any(|above| self.read_only.contains_key(above) || self.denied.contains_key(above))
    }

    /// What is wrong with one grant, and the remedy.
    fn judge(
        &self,
        spec: &PathSpec,
        layer: &Layer,
        writes: bool,
    ) -> Option<(String, &'static str)> {
        let path = spec.path(&self.anchors)?;
        let beaten = |by: &HashMap<PathBuf, Layer>| {
            path.ancestors()
                .filter_map(|above| by.get(above))
                .find(|by| rank(by) <= rank(layer))
                .cloned()
        };
        // A missing workspace has a warning of its own.
        let checkable =
            path.is_absolute() && (!spec.in_workspace() || self.anchors.workspace?.exists());
        Some(if let Some(by) = beaten(&self.denied) {
            (format!("does nothing: deniedPaths, set by {by}, beats it"), "remove one of them")
        } else if let Some(by) = beaten(&self.read_only).filter(|_| writes) {
            (format!("is not writable: readOnlyPaths, set by {by}, beats it"), "remove one of them")
        } else if self.others.iter().any(|other| beneath(&path, other)) {
            (
                "lies in one agent's workspace, and is denied to the others".into(),
                "share a folder outside it",
            )
        } else if writes && SYSTEM.iter().any(|system| path == Path::new(system)) {
            ("lets tools change the host's own files".into(), "grant less, or use readOnlyPaths")
        } else if checkable && !path.try_exists().ok()? {
            ("does not exist, and is never created".into(), "make it, or remove the rule")
        } else {
            return None;
        })
    }
}

fn by_path<'a>(
    lists: impl IntoIterator<Item = &'a Paths>,
    anchors: &Anchors,
) -> HashMap<PathBuf, Layer> {
    let entry = |(spec, layer): &(PathSpec, Layer)| Some((spec.path(anchors)?, layer.clone()));
    lists.into_iter().flatten().filter_map(entry).collect()
}
