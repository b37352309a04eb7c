//! Matching the globs of `deniedPaths` against the files that a call would be shown.
//!
//! A tool can fill a writable grant past the limits. Calls may then list and delete in the grants and do nothing else,
//! so that it can clear up and no match that went uncovered is read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::matches::{Matches, Search, passed};
use super::pattern::{
    MAX_ENTRIES, MAX_MATCHES, Pattern, Sought, Verdict, first_match, holds_in_runtime, weight,
};
use super::runtime::Runtime;
use super::surveyor::{Surveyor, descriptor_limit};
use super::walk::{Next, walk};
use crate::denial::{FileDenial, GlobLimit};
use crate::policy::plan::Delete;
use crate::setup_error::Error;
use crate::view::{Entry, Role};

impl Surveyor<'_> {
    pub(super) fn deny_globs(&mut self, runtime: &Runtime) -> Result<(), Error> {
        let mut patterns = Vec::new();
        for rule in &self.files.denied_globs {
            let base = match &rule.base {
                Some(base) => self.trace_restriction(base)?.path,
                None => "/".into(),
            };
            self.glob_bases.push(base.clone());
            patterns.push(Arc::new(Pattern::new(rule, base)?));
        }
        if patterns.is_empty() {
            return Ok(());
        }
        let mut search = self.search_roots(&patterns, runtime, true)?;
        // What is kept may count entries that are gone, so only a walk can pass a limit.
        if search.has_recalled && !search.excesses.is_empty() {
            search = self.search_roots(&patterns, runtime, false)?;
        }
        for (excess, can_delete) in search.excesses {
            if !can_delete {
                return Err(refusal(excess));
            }
            self.glob_limit.get_or_insert(excess);
        }
        for (path, rule) in search.covered {
            let trace = self.trace_found(&path)?;
            self.deny(&path, trace, &rule.layer);
        }
        self.view.hide_denied_grants();
        Ok(())
    }

    fn search_roots<'a>(
        &self,
        patterns: &'a [Arc<Pattern>],
        runtime: &Runtime,
        may_recall: bool,
    ) -> Result<Search<'a>, Error> {
        // The supervisor holds a descriptor for each match.
        let max_matches = MAX_MATCHES.min(descriptor_limit() / 4);
        let mut search = Search { max_matches, may_recall, ..Search::default() };
        for (root, is_writable) in self.roots(patterns, runtime) {
            let can_delete = is_writable && self.files.delete != Delete::Deny;
            let Some(excess) = self.search(&root, patterns, &mut search)? else { continue };
            search.excesses.push((excess, can_delete));
            if !can_delete {
                break;
            }
        }
        Ok(search)
    }

    /// Where matches can lie, and whether a tool can delete there. Those places come last.
    fn roots(&self, patterns: &[Arc<Pattern>], runtime: &Runtime) -> Vec<(PathBuf, bool)> {
        let grants = self.view.nodes().iter().filter(|node| node.is_grant());
        let sources = self.place.mounts.iter().map(|(source, _)| &source.path);
        let bases = patterns.iter().map(|it| &it.base).filter(|base| holds_in_runtime(base));
        let in_runtime = bases.flat_map(|base| {
            runtime.tops(self.files.system).filter_map(move |path| match base.starts_with(path) {
                true => Some(&**base),
                false => path.starts_with(base).then_some(path),
            })
        });
        let roots = grants.map(|node| &node.path).chain(sources).map(|it| &**it).chain(in_runtime);
        let mut roots: Vec<_> = roots
            .map(|root| (root.to_owned(), self.view.locate(root).is_writable_grant()))
            .collect();
        roots.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
        roots.dedup();
        roots
    }

    fn search<'a>(
        &self,
        root: &Path,
        patterns: &'a [Arc<Pattern>],
        search: &mut Search<'a>,
    ) -> Result<Option<GlobLimit>, Error> {
        // A match at or above a grant denies all of it.
        for path in root.ancestors() {
            let found = first_match(patterns, path, self.progress);
            if let Some(index) = found.map_err(|error| unseen((path.into(), error)))? {
                search.covered.insert(path.into(), &patterns[index].rule);
                return Ok(None);
            }
        }
        let mut starts: BTreeMap<&Path, Vec<&Arc<Pattern>>> = BTreeMap::new();
        for pattern in patterns {
            let start = if pattern.base.starts_with(root) { &pattern.base } else { root };
            if pattern.may_match_beneath(start) && self.view.locate(start).denied.is_none() {
                starts.entry(start).or_default().push(pattern);
            }
        }
        let mut matches = Matches::default();
        for (start, patterns) in starts {
            self.find(root, start, &patterns, search, &mut matches)?;
        }
        let Matches { groups, kept, mut excess } = matches;
        let mut groups: Vec<_> = groups.into_iter().collect();
        if kept > search.max_matches {
            // What is left uncovered can be deleted, so that is the largest and the newest.
            groups.sort_by_cached_key(|(top, group)| {
                let status = self.progress.step_at(top).and_then(|()| top.symlink_metadata());
                (group.matches.len(), status.and_then(|status| status.created()).ok())
            });
            self.step(root)?;
        }
        for (top, group) in groups {
            excess = excess.or(search.cover(root, top, group));
        }
        Ok(excess)
    }

    /// Adds the matches at or beneath `start`, which lies in `root`.
    fn find<'a>(
        &self,
        root: &Path,
        start: &Path,
        patterns: &[&'a Arc<Pattern>],
        search: &mut Search<'a>,
        matches: &mut Matches<'a>,
    ) -> Result<(), Error> {
        let denied = self.view.nodes().iter().filter(|node| node.denied.is_some());
        let denied = denied.map(|node| &node.path).filter(|path| path.starts_with(start));
        let mut denied: Vec<_> = denied.map(|path| path.as_os_str().to_owned()).collect();
        denied.sort();
        let sought =
            Arc::new(Sought { patterns: patterns.iter().copied().cloned().collect(), denied });
        let too_many = || {
            passed(format!("must search more than {MAX_ENTRIES} files"), root, &patterns[0].rule)
        };
        let kept = self.kept.filter(|_| search.may_recall);
        if let Some((found, weight)) = kept.and_then(|kept| kept.matches(start, &sought)) {
            (search.visited, search.has_recalled) = (search.visited + weight, true);
            if search.visited > MAX_ENTRIES {
                matches.excess = Some(too_many());
            }
            for (path, index) in found {
                matches.add(root, &path, &patterns[index].rule, search.max_matches);
            }
            return Ok(());
        }
        let mut visit = |path: &Path, is_folder: bool| {
            search.visited += weight(1, path.as_os_str().len());
            if search.visited > MAX_ENTRIES {
                matches.excess = Some(too_many());
                return Ok(Next::Stop);
            }
            Ok(match sought.judge(path, is_folder, self.progress)? {
                Verdict::Match(index) => {
                    matches.add(root, path, &patterns[index].rule, search.max_matches);
                    Next::Pass
                }
                Verdict::Go(next) => next,
            })
        };
        walk(start, self.progress, &mut visit).map_err(unseen)
    }

    /// Once the view is whole: lets the call only list and delete, if the globs passed a limit.
    pub(super) fn allow_only_deletes(&mut self) -> Result<(), Error> {
        let Some(excess) = self.glob_limit.take() else { return Ok(()) };
        // Landlock's rights reach through mounts, and no program runs without the right to read the runtime.
        let is_runtime = |entry: &Option<Entry>| entry.as_ref().is_some_and(is_runtime);
        let holds_grant = |folder: &Path| {
            let mut grants = self.view.nodes().iter().filter(|node| node.is_grant());
            grants.any(|grant| grant.path.starts_with(folder) || folder.starts_with(&grant.path))
        };
        if self.view.nodes().iter().any(|node| is_runtime(&node.entry) && holds_grant(&node.path)) {
            return Err(refusal(excess));
        }
        let only = excess.delete_only();
        self.warn(only.why.clone());
        self.view.allow_only_deletes(only);
        Ok(())
    }
}

fn is_runtime(entry: &Entry) -> bool {
    matches!(entry, Entry::Host(_, Role::Runtime))
}

fn refusal(limit: GlobLimit) -> Error {
    Error::Refused(FileDenial::Globs(limit).violation().into())
}

fn unseen((folder, error): (PathBuf, io::Error)) -> Error {
    Error::unseen(
        format_args!("match deniedPaths in {}", folder.display()),
        error,
        "deny that folder",
    )
}
