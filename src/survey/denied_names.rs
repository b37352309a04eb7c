//! The globs of `deniedPaths`, for a sandbox that outlives its survey.

use std::path::Path;

use super::host::trace;
use super::pattern::{Pattern, holds_in_runtime};
use crate::policy::plan::{GlobRule, Layer};

/// A match that the host makes is covered a moment later. Until then, only its name tells.
pub(crate) struct DeniedNames(Vec<Pattern>);

impl DeniedNames {
    /// It blocks. A survey has refused any glob that does not compile.
    pub fn of(rules: &[GlobRule]) -> DeniedNames {
        let compile = |rule: &GlobRule| {
            let base = rule.base.clone().unwrap_or_else(|| "/".into());
            Pattern::new(rule, trace(&base).map_or(base, |found| found.path)).ok()
        };
        DeniedNames(rules.iter().filter_map(compile).collect())
    }

    /// The layer of a glob that matches `path`, or a folder that it lies in.
    pub fn layer(&self, path: &Path) -> Option<&Layer> {
        self.0.iter().find(|it| denies(it, path)).map(|pattern| &pattern.rule.layer)
    }

    /// Whether a glob denies `path`, which is one of the system's files.
    pub fn denies_in_runtime(&self, path: &Path) -> bool {
        self.0.iter().any(|it| holds_in_runtime(&it.base) && denies(it, path))
    }
}

fn denies(pattern: &Pattern, path: &Path) -> bool {
    path.ancestors().any(|way| pattern.matches_as_spelt(way))
}
