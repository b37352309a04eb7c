//! Keeping a worker alive, from the supervisor's side.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::{WORKER_COMMAND, wire};
use crate::process::{Channel, helper};
use crate::sync::lock;

/// A worker that takes longer than this over a message is not working.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// The pause before a killed worker is replaced, unless a call needs one sooner.
const RESTART_DELAY: Duration = Duration::from_millis(200);

/// The egress worker. It starts when a call first uses the network, and ends when this is dropped or the supervisor dies.
pub struct Egress {
    worker: Arc<Worker>,
}

#[derive(Default)]
struct Worker {
    /// The socket that is its stdin.
    control: Mutex<Option<Channel>>,
    is_one_agents: bool,
}

impl Egress {
    /// Starts no process yet.
    pub fn start() -> io::Result<Egress> {
        Ok(Egress { worker: Arc::default() })
    }

    /// One that no other agent shares.
    pub(crate) fn of_one_agent() -> Egress {
        Egress { worker: Worker { is_one_agents: true, ..Worker::default() }.into() }
    }

    /// Has a worker on its way, for a call that is about to be attached.
    pub(crate) fn start_worker(&self) -> io::Result<()> {
        let mut control = self.worker.control();
        if control.is_none() {
            *control = Some(self.worker.spawn()?);
        }
        Ok(())
    }

    /// Hands a new call to the worker, starting one if none is alive.
    pub(super) fn attach(&self, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut control = self.worker.control();
        match control.as_ref().map(|control| control.send(&wire::Attach, descriptors)) {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if !is_gone(&error) => Err(error),
            _ => control.insert(self.worker.spawn()?).send(&wire::Attach, descriptors),
        }
    }
}

impl Worker {
    fn control(&self) -> MutexGuard<'_, Option<Channel>> {
        lock(&self.control)
    }

    fn spawn(self: &Arc<Self>) -> io::Result<Channel> {
        let (ours, theirs) = Channel::pair()?;
        set_socket_timeout(&ours, Timeout::Send, Some(PATIENCE))?;
        // With no search domains, the name that was checked is the only one looked up.
        let mut command = helper(WORKER_COMMAND, theirs);
        command.current_dir("/").env("LOCALDOMAIN", ".");
        let child = command.envs(self.is_one_agents.then_some((wire::ONE_AGENT, "1"))).spawn()?;
        let worker = Arc::downgrade(self);
        std::thread::Builder::new()
            .name("egress-reaper".into())
            .spawn(move || reap(child, &worker))?;
        Ok(ours)
    }
}

/// Reaps the worker. One that was killed is replaced; one that gave up by itself is tried again by the next call.
fn reap(mut child: Child, worker: &Weak<Worker>) {
    let Some(status) = child.wait().ok().filter(|status| !status.success()) else { return };
    tracing::warn!(
        "the egress worker ended ({status}); the connections that it carried were reset"
    );
    if status.signal().is_none() {
        return;
    }
    std::thread::sleep(RESTART_DELAY);
    let Some(worker) = worker.upgrade() else { return };
    let mut control = worker.control();
    if control.as_ref().is_none_or(Channel::is_hung_up) {
        let started = worker.spawn();
        *control = started
            .inspect_err(|error| tracing::error!("cannot restart the egress worker: {error}"))
            .ok();
    }
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}
