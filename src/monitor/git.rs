//! `protectGit` for what the view does not hold.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Monitor;
use crate::view::{Access, ReadOnly, Refusal};

impl Monitor {
    pub(super) fn refusal(&self, access: Access, path: &Path) -> Option<Refusal> {
        self.scene.view.judge_file(access, path).or_else(|| {
            let layer = self.plan.files.protect_git.as_ref().filter(|_| access != Access::Read)?;
            self.is_guarded_git_file(path).then(|| Refusal::ReadOnly(ReadOnly::Git(layer.clone())))
        })
    }

    /// The view holds the repositories near the top of a grant. This guards those further down, and `commondir` in all.
    fn is_guarded_git_file(&self, path: &Path) -> bool {
        const GIT: &[u8] = b"/.git/";
        // Some file systems take these names in any case.
        let mut bytes = path.as_os_str().as_bytes().to_vec();
        let Some(start) = bytes.windows(GIT.len()).rposition(|part| part.eq_ignore_ascii_case(GIT))
        else {
            return false;
        };
        bytes[start..].make_ascii_lowercase();
        let [git, rest] = [&bytes[..start + GIT.len()], &bytes[start + GIT.len()..]]
            .map(|part| Path::new(OsStr::from_bytes(part)));
        let first = rest.iter().next().and_then(OsStr::to_str);
        self.scene.view.locate(path).is_writable_grant()
            && match first {
                Some("commondir") => true,
                Some("hooks" | "config") => {
                    self.existed_before(&self.scene.resolver(None).resolve(git, true))
                }
                _ => false,
            }
    }
}
