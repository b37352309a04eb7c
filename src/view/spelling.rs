//! Absolute paths by their spelling alone. They are read as bytes: `Path`'s own parser shows in the cost of each trap.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// The kernel's bound on symlinks in one path.
pub const MAX_LINKS: usize = 40;

/// The names in a path, without `.`.
pub(crate) fn names(path: &Path) -> impl Iterator<Item = &OsStr> + Clone {
    let names = path.as_os_str().as_bytes().split(|&byte| byte == b'/');
    names.filter(|name| !matches!(name, [] | [b'.'])).map(OsStr::from_bytes)
}

/// Whether a path has `..` in it.
pub fn climbs(path: &Path) -> bool {
    names(path).any(|name| name == "..")
}

/// Removes `.`, `..` and repeated slashes from an absolute path, without asking the file system.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = Vec::with_capacity(path.as_os_str().len());
    for name in names(path) {
        if name == ".." {
            normal.truncate(memchr::memrchr(b'/', &normal).unwrap_or(0));
        } else {
            normal.push(b'/');
            normal.extend_from_slice(name.as_bytes());
        }
    }
    if normal.is_empty() { "/".into() } else { OsString::from_vec(normal).into() }
}

/// What follows `folder` in `path`, which is it or lies in it. Both are normalised.
pub(super) fn beneath<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    let rest = &path.as_os_str().as_bytes()[folder.as_os_str().len()..];
    Path::new(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
}

/// The folder that holds a normalised path. None for the root.
pub(crate) fn parent(path: &Path) -> Option<&Path> {
    let bytes = Some(path.as_os_str().as_bytes()).filter(|bytes| *bytes != b"/")?;
    Some(Path::new(OsStr::from_bytes(&bytes[..memchr::memrchr(b'/', bytes)?.max(1)])))
}

/// Each path on the way from `folder` down to `path`, which is the last. Both are normalised.
pub(crate) fn steps<'a>(folder: &Path, path: &'a Path) -> impl Iterator<Item = &'a Path> + use<'a> {
    let (bytes, start) = (path.as_os_str().as_bytes(), folder.as_os_str().len());
    let ends =
        memchr::memchr_iter(b'/', bytes).chain([bytes.len()]).filter(move |&end| end > start);
    ends.map(|end| Path::new(OsStr::from_bytes(&bytes[..end])))
}

/// The same for all the spellings that differ only in case or in Unicode normal form.
pub(crate) fn fold(name: &OsStr) -> Cow<'_, OsStr> {
    let is_plain = |byte: &u8| byte.is_ascii() && !byte.is_ascii_uppercase();
    if name.as_bytes().iter().all(is_plain) {
        return name.into();
    }
    Cow::Owned(match name.to_str().filter(|text| !text.is_ascii()) {
        Some(text) => {
            let upper = text.nfd().flat_map(char::to_uppercase);
            upper.flat_map(char::to_lowercase).nfc().collect::<String>().into()
        }
        None => name.to_ascii_lowercase(),
    })
}

/// The [`fold`] of each name that `paths` spell in more than one way.
pub(crate) fn spelled_twice<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
) -> BTreeSet<Cow<'a, OsStr>> {
    let (mut all, mut last) = (Vec::new(), None);
    for path in paths {
        // Many a path lies beside the one before, whose folders have been noted.
        let folder = parent(path).map(Path::as_os_str);
        let seen = folder.filter(|_| std::mem::replace(&mut last, folder) == folder);
        let rest = seen.map_or(&**path, |folder| beneath(folder.as_ref(), path));
        all.extend(names(rest).map(|name| (fold(name), name)));
    }
    // Of two spellings, one at least is not the fold itself.
    let unfolded = all.iter().filter(|(folded, name)| folded != name);
    let unfolded: BTreeMap<_, _> = unfolded.map(|(folded, name)| (folded, name)).collect();
    let differs =
        all.iter().filter(|(folded, name)| unfolded.get(folded).is_some_and(|it| *it != name));
    differs.map(|(folded, _)| folded.clone()).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn only_names_with_two_spellings_are_in_doubt() {
        let paths = ["/Data/a", "/Data/B", "/srv/b", "/É/X", "/e\u{301}/X"].map(PathBuf::from);
        let twice = spelled_twice(paths.iter());
        assert_eq!(twice.iter().map(|name| name.to_str().unwrap()).collect::<Vec<_>>(), ["b", "é"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn paths_are_read_as_the_standard_library_reads_them(text in "/[a./]{0,16}") {
            let (path, mut expected) = (Path::new(&text), PathBuf::new());
            for part in path.components() {
                match part {
                    Component::ParentDir => drop(expected.pop()),
                    part => expected.push(part),
                }
            }
            prop_assert_eq!(normalise(path).into_os_string(), expected.as_os_str());
            prop_assert_eq!(climbs(path), path.iter().any(|name| name == ".."));
            prop_assert_eq!(parent(&expected), expected.parent());
            for (count, folder) in expected.ancestors().enumerate() {
                let mut between: Vec<_> = expected.ancestors().take(count).collect();
                between.reverse();
                prop_assert_eq!(steps(folder, &expected).collect::<Vec<_>>(), between);
                prop_assert_eq!(Ok(beneath(folder, &expected)), expected.strip_prefix(folder));
            }
        }
    }
}
