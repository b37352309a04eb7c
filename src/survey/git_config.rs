//! What a git config file says about other files. The bytes may be a tool's, and nothing here touches the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gix_config::File;
use gix_config::file::Metadata;

/// The largest file that is parsed.
pub(super) const MAX_SIZE: usize = 1 << 20;

/// Paths as the file spells them. Each value of a key counts, and so does an include whatever its condition.
#[derive(Debug, Default, PartialEq)]
pub(super) struct GitConfig {
    /// `core.hooksPath`.
    pub hooks: Vec<PathBuf>,
    /// `include.path` and `includeIf.*.path`.
    pub includes: Vec<PathBuf>,
    /// `core.worktree`.
    pub work_trees: Vec<PathBuf>,
    /// `extensions.worktreeConfig` is there, so git may read `config.worktree` too.
    pub per_work_tree: bool,
}

/// None if the file is too large or is not git's syntax.
pub(super) fn parse(bytes: &[u8]) -> Option<GitConfig> {
    if bytes.len() > MAX_SIZE {
        return None;
    }
    let mut config = GitConfig::default();
    // Names cannot be quoted or continued, and most files have none of these.
    let lower = bytes.to_ascii_lowercase();
    let has = |word: &str| memchr::memmem::find(&lower, word.as_bytes()).is_some();
    if !["hookspath", "include", "worktree"].into_iter().any(has) {
        return Some(config);
    }
    let file = File::from_bytes_no_includes(bytes, Metadata::api(), Default::default()).ok()?;
    for section in file.sections() {
        let paths = |key| section.values(key).into_iter().filter_map(|value| path(&value));
        let header = section.header();
        match (&header.name().to_ascii_lowercase()[..], header.subsection_name()) {
            (b"core", None) => {
                config.hooks.extend(paths("hooksPath"));
                config.work_trees.extend(paths("worktree"));
            }
            (b"include", None) | (b"includeif", Some(_)) => config.includes.extend(paths("path")),
            (b"extensions", None) => {
                config.per_work_tree |= section.contains_value_name("worktreeConfig");
            }
            _ => {}
        }
    }
    Some(config)
}

/// The path in a `.git` file, after `gitdir: `, or in `commondir`, after nothing.
pub(super) fn pointer(bytes: &[u8], prefix: &str) -> Option<PathBuf> {
    let rest = bytes.strip_prefix(prefix.as_bytes())?;
    path(&rest[..=rest.iter().rposition(|byte| !b"\r\n".contains(byte))?])
}

/// To git a value ends at its first NUL.
fn path(value: &[u8]) -> Option<PathBuf> {
    let value = value.split(|&byte| byte == 0).next()?;
    let value = value.strip_prefix(b":(optional)").unwrap_or(value);
    (1..libc::PATH_MAX as usize).contains(&value.len()).then(|| OsStr::from_bytes(value).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_git_spells_them() {
        let text = "[CORE] HooksPath = \"my hooks\" ; why\n[core \"x\"]\nhooksPath = no\n\
                    [include]\npath = a\\\nb\npath\n[includeIf \"gitdir:/x/\"]\n\tpath = ~/c\r\n";
        let config = parse(text.as_bytes()).unwrap();
        assert_eq!(config.hooks, [PathBuf::from("my hooks")]);
        assert_eq!(config.includes, ["ab", "~/c"].map(PathBuf::from));
        assert_eq!(parse(b"[include"), None);
        assert_eq!(parse(&vec![b'\n'; MAX_SIZE + 1]), None);
        assert_eq!(pointer(b"gitdir: ./.bare\r\n", "gitdir: "), Some("./.bare".into()));
    }
}
