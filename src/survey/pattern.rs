//! One glob of `deniedPaths`, compiled.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::names::{Names, try_name};
use crate::policy::plan::GlobRule;
use crate::progress::Progress;
use crate::setup_error::{Error, Step};
use crate::view::fold;

/// How many of a path's last names are tried in another spelling.
const MAX_TRIED: usize = 8;

pub(super) struct Pattern<'a> {
    pub rule: &'a GlobRule,
    pub base: PathBuf,
    matcher: GlobMatcher,
    /// For folded paths. It holds None where `matcher` does for those too.
    folded: OnceCell<Option<GlobMatcher>>,
    /// How many components a match has, unless `**` lets it have any number.
    depth: Option<usize>,
}

impl<'a> Pattern<'a> {
    pub fn new(rule: &'a GlobRule, base: PathBuf) -> Result<Pattern<'a>, Error> {
        let matcher = compile(&rule.pattern)
            .step_or(format_args!("match {}", rule.pattern), "correct filesystem.deniedPaths")?;
        let depth = (!rule.pattern.contains("**")).then(|| rule.pattern.split('/').count());
        Ok(Pattern { rule, base, matcher, folded: OnceCell::new(), depth })
    }

    pub fn may_match_beneath(&self, folder: &Path) -> bool {
        let Some(rest) = self.rest(folder) else { return false };
        self.depth.is_none_or(|depth| Path::new(rest).iter().count() < depth)
    }

    /// Whether it matches `path`, or another spelling that the file system takes for it.
    pub fn matches(&self, path: &Path, progress: &Progress) -> io::Result<bool> {
        let Some(rest) = self.rest(path).filter(|rest| !rest.is_empty()) else { return Ok(false) };
        if self.matcher.is_match(rest) {
            return Ok(true);
        }
        let folded = self.folded.get_or_init(|| {
            let pattern = fold(self.rule.pattern.as_ref());
            compile(pattern.to_str().filter(|&pattern| pattern != self.rule.pattern)?).ok()
        });
        let alike = match (fold(rest), folded) {
            (other, Some(matcher)) => matcher.is_match(&other),
            (other, None) => other != rest && self.matcher.is_match(&other),
        };
        for way in path.ancestors().take_while(|way| alike && *way != self.base).take(MAX_TRIED) {
            if try_name(way, progress)? > Some(Names::Exact) {
                return Ok(true);
            }
        }
        Ok(false)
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

fn compile(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}
