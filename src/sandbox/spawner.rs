//! The spawner: a single-threaded process that holds no tenant's data and no host mount, and forks each sandbox's init.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Child, Stdio};
use std::sync::Mutex;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, setrlimit};
use rustix::thread::CapabilitySet;

use super::error::{PRIVILEGES, Step};
use super::message::{News, Spawn};
use super::seccomp::Filters;
use super::{Error, SPAWNER_COMMAND, assemble, init};
use crate::process::{self, Channel, privileges};
use crate::sync::lock;
use crate::sys::fork;

pub(super) const NAMESPACE_REMEDY: &str = "Paddock needs CAP_SYS_ADMIN, no outer seccomp or AppArmor profile against mounts, and a kernel with namespaces";

pub(super) const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWNS
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS);

/// What every sandbox inherits from the spawner.
pub(super) struct Inheritance {
    pub filters: Filters,
    pub builtin: fn() -> i32,
}

/// The supervisor's handle on the spawner, which it starts again if it dies.
pub(super) struct Spawner(Mutex<Option<(Child, Channel)>>);

impl Spawner {
    pub fn start() -> Result<Spawner, Error> {
        Ok(Spawner(Mutex::new(Some(start_process()?))))
    }

    pub fn ask(&self, request: &Spawn, fds: &[BorrowedFd]) -> Result<(), Error> {
        let mut process = lock(&self.0);
        if process.as_ref().is_some_and(|(_, channel)| channel.send(request, fds).is_ok()) {
            return Ok(());
        }
        tracing::warn!("the spawner is gone; starting another");
        end(process.take());
        process.insert(start_process()?).1.send(request, fds).step("reach the spawner")
    }

    pub fn stop(&self) {
        end(lock(&self.0).take());
    }
}

fn end(process: Option<(Child, Channel)>) {
    if let Some((mut child, _)) = process
        && let Err(error) = child.kill().and_then(|()| child.wait())
    {
        tracing::warn!(%error, "cannot end the spawner");
    }
}

fn start_process() -> Result<(Child, Channel), Error> {
    let (ours, theirs) = Channel::pair().step("start the spawner")?;
    let child = process::helper(SPAWNER_COMMAND, theirs).stderr(Stdio::null()).spawn();
    let child = child.step("start the spawner")?;
    let prepared = ours
        .receive::<Result<(), Error>>()
        .step("start the spawner")
        .and_then(|(prepared, _)| prepared);
    match prepared {
        Ok(()) => Ok((child, ours)),
        Err(error) => {
            end(Some((child, ours)));
            Err(error)
        }
    }
}

/// The spawner's whole life. `builtin` is what [`Work::Builtin`](super::Work::Builtin) runs; it gives the exit status.
pub fn spawner_main(builtin: fn() -> i32) -> ! {
    let status = match serve(builtin) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => 1,
        _ => 0,
    };
    std::process::exit(status)
}

fn serve(builtin: fn() -> i32) -> io::Result<()> {
    let channel = Channel::from_stdin()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let filters = prepare();
    channel.send(&filters.as_ref().map(drop), &[])?;
    let inheritance = Inheritance { filters: filters.map_err(io::Error::other)?, builtin };
    loop {
        let (request, mut fds) = channel.receive()?;
        let reply = Channel::from(fds.remove(0));
        // A supervisor that has lost interest needs no answer.
        let _ = match request {
            Spawn::Sandbox { unified } => spawn_sandbox(&reply, unified, &fds, &inheritance),
            Spawn::UserNamespace => spawn_user_namespace(&reply),
        };
    }
}

/// Does once what every sandbox would otherwise do for itself.
fn prepare() -> Result<Filters, Error> {
    // The kernel pipes a core to a handler whatever its size limit, unless that is 1.
    let piped = std::fs::read("/proc/sys/kernel/core_pattern")
        .map_or(true, |pattern| pattern.starts_with(b"|"));
    let core = u64::from(piped)
        .min(nix::sys::resource::getrlimit(Resource::RLIMIT_CORE).map_or(0, |limits| limits.1));
    setrlimit(Resource::RLIMIT_CORE, core, core).step("turn off core dumps")?;
    // Init holds a descriptor for each mount until it has attached them all.
    let open_files = nix::sys::resource::getrlimit(Resource::RLIMIT_NOFILE);
    open_files
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most))
        .step("raise the limit on open files")?;
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    nix::sys::prctl::set_name(c"paddockd").step("name the spawner")?;
    fork::reset_signals().and_then(|()| fork::reap_automatically(true)).step("reset signals")?;
    privileges::bound_to(CapabilitySet::empty())
        .step_or("empty the capability bounding set", PRIVILEGES)?;
    privileges::keep_only(privileges::used()).step_or("drop capabilities", PRIVILEGES)?;
    leave_host_mounts().step_or("make a mount namespace", NAMESPACE_REMEDY)?;
    let filters = Filters::compile()?;
    filters.install_allowlist()?;
    Ok(filters)
}

/// With an all but empty mount table to copy, a sandbox costs the same however many mounts the host has.
fn leave_host_mounts() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    mount(Some("paddock"), "/dev", Some("tmpfs"), MsFlags::empty(), Some("size=4k,mode=700"))?;
    nix::unistd::chdir("/dev")?;
    for folder in [assemble::VIEW, assemble::SCRATCH] {
        std::fs::create_dir(format!(".{folder}"))?;
    }
    nix::unistd::pivot_root(".", ".")?;
    Ok(umount2(".", MntFlags::MNT_DETACH)?)
}

fn spawn_sandbox(
    reply: &Channel,
    unified: bool,
    cgroup: &[OwnedFd],
    inheritance: &Inheritance,
) -> io::Result<()> {
    let (folder, tasks) =
        if unified { (cgroup.first().map(AsFd::as_fd), &[][..]) } else { (None, cgroup) };
    let cloned = fork::clone(NAMESPACES, folder, || init::main(reply, tasks, inheritance));
    match cloned.step_or("make the sandbox's namespaces", NAMESPACE_REMEDY) {
        Ok(_) => Ok(()),
        Err(error) => reply.send(&News::Failed(error), &[]),
    }
}

fn spawn_user_namespace(reply: &Channel) -> io::Result<()> {
    let wait = || {
        i32::from(
            fork::close_all_but(&[reply.as_fd()]).and_then(|()| reply.receive::<()>()).is_ok(),
        )
    };
    let cloned = fork::clone(CloneFlags::CLONE_NEWUSER, None, wait);
    let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
    reply.send(&cloned.map(|pid| pid.as_raw()).map_err(errno), &[])
}
