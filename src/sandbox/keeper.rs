//! A sandbox's keeper: the supervisor's thread that builds it, waits with it for a call, and tears it down.
//!
//! With a thread each, a tool that floods its tripwire or listener keeps only its own keeper busy.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, pidfd_send_signal};
use tokio::sync::oneshot;

use super::call::Call;
use super::cgroup::Cgroup;
use super::counters::Counters;
use super::error::{DOCTOR, Step};
use super::mailbox::{Letter, Mailbox};
use super::materials::{Materials, gather};
use super::message::News;
use super::shell::Shell;
use super::stdio::Stdio;
use super::{Error, Owner, Shared, Spec, quota};
use crate::monitor::{Tripwire, Watch};
use crate::process::Channel;
use crate::sys::notify::Listener;

/// How long a spare waits for a call. It holds its grants open, which keeps their file systems from being unmounted.
const SPARE_LIFE: Duration = Duration::from_secs(60);
/// Past this, a build is taken to hang, as on a dead network file system.
const BUILD_TIME: Duration = Duration::from_secs(60);
/// Teardown and the next spare wait this long, to leave the cores to the result on its way out.
const AFTER_RESULT: Duration = Duration::from_millis(1);

/// A sandbox that is built and waiting, as the launcher needs it.
pub(super) struct Ready {
    pub run: Channel,
    pub init: Arc<OwnedFd>,
    pub user: Owner,
    pub pipes: Stdio,
    pub terminals: Option<OwnedFd>,
    pub ran_as_owner: bool,
}

/// The keeper's side of a sandbox. The order of the fields is the order of teardown.
pub(super) struct Sandbox {
    pub channel: Channel,
    /// Closed before init is waited for: a request that is never answered would leave its thread unkillable.
    pub tripwire: Tripwire,
    pub listener: Listener,
    pub init: Init,
    pub scratch: Arc<OwnedFd>,
    pub counters: Counters,
    /// What building it cost, which is not the call's.
    pub cpu_at_rest: Duration,
    _watch: Watch,
    _cgroup: Cgroup,
}

/// Init's pidfd. Dropping it kills the sandbox and waits until it is gone.
pub(super) struct Init(pub Arc<OwnedFd>);

impl Drop for Init {
    fn drop(&mut self) {
        if pidfd_send_signal(&self.0, Signal::KILL).is_ok() {
            wait_for([Some(self.0.as_fd())], Some(BUILD_TIME));
        }
    }
}

/// The keeper's whole life.
pub(super) fn keep(
    shared: &Arc<Shared>,
    spec: &Arc<Spec>,
    mailbox: &Arc<Mailbox>,
    shell: Option<Shell>,
    built: oneshot::Sender<Result<Ready, Error>>,
) {
    let shell = shell.map_or_else(|| Shell::start(shared), Ok);
    let mut sandbox = match shell.and_then(|shell| build(shared, spec, mailbox, shell)) {
        Ok((sandbox, ready)) => match built.send(Ok(ready)) {
            Ok(()) => sandbox,
            Err(_) => return,
        },
        Err(error) => {
            mailbox.spoil();
            return drop(built.send(Err(error)));
        }
    };
    let Some(letters) = wait_for_call(shared, &sandbox, mailbox) else {
        mailbox.spoil();
        return shared.pool.discard(mailbox);
    };
    Call::attend(&mut sandbox, shared, spec, mailbox, letters);
    std::thread::sleep(AFTER_RESULT);
    shared.pool.replenish(shared, spec);
    drop(sandbox);
    shared.pool.keep_shell(shared);
}

fn build(
    shared: &Shared,
    spec: &Spec,
    mailbox: &Arc<Mailbox>,
    shell: Shell,
) -> Result<(Sandbox, Ready), Error> {
    // In this order, so that on a failure the cgroup goes last.
    let Shell { cgroup, counters, channel, fuse, skeleton } = shell;
    cgroup.limit(&spec.quotas).map_err(|error| match spec.quotas.memory {
        // v1 refuses a limit below what init has taken already.
        Some(limit) if counters.peak_memory() >= limit => {
            Error::Refused(Box::new(quota::memory(limit)))
        }
        _ => error,
    })?;
    let alarm = mailbox.clone();
    let watch = shared
        .watcher
        .watch(&spec.view, Arc::new(move |path| alarm.post(Letter::Replaced(path.into()))));
    let watch = watch.step_or(
        "watch protected paths",
        "raise fs.inotify.max_user_watches and max_user_instances",
    )?;
    let mut tripwire = Tripwire::new(fuse, spec.view.clone(), spec.habits.clone());
    let Materials { blueprint, mut trees, scratch, terminals, ran_as_owner } =
        gather(spec, shared)?;
    let (run, tool_end) = Channel::pair().step("make the tool's channel")?;
    let own = [tool_end.as_fd(), skeleton.as_fd(), scratch.as_fd()];
    // If init has already failed, its own message says more than this one's error.
    let _ = channel.send(
        &blueprint,
        &own.into_iter().chain(trees.iter().map(AsFd::as_fd)).collect::<Vec<_>>(),
    );

    let pipes = Stdio::pipes(blueprint.user).step("make the tool's pipes")?;

    let (init, listener) = await_ready(&channel, &mut tripwire)
        .map_err(|error| counters.starvation(spec.quotas.memory).unwrap_or(error))?;
    let (init, terminals) = (Arc::new(init), terminals.map(|index| trees.swap_remove(index)));
    let ready =
        Ready { run, init: init.clone(), user: blueprint.user, pipes, terminals, ran_as_owner };
    let (listener, init, scratch) = (Listener::new(listener), Init(init), Arc::new(scratch));
    Ok((
        Sandbox {
            channel,
            tripwire,
            listener,
            init,
            scratch,
            cpu_at_rest: counters.cpu(),
            counters,
            _watch: watch,
            _cgroup: cgroup,
        },
        ready,
    ))
}

/// Serves init's lookups until it is ready, and gives its pidfd and the listener.
fn await_ready(channel: &Channel, tripwire: &mut Tripwire) -> Result<(OwnedFd, OwnedFd), Error> {
    loop {
        match wait_for([Some(channel.as_fd()), Some(tripwire.as_fd())], Some(BUILD_TIME)) {
            [true, _] => break,
            [_, true] => tripwire.serve().step("serve the tripwire")?,
            _ => {
                return Err(Error::unavailable(
                    "build the sandbox",
                    "it hangs",
                    "check the granted file systems",
                ));
            }
        }
    }
    match channel.receive().step_or("build the sandbox", "its init was killed; call again")? {
        (News::Failed(error), _) => Err(error),
        (_, fds) => <[OwnedFd; 2]>::try_from(fds)
            .map(Into::into)
            .or(Err("init said something else"))
            .step_or("build the sandbox", DOCTOR),
    }
}

/// The letters so far, once one of them starts a call. None if the sandbox is not wanted, has expired or has died.
fn wait_for_call(
    shared: &Shared,
    sandbox: &Sandbox,
    mailbox: &Arc<Mailbox>,
) -> Option<Vec<Letter>> {
    let mut letters = Vec::new();
    loop {
        let [_, ended] =
            wait_for([Some(mailbox.as_fd()), Some(sandbox.channel.as_fd())], Some(SPARE_LIFE));
        letters.extend(mailbox.collect());
        if letters.iter().any(|letter| matches!(letter, Letter::Start { .. })) {
            return Some(letters);
        }
        if ended || letters.iter().any(|letter| matches!(letter, Letter::Close)) {
            return None;
        }
        // Unless a call has just taken it, this posts `Close`.
        shared.pool.discard(mailbox);
    }
}

/// Waits until any of `fds` can be read or has ended, and says which.
pub(super) fn wait_for<const N: usize>(
    fds: [Option<BorrowedFd>; N],
    timeout: Option<Duration>,
) -> [bool; N] {
    poll_for(fds, timeout).map(|events| !events.is_empty())
}

/// The same, with what happened to each.
pub(super) fn poll_for<const N: usize>(
    fds: [Option<BorrowedFd>; N],
    timeout: Option<Duration>,
) -> [PollFlags; N] {
    let mut polled: Vec<_> =
        fds.iter().flatten().map(|&fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let deadline = timeout.map(|timeout| Instant::now() + timeout);
    let mut left = timeout;
    while poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
        == Err(rustix::io::Errno::INTR)
    {
        left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    }
    let mut results = polled.iter().map(PollFd::revents);
    fds.map(|fd| fd.and_then(|_| results.next()).unwrap_or(PollFlags::empty()))
}
