//! A text worker's process. It has no privilege, no file and no network, and answers one tenant's jobs in turn.
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::io::{self, ErrorKind};

use landlock::{ABI, Access, AccessNet};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use crate::process::worker::{COMMAND, Job, Worker};
use crate::process::{Channel, confine};
use crate::{authorship, mask, survey};

const MAX_MEMORY: u64 = 4 << 30;

/// The channel, the allocator, and the keys of hash tables.
#[rustfmt::skip]
const CALLS: &[i64] = {
    use libc::*;
    &[
        SYS_recvfrom, SYS_sendmsg, SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_madvise, SYS_futex,
        SYS_getrandom, SYS_rt_sigreturn, SYS_restart_syscall, SYS_exit, SYS_exit_group,
    ]
};

/// Call it first in `main`, with the program's arguments. If this process was started as a text worker, it never returns.
///
/// In a program that does not call it, the supervisor does the workers' jobs itself.
pub fn dispatch(arguments: &[OsString]) {
    if arguments.get(1).is_none_or(|word| word != COMMAND) {
        return Worker::make_available();
    }
    // The channel is never dropped, since the filter has no `close`.
    let status =
        match Channel::from_stdin().map(std::mem::ManuallyDrop::new).and_then(|it| serve(&it)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
            _ => 1,
        };
    std::process::exit(status)
}

fn serve(channel: &Channel) -> io::Result<()> {
    let confined = confine().map_err(|error| error.to_string());
    channel.send(&confined, &[])?;
    confined.map_err(io::Error::other)?;
    let mut finder = mask::Finder::default();
    loop {
        let mut request = channel.receive_bytes(usize::MAX)?;
        let reply = match request.pop() {
            Some(job) if job == Job::FindValues as u8 => finder.answer(&request),
            Some(job) if job == Job::ParseGitConfig as u8 => {
                Some(survey::answer_git_config(&request))
            }
            Some(job) if job == Job::ListGitConfig as u8 => {
                Some(survey::answer_git_entries(&request))
            }
            Some(job) if job == Job::ParseGitIndex as u8 => {
                Some(authorship::answer_index(&request))
            }
            Some(job) if job == Job::MatchGitIgnore as u8 => {
                Some(authorship::answer_ignored(&request))
            }
            _ => None,
        };
        channel.send_bytes(&reply.ok_or(ErrorKind::InvalidData)?)?;
    }
}

fn confine() -> Result<(), confine::Error> {
    confine::step("set its limits", || {
        // It would inherit the supervisor's protection from the OOM killer.
        std::fs::write("/proc/self/oom_score_adj", "1000")?;
        let most = getrlimit(Resource::RLIMIT_AS)?.0.min(MAX_MEMORY);
        Ok(setrlimit(Resource::RLIMIT_AS, most, most)?)
    })?;
    confine::drop_privileges(c"paddock-text")?;
    // A change of user clears it. If the supervisor has died already, the channel is closed and no job comes.
    confine::step("tie itself to the supervisor", || Ok(prctl::set_pdeathsig(Signal::SIGKILL)?))?;
    confine::restrict_files(&[], AccessNet::from_all(ABI::V6))?;
    confine::restrict_calls(CALLS, || Ok(Vec::new()))
}
