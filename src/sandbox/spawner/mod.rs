//! The spawner: a single-threaded process that holds no tenant's data and no host mount, and forks each sandbox's init.

use std::io;
use std::os::fd::OwnedFd;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, setrlimit};
use rustix::thread::CapabilitySet;

use super::init;
use super::message::{FromInit, Spawn};
use super::mount::{NAMESPACE_REMEDY, NAMESPACES, SCRATCH, VIEW};
use super::seccomp::Filters;
use super::tool::Inherited;
use crate::process::{Channel, privileges};
use crate::setup_error::{Error, PRIVILEGES, Step};
use crate::sys::fork;

/// The spawner's `main`. `builtin` is what [`Work::Builtin`](super::Work::Builtin) runs; it gives the exit status.
pub fn spawner_main(builtin: fn() -> i32) -> ! {
    let status = match serve(builtin) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => 1,
        _ => 0,
    };
    std::process::exit(status)
}

fn serve(builtin: fn() -> i32) -> io::Result<()> {
    fork::close_inherited()?;
    let channel = Channel::from_stdin()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let filters = prepare();
    channel.send(&filters.as_ref().map(drop), &[])?;
    let inherited = Inherited { filters: filters.map_err(io::Error::other)?, builtin };
    // Each child closes its own copy.
    let mut channel = Some(channel);
    while let Some((request, mut fds)) = channel.as_ref().map(Channel::receive).transpose()? {
        let reply = Channel::from(fds.remove(0));
        // A supervisor that has lost interest needs no answer.
        let _ = match request {
            Spawn::Sandbox { unified } => {
                spawn_init(&mut channel, &reply, unified, fds, &inherited)
            }
            Spawn::UserNamespace => spawn_user_namespace(&mut channel, &reply),
        };
    }
    Ok(())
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
    for folder in [VIEW, SCRATCH] {
        std::fs::create_dir(format!(".{folder}"))?;
    }
    nix::unistd::pivot_root(".", ".")?;
    Ok(umount2(".", MntFlags::MNT_DETACH)?)
}

fn spawn_init(
    own: &mut Option<Channel>,
    reply: &Channel,
    unified: bool,
    mut cgroup: Vec<OwnedFd>,
    inherited: &Inherited,
) -> io::Result<()> {
    let folder = cgroup.pop_if(|_| unified);
    let cloned = fork::clone_into(NAMESPACES, folder, || {
        drop(own.take());
        init::main(reply, cgroup, inherited)
    });
    match cloned.step_or("make the sandbox's namespaces", NAMESPACE_REMEDY) {
        Ok(_) => Ok(()),
        Err(error) => reply.send(&FromInit::Failed(error), &[]),
    }
}

fn spawn_user_namespace(own: &mut Option<Channel>, reply: &Channel) -> io::Result<()> {
    let cloned = fork::clone_into(CloneFlags::CLONE_NEWUSER, None, || {
        drop(own.take());
        i32::from(reply.receive::<()>().is_ok())
    });
    let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
    reply.send(&cloned.map(|pid| pid.as_raw()).map_err(errno), &[])
}
