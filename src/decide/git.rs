//! `protectGit`: the files of a git folder that make the host's git run code.
//!
//! The survey makes them read-only in the repositories that it finds. [`keeps`] knows them by name anywhere.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::facts::Facts;

/// In a git folder.
pub(crate) const KEPT: [&str; 3] = ["hooks", "config", REDIRECT];
/// It moves the others elsewhere, and no new repository needs one.
const REDIRECT: &str = "commondir";

/// Whether `path` is, or lies in, one of [`KEPT`]. A repository that the call made is its own to set up.
pub(super) fn keeps(path: &Path, facts: &impl Facts) -> bool {
    const GIT: &[u8] = b"/.git/";
    let bytes = path.as_os_str().as_bytes();
    // Some file systems take these names in any case.
    let Some(start) = bytes.windows(GIT.len()).rposition(|part| part.eq_ignore_ascii_case(GIT))
    else {
        return false;
    };
    let name = bytes[start + GIT.len()..].split(|&byte| byte == b'/').next().unwrap_or_default();
    match KEPT.into_iter().find(|kept| name.eq_ignore_ascii_case(kept.as_bytes())) {
        Some(REDIRECT) => true,
        Some(_) => {
            facts.existed_before(&Path::new(OsStr::from_bytes(&bytes[..=start])).join(".git"))
        }
        None => false,
    }
}
