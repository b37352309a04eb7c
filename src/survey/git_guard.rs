//! `protectGit`: making a repository's files read-only, within the work that one call may take.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::host::Trace;
use super::surveyor::{Surveyor, descriptor_limit};
use crate::policy::plan::Layer;
use crate::setup_error::Error;
use crate::view::{Entry, ReadOnly};

/// One call's work. A look is one step, and a guarded path is one for each name below its grant, since each is pinned.
const MAX_STEPS: usize = 8_192;
pub(super) const REMEDY: &str = "let root read it, or set filesystem.protectGit to false";

/// One call's search for repositories.
pub(super) struct Repositories<'s, 'a> {
    pub surveyor: &'s mut Surveyor<'a>,
    layer: Layer,
    /// The git folders that have been dealt with.
    pub visited: HashSet<PathBuf>,
    /// The paths that have been guarded. A tool's config can name any.
    guarded: HashSet<PathBuf>,
    /// None once a limit was passed.
    steps_left: Option<usize>,
    /// A sandbox's init holds a descriptor for each.
    mounts_left: usize,
}

impl<'s, 'a> Repositories<'s, 'a> {
    pub fn new(surveyor: &'s mut Surveyor<'a>, layer: Layer) -> Self {
        Repositories {
            surveyor,
            layer,
            visited: HashSet::new(),
            guarded: HashSet::new(),
            steps_left: Some(MAX_STEPS),
            mounts_left: descriptor_limit() / 8 * 5,
        }
    }

    pub fn guard_found(&mut self, path: &Path) -> Result<(), Error> {
        let trace = self.surveyor.trace_found(path)?;
        self.guard(trace);
        Ok(())
    }

    pub fn guard(&mut self, mut trace: Trace) {
        let grant = self.surveyor.view.locate(&trace.path).mount;
        let mut steps = 1;
        if let Some(grant) = grant.filter(|it| it.is_writable_grant() && it.path != trace.path)
            && let Some(Entry::Host(top, _)) = &grant.entry
        {
            let ways = trace.links.iter().map(|link| &link.path).chain([&trace.path]);
            let ways = ways.filter_map(|way| way.strip_prefix(&grant.path).ok());
            steps = ways.map(|way| way.iter().count()).sum();
            trace.source = trace.source.map(|source| source.reached_through(top));
        }
        let is_new = self.guarded.insert(trace.path.clone());
        if is_new && trace.source.is_some() {
            match self.mounts_left.checked_sub(1) {
                Some(left) => self.mounts_left = left,
                None => steps = usize::MAX,
            }
        }
        if (is_new || !trace.links.is_empty()) && self.spend(steps, &trace.path) {
            self.surveyor.make_read_only(trace, ReadOnly::Git(self.layer.clone()));
        }
    }

    /// Whether the call may take `steps` more. The first no is a warning.
    pub fn spend(&mut self, steps: usize, at: &Path) -> bool {
        let Some(left) = self.steps_left else { return false };
        self.steps_left = left.checked_sub(steps);
        if self.steps_left.is_none() {
            self.surveyor.warn(format!(
                "the grants hold more repositories' files than filesystem.protectGit can keep read-only, so \
                 from {} on it only guards against accidents; grant fewer repositories",
                at.display()
            ));
        }
        self.steps_left.is_some()
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.surveyor.view.locate(path).is_writable_grant()
    }
}
