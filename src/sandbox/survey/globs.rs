//! Matching the globs of `deniedPaths` against the files that a call would be shown.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Surveyor;
use crate::absence::entries;
use crate::policy::plan::GlobRule;
use crate::protocol::{Rule, Violation};
use crate::sandbox::Error;
use crate::sandbox::error::Step;
use crate::view::{Entry, Role};

/// The most directory entries that one call's globs may visit.
const MAX_ENTRIES: usize = 500_000;
/// The most paths that they may match: each takes a mount.
const MAX_MATCHES: usize = 1_000;

struct Pattern<'a> {
    rule: &'a GlobRule,
    base: PathBuf,
    matcher: GlobMatcher,
    /// How many components a match has, unless `**` lets it have any number.
    depth: Option<usize>,
}

impl Surveyor<'_> {
    pub(super) fn deny_globs(&mut self) -> Result<(), Error> {
        if self.files.denied_globs.is_empty() {
            return Ok(());
        }
        let patterns: Vec<Pattern> = self
            .files
            .denied_globs
            .iter()
            .map(|rule| self.compile(rule))
            .collect::<Result<_, _>>()?;
        let grants = self
            .view
            .nodes()
            .iter()
            .filter(|node| matches!(node.entry, Some(Entry::Host(_, Role::Grant { .. }))));
        let mut roots: Vec<PathBuf> = grants.map(|node| node.path.clone()).collect();
        roots.extend(self.place.mounts.iter().map(|(source, _)| source.path.clone()));
        roots.extend(
            patterns
                .iter()
                .map(|pattern| pattern.base.clone())
                .filter(|base| base.starts_with("/usr")),
        );
        let (mut visited, mut matches) = (0, Vec::new());
        for root in &roots {
            // A match at or above a grant denies all of it.
            let mut ahead =
                match root.ancestors().find_map(|path| Some((path, first_match(&patterns, path)?)))
                {
                    Some((path, rule)) => {
                        matches.push((path.to_owned(), rule));
                        vec![]
                    }
                    None => vec![root.clone()],
                };
            while let Some(folder) = ahead.pop() {
                if !patterns.iter().any(|pattern| pattern.may_match_beneath(&folder)) {
                    continue;
                }
                let unseen = |error| {
                    let step = format!("match deniedPaths in {}", folder.display());
                    Error::unseen(step, error, "deny that folder")
                };
                self.progress.step_at(&folder).map_err(unseen)?;
                for entry in entries(&folder).map_err(unseen)? {
                    let (is_folder, entry) = entry.map_err(unseen)?;
                    let path = entry.path();
                    match first_match(&patterns, &path) {
                        Some(rule) => matches.push((path, rule)),
                        None if is_folder => ahead.push(path),
                        None => {}
                    }
                    visited += 1;
                    check_bounds(root, visited, matches.len())?;
                }
            }
        }
        for (path, rule) in matches {
            let trace = self.trace_found(&path);
            self.deny(&path, trace, &rule.layer);
        }
        self.view.hide_denied_grants();
        Ok(())
    }

    fn compile<'a>(&mut self, rule: &'a GlobRule) -> Result<Pattern<'a>, Error> {
        let glob = GlobBuilder::new(&rule.pattern).literal_separator(true).build();
        let matcher =
            glob.step_or(format_args!("match {}", rule.pattern), "correct filesystem.deniedPaths")?;
        let base = rule.base.as_ref().map_or("/".into(), |base| self.trace_restriction(base).path);
        let depth = (!rule.pattern.contains("**")).then(|| rule.pattern.split('/').count());
        Ok(Pattern { rule, base, matcher: matcher.compile_matcher(), depth })
    }
}

impl Pattern<'_> {
    fn may_match_beneath(&self, folder: &Path) -> bool {
        match folder.strip_prefix(&self.base) {
            Ok(rest) => self.depth.is_none_or(|depth| rest.iter().count() < depth),
            Err(_) => self.base.starts_with(folder),
        }
    }
}

fn first_match<'a>(patterns: &[Pattern<'a>], path: &Path) -> Option<&'a GlobRule> {
    let matches = |pattern: &&Pattern| {
        path.strip_prefix(&pattern.base)
            .is_ok_and(|rest| !rest.as_os_str().is_empty() && pattern.matcher.is_match(rest))
    };
    patterns.iter().find(matches).map(|pattern| pattern.rule)
}

fn check_bounds(root: &Path, visited: usize, matched: usize) -> Result<(), Error> {
    let excess = match () {
        () if visited > MAX_ENTRIES => format!("must search more than {MAX_ENTRIES} files"),
        () if matched > MAX_MATCHES => format!("match more than {MAX_MATCHES} paths"),
        () => return Ok(()),
    };
    let target = root.to_string_lossy();
    let message =
        format!("Access denied: the globs in filesystem.deniedPaths {excess}, at {target}");
    let hint = "grant less, start the glob at a deeper folder, or deny a whole folder";
    Err(Error::Refused(Box::new(Violation::new(
        Rule::FilesystemDenied,
        "match",
        &*target,
        message,
        hint,
    ))))
}
