//! Ruling on writes: the denials that the tripwire cannot see.
//!
//! A call that would fail anyway, such as removing what is not there, goes on to the kernel and is blamed on nothing.

use std::path::Path;

use libc::{O_ACCMODE, O_APPEND, O_CREAT, O_EXCL, O_PATH, O_RDONLY, O_TRUNC};
use nix::errno::Errno;
use rustix::fs::FileType;

use super::caller::Caller;
use super::calls::{FileCall, Name, SET_ID, UNNAMED};
use super::thread::find;
use super::{Errand, Monitor, Ruling, file_size_violation};
use crate::protocol::{Rule, Violation};
use crate::sys::notify::Answer;
use crate::view::{Access, Found, Refusal};

/// An early ruling, to be passed on with `?`.
pub(super) type Check = Result<(), Ruling>;

impl Monitor {
    /// A set-id bit never reaches the kernel, whatever the path turns out to be: files land under a real uid.
    pub(super) fn rule_on_set_id(&self, trap: &Caller, call: Option<&FileCall>) -> Option<Ruling> {
        let (name, mode) = match *call? {
            FileCall::Open { name, flags, mode } if flags & (O_CREAT | UNNAMED) != 0 => {
                (name, mode)
            }
            FileCall::Make { name, mode } | FileCall::Chmod { name, mode } => (name, mode),
            _ => return None,
        };
        if mode & SET_ID == 0 {
            return None;
        }
        let found = match self.find(trap, name) {
            Ok(found) => found,
            Err(failure) => return Some(failure),
        };
        if let Err(Ruling::Answer(Answer::Fail(errno))) =
            self.check(trap, Access::Write, &found, false)
        {
            return Some(Ruling::Answer(Answer::Fail(errno)));
        }
        let is_chmod = matches!(call, Some(FileCall::Chmod { .. }));
        Some(match &found {
            Found::Absent(_) if is_chmod => Ruling::Answer(Answer::Fail(Errno::ENOENT)),
            Found::Present(path, _) if is_chmod && found.kind() == Some(FileType::Directory) => {
                Ruling::Errand(Errand::ChmodFolder { path: path.as_path().into(), mode })
            }
            _ => self.refuse_set_id(
                "chmod",
                &found,
                "may not be made setuid or setgid",
                "leave those bits out of the mode",
            ),
        })
    }

    fn refuse_set_id(&self, operation: &str, found: &Found, reason: &str, remedy: &str) -> Ruling {
        let target = found.path().map_or("a file".into(), Path::to_string_lossy);
        let (message, hint) =
            (format!("Access denied: {target} {reason}"), format!("no policy allows it; {remedy}"));
        self.scene.denials.record(Violation::new(
            Rule::Syscall,
            operation,
            &*target,
            message,
            hint,
        ));
        Ruling::Answer(Answer::Fail(Errno::EPERM))
    }

    pub(super) fn rule_on_files(&mut self, trap: &Caller, call: &FileCall) -> Check {
        match *call {
            FileCall::Look(name, _) => self.connect(&self.find(trap, name)?),
            FileCall::Open { name, flags, .. } => self.open(trap, &self.find(trap, name)?, flags),
            FileCall::Make { name, .. } => self.make(trap, &self.find(trap, name)?),
            FileCall::Alter(name) | FileCall::Chmod { name, .. } => {
                self.check(trap, Access::Write, &self.find(trap, name)?, false)
            }
            FileCall::Resize { name, size } => self.resize(trap, &self.find(trap, name)?, size),
            FileCall::Remove { name, folder } => {
                let found = self.find(trap, name)?;
                self.remove(trap, &found, folder)?;
                self.remove_unplaced(trap, name, &found)
            }
            FileCall::Rename { from, to, flags } => {
                let (old, new) = (self.find(trap, from)?, self.find(trap, to)?);
                self.rename(trap, &old, &new, flags)?;
                self.rename_unplaced(trap, [(from, &old), (to, &new)], flags)
            }
            FileCall::Link { from, to } => {
                self.check(trap, Access::Read, &self.find(trap, from)?, false)?;
                self.make(trap, &self.find(trap, to)?)
            }
        }
    }

    /// A call that cannot be judged fails as the look did, and is blamed on no rule.
    pub(super) fn find(&self, trap: &Caller, name: Name) -> Result<Found, Ruling> {
        let errno = match trap.look(|trap| find(trap, name, self.scene.resolver(Some(trap.tid)))) {
            Ok(Found::Unknown(errno)) => Errno::from_raw(errno.raw_os_error()),
            Ok(found) => return Ok(found),
            Err(errno) => errno,
        };
        Err(Ruling::Answer(Answer::Fail(errno)))
    }

    fn open(&mut self, trap: &Caller, found: &Found, flags: i32) -> Check {
        let creates = flags & O_CREAT != 0;
        let writes = flags & O_ACCMODE != O_RDONLY || flags & O_TRUNC != 0;
        let exists = matches!(found, Found::Present(..));
        if flags & O_PATH != 0 || (exists && (!writes || creates && flags & O_EXCL != 0)) {
            return Ok(());
        }
        if let Found::Present(path, _) = found
            && let Some(refusal) = self.refusal(Access::Write, path)
        {
            // A read-only mount does not stop a write to a device or a pipe, and no folder can be opened for one.
            let is_file = found.kind().is_none_or(|kind| kind == FileType::RegularFile)
                // A built-in tool is refused when it names the file, so that the report has that name.
                || (flags & UNNAMED != 0 && !self.builtin);
            return match refusal {
                Refusal::Denied(_) | Refusal::ReadOnly(_) if is_file => {
                    Err(self.refuse(trap, Access::Write, path, &refusal))
                }
                Refusal::Denied(_) => Err(self.refuse(trap, Access::Write, path, &refusal)),
                _ => Ok(()),
            };
        }
        if !exists {
            self.check(trap, Access::Write, found, creates)?;
        }
        if let Found::Absent(path) = found
            && creates
        {
            self.note_created(path);
        }
        // The kernel clears the bits on `write`, but not on a write through a shared mapping.
        if flags & O_ACCMODE == libc::O_RDWR && is_set_id_file(found) {
            let reason = "is setuid or setgid, and may not be changed in place";
            return Err(self.refuse_set_id("write", found, reason, "clear those bits first"));
        }
        self.written.opened(&self.scene, found, flags & O_APPEND != 0 && flags & O_TRUNC == 0);
        Ok(())
    }

    /// The kernel finds no socket under a cover, and says so without asking the tripwire.
    fn connect(&self, found: &Found) -> Check {
        let Found::Present(path, _) = found else { return Ok(()) };
        self.scene.view.judge(Access::Read, path).map_or(Ok(()), |refusal| {
            self.scene.denials.record(refusal.violation("connect", path));
            Err(Ruling::Answer(Answer::Fail(refusal.errno())))
        })
    }

    fn make(&mut self, trap: &Caller, found: &Found) -> Check {
        if !matches!(found, Found::Present(..)) {
            self.check(trap, Access::Write, found, true)?;
            if let Found::Absent(path) = found {
                self.note_created(path);
            }
        }
        Ok(())
    }

    fn resize(&mut self, trap: &Caller, found: &Found, size: u64) -> Check {
        self.check(trap, Access::Write, found, false)?;
        // A negative size is an ordinary error.
        if let Some(limit) =
            self.plan.quotas.file_size.filter(|&limit| size > limit && size.cast_signed() > 0)
        {
            self.scene.denials.record(file_size_violation(found.path(), limit));
        }
        Ok(())
    }

    /// Refuses an access by where its path lies. With `creates`, the path need not exist, but its folder must.
    pub(super) fn check(
        &self,
        trap: &Caller,
        access: Access,
        found: &Found,
        creates: bool,
    ) -> Check {
        let Some((path, refusal)) =
            found.path().and_then(|path| Some((path, self.refusal(access, path)?)))
        else {
            return Ok(());
        };
        match found {
            // A built-in tool would make the missing folders too.
            Found::Hidden { first, .. } if !(creates && (first == path || self.builtin)) => {
                if self.scene.view.on_host(first).is_some() {
                    self.refuse(trap, access, path, &refusal);
                }
                Err(Ruling::Answer(Answer::Fail(Errno::ENOENT)))
            }
            Found::Absent(_)
                if !(creates && self.scene.resolver(Some(trap.tid)).has_parent(path)) =>
            {
                Ok(())
            }
            _ => Err(self.refuse(trap, access, path, &refusal)),
        }
    }

    /// Reports a refusal, unless it is of a cache that the program does well without.
    pub(super) fn refuse(
        &self,
        trap: &Caller,
        access: Access,
        path: &Path,
        refusal: &Refusal,
    ) -> Ruling {
        let may_be_cache = matches!(refusal, Refusal::ReadOnly(_) | Refusal::Outside);
        let is_quiet = may_be_cache
            && self.scene.habits.is_quiet(access != Access::Read, path, None, trap.tid);
        // The program's names were read from the thread too.
        if !is_quiet && trap.is_waiting() {
            self.scene.denials.record(self.scene.view.violation(refusal, access, path));
        }
        Ruling::Answer(Answer::Fail(refusal.errno()))
    }
}

fn is_set_id_file(found: &Found) -> bool {
    let Found::Present(_, Some(fd)) = found else { return false };
    rustix::fs::fstat(fd).is_ok_and(|status| {
        status.st_mode & SET_ID != 0 && status.st_mode & libc::S_IFMT == libc::S_IFREG
    })
}
