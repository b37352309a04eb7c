//! Building a sandbox in its namespaces, up to a tool process that waits for its command.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Signal, pidfd_send_signal};

use super::cgroup::{Cgroup, Counters, SessionGroups};
use super::mounts::{Mounts, make_mounts};
use super::namespaces::Namespaces;
use super::poll::wait_for;
use super::services::Services;
use super::spec::Spec;
use crate::denial::QuotaDenial;
use crate::monitor::{Tripwire, Watch};
use crate::policy::plan::Quotas;
use crate::process::Channel;
use crate::sandbox::message::FromInit;
use crate::setup_error::{DOCTOR, Error, Step};
use crate::survey::Owner;
use crate::sys::notify::Listener;

/// Past this, init is taken to hang, as on a dead network file system.
const INIT_TIME: Duration = Duration::from_secs(60);

/// A sandbox as its thread holds it. Here and in [`Layers`], the order of the fields is the order of teardown.
pub(crate) struct Created {
    pub channel: Channel,
    pub layers: Layers,
}

pub(crate) struct Layers {
    /// Closed before init is waited for: a request that is never answered would leave its thread unkillable.
    pub tripwire: Tripwire,
    pub listener: Listener,
    pub init: Init,
    pub scratch: Arc<OwnedFd>,
    pub counters: Counters,
    /// What building it cost, which is not the call's.
    pub cpu_at_rest: Duration,
    pub watch: Watch,
    pub session: Option<SessionGroups>,
    pub cgroup: Cgroup,
}

/// Init's pidfd. Dropping it kills the sandbox and waits until it is gone.
pub(crate) struct Init(pub Arc<OwnedFd>);

impl Drop for Init {
    fn drop(&mut self) {
        if pidfd_send_signal(&self.0, Signal::KILL).is_ok() {
            wait_for([Some(self.0.as_fd())], Some(INIT_TIME));
        }
    }
}

/// The way to start commands in a sandbox.
pub(crate) struct Entrance {
    /// To the tool process.
    pub channel: Channel,
    /// To a session's mounter.
    pub mounter: Option<Channel>,
    pub user: Owner,
    pub terminals: Option<OwnedFd>,
    pub ran_as_owner: bool,
}

/// `alarm` is called with a protected path that the host has replaced. `meanwhile` runs while init mounts the view.
pub(crate) fn create<T>(
    services: &Services,
    spec: &Spec,
    namespaces: Namespaces,
    alarm: Arc<dyn Fn(&Path) + Send + Sync>,
    meanwhile: impl FnOnce(Owner) -> Result<T, Error>,
) -> Result<(Created, Entrance, T), Error> {
    // In this order, so that on a failure the cgroup goes last.
    let Namespaces { cgroup, counters, channel, fuse, skeleton } = namespaces;
    let watch = services.watcher.watch(&spec.view, alarm);
    let watch = watch.step_or(
        "watch protected paths",
        "raise fs.inotify.max_user_watches and max_user_instances",
    )?;
    let mut tripwire = Tripwire::new(fuse, spec.view.clone(), spec.matcher.clone());
    if spec.session {
        tripwire.expect_covers();
    }
    let Mounts { config, mut trees, scratch, terminals, ran_as_owner } =
        make_mounts(spec, services, &cgroup)?;
    tripwire.set_user(config.user.uid, config.user.gid);
    let (commands, tool_end) = Channel::pair().step("make the tool's channel")?;
    let mounter =
        spec.session.then(Channel::pair).transpose().step("make the mounter's channel")?;
    let (mounter, mounter_end) = mounter.unzip();
    let own = [tool_end.as_fd(), skeleton.as_fd(), scratch.as_fd()].into_iter();
    let fds = own.chain(mounter_end.iter().map(AsFd::as_fd)).chain(trees.iter().map(AsFd::as_fd));
    // If init has already failed, its own message says more than this one's error.
    let _ = channel.send(&config, &fds.collect::<Vec<_>>());
    // A session's starter and mounter are not the tool's.
    let processes = spec.quotas.processes.map(|it| it.saturating_add(2 * u64::from(spec.session)));
    // While init wakes up. No tool runs before this function has returned.
    cgroup.folders.limit(&Quotas { processes, ..spec.quotas }).map_err(|error| {
        match spec.quotas.memory {
            // v1 refuses a limit below what init has taken already.
            Some(limit) if counters.peak_memory() >= limit => {
                Error::Refused(QuotaDenial::Memory(limit).violation().into())
            }
            _ => error,
        }
    })?;
    let done = meanwhile(config.user)?;

    let (init, listener) = await_ready(&channel, &mut tripwire)
        .map_err(|error| counters.starvation(spec.quotas.memory).unwrap_or(error))?;
    let (init, terminals) = (Arc::new(init), terminals.map(|index| trees.swap_remove(index)));
    let entrance =
        Entrance { channel: commands, mounter, user: config.user, terminals, ran_as_owner };
    let layers = Layers {
        tripwire,
        listener: Listener::new(listener),
        init: Init(init),
        scratch: scratch.into(),
        cpu_at_rest: counters.cpu(),
        counters,
        watch,
        session: None,
        cgroup,
    };
    Ok((Created { channel, layers }, entrance, done))
}

/// Serves the lookups of init or of the mounter, until it has something to say on `channel`.
pub(crate) fn await_message(channel: &Channel, tripwire: &mut Tripwire) -> Result<(), Error> {
    loop {
        let retry = tripwire.next_retry();
        match wait_for([Some(channel.as_fd()), Some(tripwire.as_fd())], retry.or(Some(INIT_TIME))) {
            [true, _] => return Ok(()),
            [_, is_ready] if is_ready || retry.is_some() => {
                tripwire.serve().step("serve the tripwire")?
            }
            _ => {
                return Err("it hangs")
                    .step_or("build the sandbox", "check the granted file systems");
            }
        }
    }
}

/// Gives init's pidfd and the listener.
fn await_ready(channel: &Channel, tripwire: &mut Tripwire) -> Result<(OwnedFd, OwnedFd), Error> {
    await_message(channel, tripwire)?;
    match channel.receive().step_or("build the sandbox", "its init was killed; call again")? {
        (FromInit::Failed(error), _) => Err(error),
        (_, fds) => <[OwnedFd; 2]>::try_from(fds)
            .map(Into::into)
            .or(Err("init said something else"))
            .step_or("build the sandbox", DOCTOR),
    }
}
