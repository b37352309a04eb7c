//! The tool process: it confines itself, waits for its call, and becomes the command.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::error::Step;
use super::landlock::Rules;
use super::message::{News, Run};
use super::spawner::Inheritance;
use super::{Error, Work};
use crate::process::Channel;
use crate::protocol::printable;
use crate::sys::fork;

/// A shell's statuses for a command that cannot be run, and for one that cannot be found.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;
/// The usual soft limit. Programs that use `select` break above it, and the others raise it themselves.
const OPEN_FILES: u64 = 1024;

/// What init hands over.
pub(super) struct Launch<'a> {
    pub news: &'a Channel,
    pub run: Channel,
    pub init: OwnedFd,
    pub rules: Rules,
    pub file_size: Option<u64>,
}

pub(super) fn main(launch: Launch, inheritance: &Inheritance) -> i32 {
    let news = launch.news;
    match prepare(launch, inheritance) {
        Ok(run) => start(run, inheritance.builtin),
        Err(error) => {
            // If this fails too, the supervisor is gone.
            let _ = news.send(&News::Failed(error), &[]);
            CANNOT_RUN
        }
    }
}

fn prepare(launch: Launch, inheritance: &Inheritance) -> Result<Run, Error> {
    rustix::process::setsid().step("start a session")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).step("limit open files")?;
    if let Some(size) = launch.file_size {
        setrlimit(Resource::RLIMIT_FSIZE, size, size).step("limit file size")?;
    }
    warm_lookups();
    launch.rules.enforce()?;
    let listener = inheritance.filters.install_traps(launch.file_size)?;
    launch
        .news
        .send(&News::Ready, &[launch.init.as_fd(), listener.as_fd()])
        .step("report the sandbox ready")?;
    drop((listener, launch.init));

    let (run, stdio): (Run, _) = launch.run.receive().step("receive the call")?;
    let [stdin, stdout, stderr] = &stdio[..] else {
        return Err(Error::unavailable(
            "receive the call",
            "its streams are missing",
            super::error::DOCTOR,
        ));
    };
    dup2_stdin(stdin)
        .and_then(|()| dup2_stdout(stdout))
        .and_then(|()| dup2_stderr(stderr))
        .step("connect stdio")?;
    if run.terminal {
        rustix::process::ioctl_tiocsctty(stdin).step("take the terminal")?;
    }
    drop((stdio, launch.run));
    setrlimit(Resource::RLIMIT_NOFILE, OPEN_FILES.min(most), most).step("limit open files")?;
    fork::close_all_but(&[]).step("close Paddock's descriptors")?;
    Ok(run)
}

/// Every program's start asks the tripwire about these, so the answers are cached before the call comes.
fn warm_lookups() {
    for path in ["/bin/", "/lib/", "/lib64/", "/etc/ld.so.preload"] {
        let _ = rustix::fs::stat(path);
    }
}

fn start(run: Run, builtin: fn() -> i32) -> i32 {
    let cwd = run.cwd.to_path();
    if let Err(error) = std::env::set_current_dir(&cwd) {
        complain(&format!("cannot start in {}: {error}", cwd.display()));
        return CANNOT_RUN;
    }
    let Work::Command(argv) = &run.work else {
        let status = builtin();
        return if io::stdout().flush().is_ok() { status } else { CANNOT_RUN };
    };
    let Some((program, args)) = argv.split_first() else { return NOT_FOUND };
    let error = Command::new(program).args(args).env_clear().envs(&run.env).exec();
    if error.kind() != io::ErrorKind::NotFound {
        complain(&format!("{program}: {error}"));
        return CANNOT_RUN;
    }
    let searched = run.env.get("PATH").filter(|_| !program.contains('/'));
    let searched = searched.map(|path| format!(" (PATH is {path})")).unwrap_or_default();
    complain(&format!(
        "{program}: command not found in the sandbox{searched}; if the host has it, add its folder to \
         filesystem.readOnlyPaths and to env.PATH"
    ));
    NOT_FOUND
}

fn complain(text: &str) {
    let _ = writeln!(io::stderr(), "paddock: {}", printable(text));
}
