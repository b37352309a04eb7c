//! What the kernel would answer outside a sandbox to a change that it too would refuse.
//!
//! Programs act on the error: most fall back to reading after EACCES, and give up after EROFS.

use std::path::Path;

use libc::{O_ACCMODE, O_APPEND, O_RDWR, O_TRUNC};
use nix::errno::Errno;
use rustix::fs::{FileType, fstat};

use super::calls::{FileCall, UNNAMED, decode};
use super::state::CallState;
use crate::sys::notify::Trap;
use crate::view::{Entry, Found, Role};

pub(super) struct Native {
    pub errno: Errno,
    /// The call only finds out what it may do, so no rule is blamed.
    pub is_probe: bool,
}

/// How the user that the tool stands for is placed towards a file, as far as its mode tells.
struct Standing {
    owns: bool,
    may_write: bool,
    is_folder: bool,
}

/// For a trapped call that is refused on `path`. None if that user could have made it.
pub(super) fn natively(state: &CallState, trap: &Trap, path: &Path) -> Option<Native> {
    let refused = |errno| Native { errno, is_probe: false };
    let probe = |errno| Native { errno, is_probe: true };
    let in_folder = || {
        let folder = standing(state, path.parent()?)?;
        (!folder.may_write).then_some(Errno::EACCES)
    };
    match (decode(trap)?, standing(state, path)) {
        (FileCall::Remove { folder: false, .. }, Some(file)) if file.is_folder => {
            Some(probe(in_folder().unwrap_or(Errno::EISDIR)))
        }
        (FileCall::Open { flags, .. }, Some(file)) => {
            let is_probe = flags & (O_ACCMODE | O_TRUNC | O_APPEND | UNNAMED) == O_RDWR;
            (!file.may_write).then_some(Native { errno: Errno::EACCES, is_probe })
        }
        (FileCall::Resize { .. }, Some(file)) => (!file.may_write).then(|| refused(Errno::EACCES)),
        (FileCall::Alter(_), Some(file)) if needs_only_writing(trap) => {
            (!file.may_write && !file.owns).then(|| refused(Errno::EACCES))
        }
        (FileCall::Alter(_) | FileCall::Chmod { .. }, Some(file)) => {
            (!file.owns).then(|| refused(Errno::EPERM))
        }
        _ => in_folder().map(refused),
    }
}

/// None if nothing is seen at `path`.
fn standing(state: &CallState, path: &Path) -> Option<Standing> {
    let view = &state.view;
    let Found::Present(_, file) = state.resolver(None).resolve(path, false) else {
        return None;
    };
    let spot = view.locate(path);
    let (Some(file), Some(Entry::Host(_, role))) = (file, spot.entry()) else {
        // Paddock serves it, as root's.
        let is_folder = spot.node.is_some_and(|node| node.shown && node.is_folder());
        let is_made_up = matches!(spot.entry(), Some(Entry::MadeUp { folder: false, .. }));
        let is_served =
            spot.is_skeleton() || is_made_up && view.locate(path.parent()?).is_skeleton();
        return is_served.then_some(Standing { owns: false, may_write: false, is_folder });
    };
    let status = fstat(file).ok()?;
    let owns = match role {
        Role::Grant { .. } => [status.st_uid, 0].contains(&view.owner),
        Role::Folder { .. } => true,
        Role::Runtime | Role::Device => false,
    };
    // The user may be in any group.
    let may_write = status.st_mode & if owns { 0o200 } else { 0o022 } != 0;
    let is_folder = FileType::from_raw_mode(status.st_mode) == FileType::Directory;
    Some(Standing { owns, may_write, is_folder })
}

/// Whether a call that alters a file is open to whoever may write it: one that sets an attribute, or the times to now.
#[allow(non_upper_case_globals, reason = "libc's names")]
fn needs_only_writing(trap: &Trap) -> bool {
    use libc::*;
    match trap.nr {
        SYS_setxattr | SYS_lsetxattr | SYS_removexattr | SYS_lremovexattr => true,
        SYS_utimensat => trap.args[2] == 0,
        #[cfg(target_arch = "x86_64")]
        SYS_utime | SYS_utimes => trap.args[1] == 0,
        _ => false,
    }
}
