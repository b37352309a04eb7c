//! What is worked out once for each agent and mode, and shared by their calls.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use globset::GlobMatcher;

use super::call::{FilePlan, LOCAL_PROGRAMS};
use super::effective::{Effective, Grants, Masking, Paths};
use super::network::{NetworkPlan, NetworkRules};
use super::own_places::is_provided;
use super::paths::{Anchors, PathSpec, glob, intersect, spellings};
use super::plan::{Layer, PathRule};
use super::project::ProjectFiles;
use super::sections::System;
use crate::sync::lock;

/// One agent's rules under one requested mode.
pub struct Rules {
    pub effective: super::summary::Effective,
    pub(crate) sum: Effective,
    pub network: Arc<NetworkPlan>,
    pub masking: Masking,
    /// The defaults, and the policy's over them.
    pub(super) env: BTreeMap<String, String>,
    /// Paddock's own files, and the other agents' workspaces that a fixed grant meets.
    pub(super) hidden: Vec<PathRule>,
    /// A fixed grant lies above the agent's workspace.
    pub(super) holds_workspace: bool,
}

/// Rules are made at an agent's first call. Agents with the same network rules share one plan.
#[derive(Default)]
pub(super) struct Cache {
    pub(super) rules: Mutex<HashMap<RulesKey, Arc<Rules>>>,
    pub(super) networks: Mutex<Vec<(Arc<NetworkRules>, Arc<NetworkPlan>)>>,
    pub globs: Globs,
}

/// An agent's index, and the mode that the request names.
type RulesKey = (usize, Option<Arc<str>>);

/// The policy's denied globs, each compiled at its first use.
#[derive(Default)]
pub(super) struct Globs(Mutex<HashMap<String, Option<GlobMatcher>>>);

impl Globs {
    /// A glob that does not compile matches everything.
    pub fn is_match(&self, pattern: &str, path: &Path) -> bool {
        let mut compiled = lock(&self.0);
        if !compiled.contains_key(pattern) {
            compiled.insert(pattern.into(), glob(pattern).ok().map(|glob| glob.compile_matcher()));
        }
        compiled[pattern].as_ref().is_none_or(|matcher| matcher.is_match(path))
    }
}

fn expand<'a>(paths: impl IntoIterator<Item = &'a Paths>, anchors: &Anchors) -> Vec<PathRule> {
    let rule = |(spec, layer): &(PathSpec, Layer)| {
        Some(PathRule { path: spec.path(anchors)?, layer: layer.clone() })
    };
    paths.into_iter().flatten().filter_map(rule).collect()
}

fn paths_of(rules: &[PathRule]) -> Vec<&Path> {
    rules.iter().map(|rule| rule.path.as_path()).collect()
}

impl Effective {
    /// Lets each denied and read-only path hold in every Unicode normal form. That grants nothing.
    pub(super) fn restrict_other_forms(&mut self) {
        let forms = |(spec, layer): &(PathSpec, Layer)| -> Paths {
            spec.other_forms().into_iter().map(|form| (form, layer.clone())).collect()
        };
        let denied: Paths = self.denied.iter().flat_map(forms).collect();
        let read_only = self.grants.read_only.iter().flatten().chain(&self.narrowed);
        let read_only: Paths = read_only.flat_map(forms).collect();
        self.denied.extend(denied);
        self.narrowed.extend(read_only);
    }

    /// The grants that are the same in every call, as written and with symlinks resolved.
    pub(super) fn fixed_grants(&self) -> Vec<PathBuf> {
        let fixed = self.grants.all().filter_map(|spec| spec.path(&Anchors::default()));
        let is_public = self.features.system.value == System::Public;
        fixed
            .chain(self.lists.runtime.iter().map(PathBuf::from))
            .chain([LOCAL_PROGRAMS, "/etc"].into_iter().filter(|_| is_public).map(PathBuf::from))
            .flat_map(|path| spellings(&path))
            .collect()
    }
}

impl Grants {
    /// Every listed grant, writable or not.
    pub(super) fn all(&self) -> impl Iterator<Item = &PathSpec> {
        self.allowed.iter().chain(&self.read_only).flatten().map(|(spec, _)| spec)
    }

    /// What is granted for writing in one call.
    pub fn writable(&self, anchors: &Anchors) -> Vec<PathRule> {
        let mut rules = expand(&self.allowed, anchors);
        if let (Some(layer), Some(path)) = (&self.workspace, anchors.workspace) {
            rules.insert(0, PathRule { path: path.into(), layer: layer.clone() });
        }
        rules
    }

    /// The writable and the read-only grants within `bounds`. A list that `bounds` does not set bounds nothing.
    fn within(&self, bounds: Option<&Grants>, anchors: &Anchors) -> (Vec<PathRule>, Vec<PathRule>) {
        let (writable, read_only) = (self.writable(anchors), expand(&self.read_only, anchors));
        let Some(bounds) = bounds else { return (writable, read_only) };
        let bounded = match (&bounds.allowed, &bounds.workspace) {
            (Some(_), _) => intersect(&writable, &paths_of(&bounds.writable(anchors))),
            (None, Some(_)) => writable.clone(),
            (None, None) => expand(&self.allowed, anchors),
        };
        if bounds.read_only.is_none() {
            return (bounded, read_only);
        }
        let readable = expand(&bounds.read_only, anchors);
        let mut kept = intersect(&read_only, &paths_of(&bounded));
        kept.extend(intersect(&read_only, &paths_of(&bounds.writable(anchors))));
        kept.extend(intersect(&[writable, read_only].concat(), &paths_of(&readable)));
        (bounded, kept)
    }
}

impl Rules {
    /// The file rules, with `~` and `${workspace}` filled in.
    pub(super) fn files(&self, anchors: &Anchors, tool_writable: &Arc<[PathBuf]>) -> FilePlan {
        let effective = &self.sum;
        let (mut writable, mut read_only) =
            effective.grants.within(effective.bounds.as_ref(), anchors);
        let mut narrowed = expand([&effective.narrowed], anchors);
        for (rules, writes) in
            [(&mut writable, true), (&mut read_only, false), (&mut narrowed, false)]
        {
            // A workspace is always the host's folder: work left in a private one would be lost.
            rules.retain(|rule| {
                anchors.workspace == Some(&rule.path) || !is_provided(&rule.path, writes)
            });
        }
        let (mut denied, mut denied_globs) = (self.hidden.clone(), Vec::new());
        for (spec, layer) in &effective.denied {
            spec.deny(anchors, layer, &mut denied, &mut denied_globs);
        }
        let mut exceptions = expand([&effective.project.exceptions], anchors);
        if let Some(bounds) = effective.bounds.as_ref().filter(|bounds| bounds.allowed.is_some()) {
            exceptions = intersect(&exceptions, &paths_of(&bounds.writable(anchors)));
        }
        let project = ProjectFiles {
            exceptions,
            autorun: effective.project.autorun.clone(),
            git_keys: effective.protect_git.as_ref().and(effective.project.git_keys.clone()),
            ..ProjectFiles::default()
        };
        FilePlan {
            devices: effective.features.devices.value.clone(),
            project,
            writable,
            read_only,
            narrowed,
            ssh_agent: self.network.brokered.ssh_agent.is_some(),
            login_shell: effective.features.shell.value.clone(),
            denied,
            denied_globs,
            protect_git: effective.protect_git.clone(),
            delete: effective.delete.0,
            delete_layer: effective.delete.1.clone(),
            lists: effective.lists.clone(),
            tool_writable: tool_writable.clone(),
            system: effective.features.system.value,
            lifetime: effective.features.lifetime.value,
            home: anchors.home.map(Into::into),
        }
    }
}
