//! What all sandboxes use, and the rights that it takes.

use std::sync::Arc;

use caps::CapSet;
use nix::errno::Errno;

use super::cgroup::CgroupBase;
use super::idmap::Idmaps;
use super::spawner::Spawner;
use crate::egress::Egress;
use crate::monitor::Watcher;
use crate::process::privileges::NEEDED;
use crate::sandbox::landlock;
use crate::setup_error::{Error, Step};

pub(crate) struct Services {
    pub spawner: Spawner,
    pub cgroups: CgroupBase,
    pub idmaps: Idmaps,
    pub egress: Arc<Egress>,
    pub watcher: Arc<Watcher>,
}

impl Services {
    pub fn start() -> Result<Services, Error> {
        check_privileges()?;
        landlock::abi()?;
        Ok(Services {
            // First, since taking one may mean moving this process, which must then have no children.
            cgroups: CgroupBase::claim()?,
            egress: Arc::new(Egress::start().step("start the egress worker")?),
            spawner: Spawner::start()?,
            idmaps: Idmaps::default(),
            watcher: Arc::default(),
        })
    }
}

pub(crate) fn check_privileges() -> Result<(), Error> {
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

/// For a tool that the listener was not allowed to look into.
pub(crate) fn unreadable(cause: Errno) -> Error {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let remedy = if scope.is_ok_and(|scope| scope.trim() == "3") {
        "kernel.yama.ptrace_scope is 3; set it to 2 or less in /etc/sysctl.d, and restart the machine"
    } else {
        "give Paddock CAP_SYS_PTRACE, and let it trace its own processes in any AppArmor, SELinux or seccomp profile"
    };
    Error::unavailable("read a tool's paths and addresses", cause.desc(), remedy)
}
