//! Holding `fallocate` to the file size limit.
//!
//! The kernel's limit is on a file's length, so blocks past its end are free of it. Every ruling here rests on the
//! registers alone: the path only labels the report.

use libc::{FALLOC_FL_COLLAPSE_RANGE, FALLOC_FL_INSERT_RANGE, FALLOC_FL_PUNCH_HOLE};
use nix::errno::Errno;

use super::caller::Caller;
use super::calls::Name;
use super::files::Check;
use super::{Monitor, Ruling, file_size_violation};
use crate::protocol::{Rule, Violation};
use crate::sys::notify::Answer;

impl Monitor {
    pub(super) fn allocate(&self, trap: &Caller) -> Check {
        let [fd, mode, offset, length, ..] = trap.args;
        let has = |bits: i32| mode as i32 & bits != 0;
        let Some(limit) = self.plan.quotas.file_size else { return Ok(()) };
        // The kernel refuses a negative range, and either of these modes together with one that allocates.
        if offset.cast_signed() < 0
            || length.cast_signed() <= 0
            || has(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)
        {
            return Ok(());
        }
        // ext4 moves a file's blocks past the limit this way, and the room that they leave can be filled again.
        if has(FALLOC_FL_INSERT_RANGE) {
            let name = "fallocate(FALLOC_FL_INSERT_RANGE)";
            let message = format!("Access denied: the system call {name} is not allowed");
            let hint = "it cannot be held to resources.maxFileSize; write a new file instead";
            self.scene.denials.record(Violation::new(Rule::Syscall, "call", name, message, hint));
            return Err(Ruling::Answer(Answer::Fail(Errno::EOPNOTSUPP)));
        }
        if offset + length <= limit {
            return Ok(());
        }
        let file = self.find(trap, Name::Descriptor(fd as i32))?;
        self.scene.denials.record(file_size_violation(file.path(), limit));
        Err(Ruling::Answer(Answer::Fail(Errno::EFBIG)))
    }
}
