//! The part of a sandbox that no policy shapes: its cgroup, its init in new namespaces, and its tripwire's mount.

use std::os::fd::{AsFd, OwnedFd};

use super::cgroup::Cgroup;
use super::counters::Counters;
use super::error::Step;
use super::materials::mount_tripwire;
use super::message::Spawn;
use super::{Error, Shared};
use crate::process::Channel;

/// An init that waits for its blueprint. It ends when the channel closes, so the fields are in the order of teardown.
pub(super) struct Shell {
    pub channel: Channel,
    pub fuse: OwnedFd,
    pub skeleton: OwnedFd,
    pub counters: Counters,
    pub cgroup: Cgroup,
}

impl Shell {
    /// Returns while the spawner is still making the namespaces.
    pub fn start(shared: &Shared) -> Result<Shell, Error> {
        let cgroup = Cgroup::create(shared.cgroups.next_group())?;
        let (channel, theirs) = Channel::pair().step("make the sandbox's channel")?;
        let entrances = cgroup.entrances()?;
        let fds: Vec<_> =
            [theirs.as_fd()].into_iter().chain(entrances.iter().map(AsFd::as_fd)).collect();
        shared.spawner.ask(&Spawn::Sandbox { unified: shared.cgroups.is_unified() }, &fds)?;
        let (counters, (fuse, skeleton)) = (cgroup.counters()?, mount_tripwire()?);
        Ok(Shell { channel, fuse, skeleton, counters, cgroup })
    }
}
