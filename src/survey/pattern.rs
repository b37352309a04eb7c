//! The globs of `deniedPaths`, compiled, and what a walk for them does at each path.

use std::ffi::{OsStr, OsString};
use std::hash::{Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{GlobBuilder, GlobMatcher};

use super::names::{Names, try_name};
use super::walk::Next;
use crate::policy::plan::GlobRule;
use crate::progress::Progress;
use crate::setup_error::{Error, Step};
use crate::view::fold;

/// How many of a path's last names are tried in another spelling.
const MAX_TRIED: usize = 8;
/// The most directory entries that one call's globs may visit.
pub(super) const MAX_ENTRIES: usize = 500_000;
/// An entry counts once more for each so many bytes of its path, all of which are matched.
const BYTES_IN_ENTRY: usize = 512;
/// The most paths that they may match: each takes a mount.
pub(super) const MAX_MATCHES: usize = 1_000;

/// What one walk looks for.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Sought {
    pub patterns: Vec<Arc<Pattern>>,
    /// The denied paths beneath its top, sorted. It does not enter them.
    pub denied: Vec<OsString>,
}

pub(super) enum Verdict {
    /// The first glob that matches has this index.
    Match(usize),
    Go(Next),
}

pub(super) struct Pattern {
    pub rule: GlobRule,
    pub base: PathBuf,
    matcher: GlobMatcher,
    /// For folded paths. It holds None where `matcher` does for those too.
    folded: OnceLock<Option<GlobMatcher>>,
    /// How many components a match has, unless `**` lets it have any number.
    depth: Option<usize>,
}

/// How so many entries, with so many bytes in their paths, count towards [`MAX_ENTRIES`].
pub(super) fn weight(entries: usize, bytes: usize) -> usize {
    entries + bytes / BYTES_IN_ENTRY
}

impl Sought {
    pub fn judge(&self, path: &Path, is_folder: bool, progress: &Progress) -> io::Result<Verdict> {
        Ok(match first_match(&self.patterns, path, progress)? {
            Some(index) => Verdict::Match(index),
            None if is_folder && self.enters(path) => Verdict::Go(Next::Enter),
            None => Verdict::Go(Next::Pass),
        })
    }

    /// Whether a walk would match or enter `path`, or may. It looks at no file.
    pub fn may_concern(&self, path: &Path, is_folder: bool) -> bool {
        is_folder && self.enters(path) || self.patterns.iter().any(|it| it.fit(path) != Fit::None)
    }

    fn enters(&self, folder: &Path) -> bool {
        self.patterns.iter().any(|pattern| pattern.may_match_beneath(folder))
            && self.denied.binary_search_by(|it| it.as_os_str().cmp(folder.as_os_str())).is_err()
    }
}

pub(super) fn first_match(
    patterns: &[Arc<Pattern>],
    path: &Path,
    progress: &Progress,
) -> io::Result<Option<usize>> {
    for (index, pattern) in patterns.iter().enumerate() {
        if pattern.matches(path, progress)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// How a path's spelling fits a glob.
#[derive(PartialEq)]
enum Fit {
    None,
    /// But for case or Unicode's normal form.
    Alike,
    Exact,
}

impl Pattern {
    pub fn new(rule: &GlobRule, base: PathBuf) -> Result<Pattern, Error> {
        let matcher = compile(&rule.pattern)
            .step_or(format_args!("match {}", rule.pattern), "correct filesystem.deniedPaths")?;
        let depth = (!rule.pattern.contains("**")).then(|| rule.pattern.split('/').count());
        Ok(Pattern { rule: rule.clone(), base, matcher, folded: OnceLock::new(), depth })
    }

    pub fn may_match_beneath(&self, folder: &Path) -> bool {
        let Some(rest) = self.rest(folder) else { return false };
        self.depth.is_none_or(|depth| Path::new(rest).iter().count() < depth)
    }

    /// Whether it matches `path`, or another spelling that the file system takes for it.
    pub fn matches(&self, path: &Path, progress: &Progress) -> io::Result<bool> {
        let fit = self.fit(path);
        let ways = path.ancestors().take_while(|way| fit == Fit::Alike && *way != self.base);
        for way in ways.take(MAX_TRIED) {
            if try_name(way, progress)? > Some(Names::Exact) {
                return Ok(true);
            }
        }
        Ok(fit == Fit::Exact)
    }

    pub fn matches_as_spelt(&self, path: &Path) -> bool {
        self.rest(path).is_some_and(|rest| !rest.is_empty() && self.matcher.is_match(rest))
    }

    fn fit(&self, path: &Path) -> Fit {
        let Some(rest) = self.rest(path).filter(|rest| !rest.is_empty()) else { return Fit::None };
        if self.matcher.is_match(rest) {
            return Fit::Exact;
        }
        let folded = self.folded.get_or_init(|| {
            let pattern = fold(self.rule.pattern.as_ref());
            compile(pattern.to_str().filter(|&pattern| pattern != self.rule.pattern)?).ok()
        });
        let alike = match (fold(rest), folded) {
            (other, Some(matcher)) => matcher.is_match(&other),
            (other, None) => other != rest && self.matcher.is_match(&other),
        };
        if alike { Fit::Alike } else { Fit::None }
    }

    /// What follows the base in a normalised path.
    fn rest<'p>(&self, path: &'p Path) -> Option<&'p OsStr> {
        let base = self.base.as_os_str().as_bytes();
        match path.as_os_str().as_bytes().strip_prefix(base.strip_suffix(b"/").unwrap_or(base))? {
            [b'/', rest @ ..] | rest @ [] => Some(OsStr::from_bytes(rest)),
            _ => None,
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        (&self.base, &self.rule.pattern) == (&other.base, &other.rule.pattern)
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.base, &self.rule.pattern).hash(state);
    }
}

fn compile(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}

/// Whether a glob that starts at `base` does. The runtime is large, so only one that names a folder is sought there.
pub(super) fn holds_in_runtime(base: &Path) -> bool {
    base.parent().is_some()
}
