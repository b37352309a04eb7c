//! Trying each layer by itself, so that one failure does not hide the next.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use caps::CapSet;
use nix::errno::Errno;
use rustix::mount::MountAttrFlags;

use super::assemble::{HARMLESS, copy_tree, new_mount};
use super::cgroup::Cgroup;
use super::cgroup_base::CgroupBase;
use super::error::Step;
use super::idmap::{self, Idmaps};
use super::landlock::{self, Rules};
use super::materials::mount_tripwire;
use super::seccomp::Filters;
use super::spawner::{NAMESPACE_REMEDY, NAMESPACES, Spawner};
use super::{Error, Owner, SPAWNER_COMMAND};
use crate::policy::plan::Quotas;
use crate::process::Channel;
use crate::process::privileges::NEEDED;
use crate::sys::mount::restrict_tree;
use crate::sys::notify::Trap;

/// One layer, tried for real by [`probe`].
#[derive(Clone, Debug)]
pub struct Probe {
    /// `privileges`, `namespaces`, `mounts`, `fuse`, `idmap`, `landlock`, `seccomp`, `ptrace` or `cgroup`.
    pub layer: &'static str,
    /// What was found (`ABI 6`, `v2`), or the cause and the remedy.
    pub result: Result<String, (String, String)>,
}

/// Tries each layer.
pub fn probe() -> Vec<Probe> {
    // The cgroup comes first: taking one may mean moving this process, which must then have no children.
    let layers: [(_, fn() -> _); 9] = [
        ("privileges", || check_privileges().map(|()| "root".into())),
        ("cgroup", cgroup),
        ("namespaces", namespaces),
        ("mounts", mounts),
        ("fuse", || mount_tripwire().map(|_| "mounted".into())),
        ("idmap", idmap),
        ("landlock", landlock),
        ("seccomp", seccomp),
        ("ptrace", ptrace),
    ];
    let explain = |error| match error {
        Error::Unavailable { step, cause, remedy } => (format!("cannot {step}: {cause}"), remedy),
        other => (other.to_string(), String::new()),
    };
    // Each has a thread of its own, which takes its namespaces and filters away with it.
    let alone = |layer: fn() -> Result<String, Error>| {
        std::thread::spawn(layer).join().or(Err("it panicked")).step("try it")?
    };
    layers
        .into_iter()
        .map(|(layer, run)| Probe { layer, result: alone(run).map_err(explain) })
        .collect()
}

pub(super) fn check_privileges() -> Result<(), Error> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::unavailable(
            "build sandboxes",
            "this needs root",
            "run it with sudo, or call the paddock service",
        ));
    }
    let held = caps::read(None, CapSet::Effective).step("read capabilities")?;
    let missing: Vec<_> =
        NEEDED.iter().filter(|needed| !held.contains(needed)).map(ToString::to_string).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let cause = format!("this process lacks {}", missing.join(", "));
    Err(Error::unavailable(
        "build sandboxes",
        cause,
        "add that to its container (--cap-add) or its unit",
    ))
}

fn namespaces() -> Result<String, Error> {
    nix::sched::unshare(NAMESPACES | nix::sched::CloneFlags::CLONE_NEWCGROUP)
        .step_or("make namespaces", NAMESPACE_REMEDY)?;
    Ok("mount, PID, network, IPC, UTS, cgroup".into())
}

fn mounts() -> Result<String, Error> {
    for kind in ["tmpfs", "proc", "devpts"] {
        new_mount(kind, &[], MountAttrFlags::empty())
            .step_or(format_args!("mount {kind}"), NAMESPACE_REMEDY)?;
    }
    Spawner::start()?.stop();
    Ok("tmpfs, proc, devpts, pivot_root".into())
}

/// Whether a file system takes an idmap is no reason to fail: calls there run as the workspace's owner.
fn idmap() -> Result<String, Error> {
    let spawner = Spawner::start()?;
    let map = Idmaps::default().get(&spawner, Owner { uid: 0, gid: 0 }, Owner { uid: 1, gid: 1 });
    spawner.stop();
    let map = map.step_or("make an idmap", idmap::REMEDY)?;
    let takes = |tree: std::io::Result<std::os::fd::OwnedFd>| {
        if tree.and_then(|tree| restrict_tree(tree.as_fd(), HARMLESS, Some(map.as_fd()))).is_ok() {
            "yes"
        } else {
            "no"
        }
    };
    let here = std::fs::File::open(".").and_then(|folder| copy_tree(folder.as_fd()));
    Ok(format!(
        "current folder: {}, tmpfs: {}",
        takes(here),
        takes(new_mount("tmpfs", &[], HARMLESS))
    ))
}

fn landlock() -> Result<String, Error> {
    Rules::new()?.enforce()?;
    if std::fs::read_dir("/").is_ok() {
        return Err(Error::unavailable(
            "rely on Landlock",
            "it refused nothing",
            "report this with the kernel's version",
        ));
    }
    Ok(format!("ABI {}", landlock::abi()?))
}

fn seccomp() -> Result<String, Error> {
    let filters = Filters::compile()?;
    filters.install_allowlist()?;
    filters.install_traps(None).map(|_| "allowlist and listener".into())
}

/// The listener looks into a tool with the rights of a debugger, which a security module can withhold even from root.
fn ptrace() -> Result<String, Error> {
    // A spawner that is asked for nothing waits until its channel closes.
    let (ours, theirs) = Channel::pair().step("start a process")?;
    let mut child = Command::new("/proc/self/exe")
        .arg0("paddockd")
        .arg(SPAWNER_COMMAND)
        .stdin(theirs.as_fd().try_clone_to_owned().step("start a process")?)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .step("start a process")?;
    drop(theirs);
    let thread = Trap { tid: child.id(), nr: 0, args: [0; 6] };
    let look = || {
        // It has started once it says how its set-up went, which other layers judge.
        let _started = ours.receive::<Result<(), Error>>()?;
        // The kernel decides whether memory may be read before it looks for the address.
        match thread.read(0, &mut [0]) {
            Err(error) if error.raw_os_error() != Some(libc::EFAULT) => return Err(error),
            _ => std::fs::read_link(format!("/proc/{}/cwd", thread.tid))?,
        };
        thread.descriptor(0)
    };
    let seen = look();
    child.kill().and_then(|()| child.wait()).step("end a process")?;
    seen.map_err(|error| unreadable(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)))?;
    Ok("a tool's memory, folders and descriptors can be read".into())
}

/// For a tool that the listener was not allowed to look into.
pub(super) fn unreadable(cause: Errno) -> Error {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let remedy = if scope.is_ok_and(|scope| scope.trim() == "3") {
        "kernel.yama.ptrace_scope is 3; set it to 2 or less in /etc/sysctl.d, and restart the machine"
    } else {
        "give Paddock CAP_SYS_PTRACE, and let it trace its own processes in any AppArmor, SELinux or seccomp profile"
    };
    Error::unavailable("read a tool's paths and addresses", cause.desc(), remedy)
}

fn cgroup() -> Result<String, Error> {
    let base = CgroupBase::claim()?;
    let quotas = Quotas {
        memory: Some(64 << 20),
        processes: Some(8),
        cpu_millis: Some(100),
        ..Quotas::default()
    };
    let group = Cgroup::create(base.next_group())?;
    group.limit(&quotas)?;
    group.counters()?;
    Ok(if base.is_unified() { "v2" } else { "v1" }.into())
}
