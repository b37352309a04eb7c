//! What is worked out once for each agent and mode, and shared by their calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use globset::GlobMatcher;

use super::effective::{Effective, Grants, Masking, Paths};
use super::error::Refusal;
use super::homes::home_of_owner;
use super::network::{NetworkPlan, NetworkRules};
use super::own_places::is_provided;
use super::paths::{Anchors, PathSpec, beneath, glob, intersect, overlap, spellings};
use super::plan::{FilePlan, Layer, PathRule};
use super::profiles::STANDARD;
use super::{Agent, Policy, WorkspaceScope};
use crate::protocol::Rule;
use crate::sync::lock;

const DEFAULT_ENV: [(&str, &str); 3] = [
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("LANG", "C.UTF-8"),
    ("TERM", "xterm"),
];

/// One agent's rules under one requested mode.
pub struct Rules {
    pub effective: Effective,
    pub network: Arc<NetworkPlan>,
    pub masking: Masking,
    /// The defaults, and the policy's over them.
    pub(super) env: BTreeMap<String, String>,
    /// Paddock's own files, and the other agents' workspaces that a fixed grant meets.
    hidden: Vec<PathRule>,
    /// A fixed grant lies above the agent's workspace.
    pub(super) holds_workspace: bool,
}

/// Rules are made at an agent's first call. Agents with the same network rules share one plan.
#[derive(Default)]
pub(super) struct Cache {
    rules: Mutex<HashMap<RulesKey, Arc<Rules>>>,
    networks: Mutex<Vec<(Arc<NetworkRules>, Arc<NetworkPlan>)>>,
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

impl Policy {
    /// The places that some agent's tools can write, as far as the file alone says, sorted by their bytes.
    pub(super) fn find_tool_writable(&self) -> Arc<[PathBuf]> {
        let mut places = BTreeSet::new();
        for (index, agent) in self.agents.iter().enumerate() {
            let effective = self.add_up(Some(index), self.mode_of(Some(index)));
            let home = agent.workspace.as_deref().and_then(home_of_owner);
            let anchors = Anchors { workspace: agent.workspace.as_deref(), home: home.as_deref() };
            places.extend(effective.grants.writable(&anchors).into_iter().map(|rule| rule.path));
        }
        places.extend(self.clients.values().flat_map(|client| client.workspace_roots.clone()));
        let places: BTreeSet<_> =
            places.iter().flat_map(|path| spellings(path)).map(PathBuf::into_os_string).collect();
        places.into_iter().map(PathBuf::from).collect()
    }

    pub(super) fn rules_for(
        &self,
        agent: usize,
        mode: Option<&str>,
    ) -> Result<Arc<Rules>, Refusal> {
        let mode = mode.map(|name| match self.profiles.get(name) {
            Some(profile) => Ok(profile.name.clone()),
            None => Err(Refusal::Invalid(format!(
                "there is no mode \"{name}\"; {}",
                self.profiles.suggest(name)
            ))),
        });
        let key = (agent, mode.transpose()?);
        if let Some(rules) = lock(&self.rules.rules).get(&key) {
            return Ok(rules.clone());
        }
        let rules = Arc::new(self.make_rules(agent, key.1.as_deref())?);
        Ok(lock(&self.rules.rules).entry(key).or_insert(rules).clone())
    }

    fn make_rules(&self, agent: usize, mode: Option<&str>) -> Result<Rules, Refusal> {
        let own_mode = self.mode_of(Some(agent));
        let mut effective = self.add_up(Some(agent), own_mode);
        let asked = mode.map(|mode| Effective::of_profile(&self.profiles.chain(mode)));
        match &asked {
            Some(asked) if effective.confined && !asked.confined => {
                let message =
                    format!("Request refused: only the policy file can choose mode {}", asked.mode);
                return Err(Refusal::new(
                    Rule::Request,
                    "mode",
                    &asked.mode,
                    message,
                    "leave mode out",
                ));
            }
            Some(asked) if !effective.confined && asked.confined => {
                // The same layers on a profile that confines, with what the unconfined one restricts.
                let unconfined =
                    std::mem::replace(&mut effective, self.add_up(Some(agent), &asked.mode));
                effective.narrow(unconfined);
            }
            _ => {}
        }
        let mut network = self.shared_network(&mut effective.network);
        if let Some(asked) = asked {
            network = Arc::new(network.intersect(&asked.network.plan()));
            let extended =
                self.profiles.chain(own_mode).iter().any(|profile| profile.name == asked.mode);
            if !extended && &*asked.mode != STANDARD {
                effective.mode = asked.mode.clone();
            }
            effective.narrow(asked);
        }
        effective.restrict_other_forms();
        let mut env: BTreeMap<_, _> =
            DEFAULT_ENV.map(|(name, value)| (name.into(), value.into())).into();
        env.extend(effective.env.clone());
        let agent = &self.agents[agent];
        let has_neighbours =
            self.agents.len() > 1 || agent.workspace_scope == WorkspaceScope::Session;
        let shown = if has_neighbours { effective.fixed_grants() } else { Vec::new() };
        Ok(Rules {
            hidden: self.hidden_from(agent, &shown),
            holds_workspace: agent
                .spellings
                .iter()
                .any(|own| shown.iter().any(|path| path != own && beneath(own, path))),
            masking: effective.masking.clone(),
            effective,
            network,
            env,
        })
    }

    fn shared_network(&self, rules: &mut Arc<NetworkRules>) -> Arc<NetworkPlan> {
        let mut known = lock(&self.rules.networks);
        let index = known.iter().position(|(other, _)| other == rules).unwrap_or_else(|| {
            known.push((rules.clone(), Arc::new(rules.plan())));
            known.len() - 1
        });
        *rules = known[index].0.clone();
        known[index].1.clone()
    }

    fn hidden_from(&self, agent: &Agent, shown: &[PathBuf]) -> Vec<PathRule> {
        let met = self
            .others_workspaces(agent)
            .filter(|other| shown.iter().any(|path| overlap(path, other)));
        let hidden = self.setup.own_files.iter().cloned().chain(met.map(PathBuf::from));
        hidden.map(|path| PathRule { path, layer: Layer::BuiltIn }).collect()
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
    fn restrict_other_forms(&mut self) {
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
    fn fixed_grants(&self) -> Vec<PathBuf> {
        let fixed = self.grants.all().filter_map(|spec| spec.path(&Anchors::default()));
        fixed
            .chain(self.lists.runtime.iter().map(PathBuf::from))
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
    pub(super) fn files(&self, anchors: &Anchors, policy: &Policy) -> FilePlan {
        let effective = &self.effective;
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
        FilePlan {
            writable,
            read_only,
            narrowed,
            denied,
            denied_globs,
            protect_git: effective.protect_git.clone(),
            delete: effective.delete.0,
            delete_layer: effective.delete.1.clone(),
            lists: effective.lists.clone(),
            tool_writable: policy.tool_writable.clone(),
        }
    }
}
