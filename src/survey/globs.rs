//! Matching the globs of `deniedPaths` against the files that a call would be shown.
//!
//! A tool can fill a writable grant past the limits. Calls may then list and delete in the grants and do nothing else,
//! so that it can clear up and no match that went uncovered is read.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::pattern::Pattern;
use super::runtime::Runtime;
use super::surveyor::{MAX_DEPTH, Surveyor, descriptor_limit};
use super::walk::{MAX_PATH, Next, walk};
use crate::denial::{FileDenial, GlobLimit};
use crate::policy::plan::{Delete, GlobRule};
use crate::setup_error::Error;
use crate::view::{Entry, Role};

/// The most directory entries that one call's globs may visit.
const MAX_ENTRIES: usize = 500_000;
/// An entry counts once more for each so many bytes of its path, all of which are matched.
const BYTES_IN_ENTRY: usize = 512;
/// The most paths that they may match: each takes a mount.
const MAX_MATCHES: usize = 1_000;
/// The most folders on the way to those: each is pinned by a mount.
const MAX_WAYS: usize = 10_000;
/// How many matches are kept to choose those from.
const MAX_KEPT: usize = 10 * MAX_MATCHES;

/// The matches beneath one entry of a root. They are covered all or none, so that a folder that passes a limit can be
/// deleted whole.
#[derive(Default)]
struct Group<'a> {
    matches: BTreeMap<PathBuf, &'a GlobRule>,
    excess: Option<GlobLimit>,
}

/// One call's search.
struct Search<'a> {
    visited: usize,
    max_matches: usize,
    covered: BTreeMap<PathBuf, &'a GlobRule>,
    ways: HashSet<PathBuf>,
}

impl<'a> Surveyor<'a> {
    pub(super) fn deny_globs(&mut self, runtime: &Runtime) -> Result<(), Error> {
        let mut patterns = Vec::new();
        for rule in &self.files.denied_globs {
            let base = match &rule.base {
                Some(base) => self.trace_restriction(base)?.path,
                None => "/".into(),
            };
            self.glob_bases.push(base.clone());
            patterns.push(Pattern::new(rule, base)?);
        }
        if patterns.is_empty() {
            return Ok(());
        }
        // The supervisor holds a descriptor for each match.
        let max_matches = MAX_MATCHES.min(descriptor_limit() / 4);
        let mut search =
            Search { visited: 0, max_matches, covered: BTreeMap::new(), ways: HashSet::new() };
        for (root, is_writable) in self.roots(&patterns, runtime) {
            match self.search(&root, &patterns, &mut search)? {
                Some(excess) if is_writable && self.files.delete != Delete::Deny => {
                    self.glob_limit.get_or_insert(excess);
                }
                Some(excess) => return Err(refusal(excess)),
                None => {}
            }
        }
        for (path, rule) in search.covered {
            let trace = self.trace_found(&path)?;
            self.deny(&path, trace, &rule.layer);
        }
        self.view.hide_denied_grants();
        Ok(())
    }

    /// Where matches can lie, and whether a tool can delete there. Those places come last.
    fn roots(&self, patterns: &[Pattern], runtime: &Runtime) -> Vec<(PathBuf, bool)> {
        let grants = self.view.nodes().iter().filter(|node| node.is_grant());
        let sources = self.place.mounts.iter().map(|(source, _)| &source.path);
        // The runtime is large, so it is searched only for a glob that names a folder.
        let bases = patterns.iter().map(|it| &it.base).filter(|base| base.parent().is_some());
        let in_runtime = bases.flat_map(|base| {
            let shown = runtime.entries.iter().filter(|(_, entry)| is_runtime(entry));
            shown.filter_map(move |(path, _)| match base.starts_with(path) {
                true => Some(base),
                false => path.starts_with(base).then_some(path),
            })
        });
        let roots = grants.map(|node| &node.path).chain(sources).chain(in_runtime);
        let mut roots: Vec<_> =
            roots.map(|root| (root.clone(), self.view.locate(root).is_writable_grant())).collect();
        roots.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
        roots.dedup();
        roots
    }

    fn search(
        &self,
        root: &Path,
        patterns: &[Pattern<'a>],
        search: &mut Search<'a>,
    ) -> Result<Option<GlobLimit>, Error> {
        // A match at or above a grant denies all of it.
        for path in root.ancestors() {
            let found = self.first_match(patterns.iter(), path);
            if let Some(rule) = found.map_err(|error| unseen((path.into(), error)))? {
                search.covered.insert(path.into(), rule);
                return Ok(None);
            }
        }
        let mut starts: BTreeMap<&Path, Vec<&Pattern<'a>>> = BTreeMap::new();
        for pattern in patterns {
            let start = if pattern.base.starts_with(root) { &pattern.base } else { root };
            if pattern.may_match_beneath(start) && self.view.locate(start).denied.is_none() {
                starts.entry(start).or_default().push(pattern);
            }
        }
        let (mut groups, mut excess) = (BTreeMap::<PathBuf, Group>::new(), None);
        let mut kept = 0;
        for (start, patterns) in starts {
            let visit = |path: &Path, is_folder: bool| {
                search.visited += 1 + path.as_os_str().len() / BYTES_IN_ENTRY;
                if search.visited > MAX_ENTRIES {
                    let what = format!("must search more than {MAX_ENTRIES} files");
                    excess = Some(passed(what, root, patterns[0].rule));
                    return Ok(Next::Stop);
                }
                if let Some(rule) = self.first_match(patterns.iter().copied(), path)? {
                    let mut names = path.strip_prefix(root).into_iter().flatten();
                    let top = root.join(names.next().unwrap_or(OsStr::new("")));
                    if kept < MAX_KEPT {
                        let group = groups.entry(top.clone()).or_default();
                        kept += usize::from(group.excess.is_none());
                        group.add(path, names.count(), rule, top, search.max_matches);
                    } else {
                        let what = format!("match more than {} paths", search.max_matches);
                        excess.get_or_insert(passed(what, root, rule));
                        groups.remove(&top);
                    }
                    return Ok(Next::Pass);
                }
                let enters = is_folder
                    && patterns.iter().any(|pattern| pattern.may_match_beneath(path))
                    && self.view.locate(path).denied.is_none();
                Ok(if enters { Next::Enter } else { Next::Pass })
            };
            walk(start, self.progress, visit).map_err(unseen)?;
        }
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

    fn first_match<'p>(
        &self,
        patterns: impl Iterator<Item = &'p Pattern<'a>>,
        path: &Path,
    ) -> io::Result<Option<&'a GlobRule>>
    where
        'a: 'p,
    {
        for pattern in patterns {
            if pattern.matches(path, self.progress)? {
                return Ok(Some(pattern.rule));
            }
        }
        Ok(None)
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

impl<'a> Group<'a> {
    /// `path` lies `depth` folders below the root.
    fn add(&mut self, path: &Path, depth: usize, rule: &'a GlobRule, at: PathBuf, most: usize) {
        if self.excess.is_some() {
            return;
        }
        self.matches.insert(path.into(), rule);
        let what = match () {
            () if depth > MAX_DEPTH => format!("match a path more than {MAX_DEPTH} folders deep"),
            () if path.as_os_str().len() > MAX_PATH => {
                format!("match a path of more than {MAX_PATH} bytes")
            }
            () if self.matches.len() > most => format!("match more than {most} paths"),
            () => return,
        };
        *self = Group { matches: BTreeMap::new(), excess: Some(passed(what, &at, rule)) };
    }
}

impl<'a> Search<'a> {
    /// Takes on a group's matches, unless they pass a limit.
    fn cover(&mut self, root: &Path, at: PathBuf, mut group: Group<'a>) -> Option<GlobLimit> {
        group.matches.retain(|path, _| !self.covered.contains_key(path));
        let Some(&rule) = group.matches.values().next() else { return group.excess };
        if self.covered.len() + group.matches.len() > self.max_matches {
            return Some(passed(format!("match more than {} paths", self.max_matches), &at, rule));
        }
        let ways = group
            .matches
            .keys()
            .flat_map(|path| path.ancestors().skip(1).take_while(|way| *way != root));
        let ways: HashSet<&Path> = ways.filter(|way| !self.ways.contains(*way)).collect();
        if self.ways.len() + ways.len() > MAX_WAYS {
            return Some(passed(format!("match beneath more than {MAX_WAYS} folders"), &at, rule));
        }
        self.ways.extend(ways.into_iter().map(PathBuf::from));
        self.covered.extend(group.matches);
        None
    }
}

fn is_runtime(entry: &Entry) -> bool {
    matches!(entry, Entry::Host(_, Role::Runtime))
}

fn passed(what: String, at: &Path, rule: &GlobRule) -> GlobLimit {
    GlobLimit { what, at: at.into(), layer: rule.layer.clone() }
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
