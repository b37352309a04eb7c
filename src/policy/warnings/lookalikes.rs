//! Files on the host whose names look like a rule's, and are not.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode;
use unicode_normalization::UnicodeNormalization;

use super::text::visible;
use crate::absence::entries;
use crate::policy::paths::{Anchors, PathSpec, glob};
use crate::policy::plan::Layer;

/// The most directory entries that are read for one policy. Tools fill these folders.
const MAX_ENTRIES: usize = 200_000;

/// The end of `path`, from its first component that the host does not have.
pub(super) fn missing_part(path: &Path) -> String {
    split(path).1.to_string_lossy().into_owned()
}

fn split(path: &Path) -> (&Path, &Path) {
    let found = path.ancestors().find(|above| above.symlink_metadata().is_ok());
    let found = found.unwrap_or(Path::new(""));
    (found, path.strip_prefix(found).unwrap_or(path))
}

/// A bounded look at the host. It is only advice, so a folder that cannot be read is passed over.
pub(super) struct Search {
    /// Where globs that begin with `**` are tried.
    grants: Vec<PathBuf>,
    entries_left: usize,
}

impl Search {
    pub fn within(grants: Vec<PathBuf>) -> Search {
        Search { grants, entries_left: MAX_ENTRIES }
    }

    /// For a `path` that does not exist: the same with the first missing name as the host spells it, and so on down.
    pub fn lookalike(&mut self, path: &Path) -> Option<PathBuf> {
        let (found, missing) = split(path);
        let mut real = found.to_owned();
        for name in missing {
            let wanted = folded(name);
            let alike =
                |(_, path): &(bool, PathBuf)| path.file_name().map(folded) == Some(wanted.clone());
            real = match real.join(name) {
                same if same.symlink_metadata().is_ok() => same,
                same => self.list(&real).into_iter().find(alike).map_or(same, |(_, path)| path),
            };
        }
        (real != path).then_some(real)
    }

    /// A file that the glob `spec` would match, were both in one normal form.
    pub fn missed_by(&mut self, spec: &PathSpec, anchors: &[Anchors]) -> Option<PathBuf> {
        self.find(spec, anchors, false)
    }

    /// Whether the glob `spec` matches some file as it is written.
    pub fn has_match(&mut self, spec: &PathSpec, anchors: &[Anchors]) -> bool {
        self.find(spec, anchors, true).is_some()
    }

    fn find(&mut self, spec: &PathSpec, anchors: &[Anchors], as_written: bool) -> Option<PathBuf> {
        let text = spec.to_string();
        if text.nfc().eq(text.nfd()) {
            return None;
        }
        let mut rules = Vec::new();
        anchors.iter().for_each(|it| spec.deny(it, &Layer::BuiltIn, &mut Vec::new(), &mut rules));
        let pattern = &rules.first()?.pattern;
        let written = glob(pattern).ok()?.compile_matcher();
        let composed = glob(&pattern.nfc().collect::<String>()).ok()?.compile_matcher();
        let bases: BTreeSet<_> = match rules[0].base {
            Some(_) => rules.iter().filter_map(|rule| rule.base.clone()).collect(),
            None => self.grants.iter().cloned().collect(),
        };
        for base in bases {
            if let Some(real) = self.lookalike(&base).filter(|_| !as_written) {
                return Some(real);
            }
            let mut ahead = vec![base.clone()];
            while let Some(folder) = ahead.pop() {
                for (is_folder, path) in self.list(&folder) {
                    let rest = path.strip_prefix(&base).ok()?.to_string_lossy();
                    if written.is_match(&*rest) == as_written
                        && composed.is_match(rest.nfc().collect::<String>())
                    {
                        return Some(path);
                    }
                    ahead.extend(is_folder.then_some(path));
                }
            }
        }
        None
    }

    fn list(&mut self, folder: &Path) -> Vec<(bool, PathBuf)> {
        let listed = entries(folder).into_iter().flatten().take(self.entries_left).flatten();
        let listed: Vec<_> = listed.map(|(is_folder, entry)| (is_folder, entry.path())).collect();
        self.entries_left -= listed.len();
        listed
    }
}

/// What is left of a name without its case, normal form, invisible characters and URL escapes.
fn folded(name: &OsStr) -> String {
    let name = percent_decode(name.as_bytes()).decode_utf8_lossy();
    visible(&name).trim().nfkc().collect::<String>().to_lowercase()
}
