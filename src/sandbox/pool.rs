//! Sandboxes built ahead. A spare is used once, and only by a call whose fresh survey equals the spare's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

use super::error::Step;
use super::keeper::{Ready, keep};
use super::mailbox::{Letter, Mailbox};
use super::shell::Shell;
use super::{Error, Shared, Spec};
use crate::sync::lock;

const MAX_SPARES: usize = 16;
const MAX_ALIKE: usize = 4;
/// A sandbox that takes this long to end hangs on a file system. A shutdown waits this long for the next to end.
const TEARDOWN_TIME: Duration = Duration::from_secs(3);
/// How many such sandboxes an agent may leave behind.
const MAX_STUCK: usize = 256;

/// A claim on a sandbox. Dropping it gives the sandbox up, and stops its call.
pub(super) struct Claim(pub Arc<Mailbox>);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.post(Letter::Close);
    }
}

/// A sandbox that is built, or being built.
pub(super) struct Ordered {
    pub claim: Claim,
    pub built: oneshot::Receiver<Result<Ready, Error>>,
    spec: Arc<Spec>,
}

#[derive(Default)]
pub(super) struct Pool {
    /// Oldest first.
    spares: Mutex<Vec<Ordered>>,
    /// For the next call that finds no spare.
    shell: Mutex<Option<Shell>>,
    no_spares: AtomicBool,
    keepers: Mutex<Keepers>,
    keeper_ended: Condvar,
}

#[derive(Default)]
struct Keepers {
    /// Each with its agent's uid.
    alive: Vec<(u32, Arc<Mailbox>)>,
    closed: bool,
}

/// Takes a keeper off the list however its thread ends.
struct Enrolment(Arc<Shared>, Arc<Mailbox>);

impl Drop for Enrolment {
    fn drop(&mut self) {
        lock(&self.0.pool.keepers).alive.retain(|(_, other)| !Arc::ptr_eq(other, &self.1));
        self.0.pool.keeper_ended.notify_all();
    }
}

impl Pool {
    /// A spare, or else a sandbox that is built on the waiting shell.
    pub fn take(&self, shared: &Arc<Shared>, spec: &Arc<Spec>) -> Result<Ordered, Error> {
        if let Some(spare) = self.take_spare(spec) {
            return Ok(spare);
        }
        // A shell that is only now being started is not waited for.
        let shell = self.shell.try_lock().ok().and_then(|mut shell| shell.take());
        self.order(shared, spec, shell)
    }

    /// Starts building a sandbox.
    pub fn order(
        &self,
        shared: &Arc<Shared>,
        spec: &Arc<Spec>,
        shell: Option<Shell>,
    ) -> Result<Ordered, Error> {
        let mailbox = Arc::new(Mailbox::new().step("make a sandbox's mailbox")?);
        let mut keepers = lock(&self.keepers);
        if keepers.closed {
            return Err(Error::unavailable(
                "build a sandbox",
                "the supervisor is stopping",
                "call again once it is back",
            ));
        }
        let own = keepers.alive.iter().filter(|(uid, _)| *uid == spec.uid);
        if own.filter(|(_, mailbox)| mailbox.closed_for() > TEARDOWN_TIME).count() >= MAX_STUCK {
            let cause =
                format!("{MAX_STUCK} of this agent's sandboxes still wait for a file system");
            return Err(Error::unavailable(
                "build a sandbox",
                cause,
                "mend or unmount it, and call again",
            ));
        }
        keepers.alive.push((spec.uid, mailbox.clone()));
        drop(keepers);
        let (sender, built) = oneshot::channel();
        let (enrolment, own_spec) = (Enrolment(shared.clone(), mailbox.clone()), spec.clone());
        let keeper = move || {
            let Enrolment(shared, mailbox) = &enrolment;
            keep(shared, &own_spec, mailbox, shell, sender);
        };
        std::thread::Builder::new()
            .name("keeper".into())
            .spawn(keeper)
            .step("start a sandbox's thread")?;
        Ok(Ordered { claim: Claim(mailbox), built, spec: spec.clone() })
    }

    fn take_spare(&self, spec: &Spec) -> Option<Ordered> {
        let mut spares = lock(&self.spares);
        spares.retain(|spare| !spare.claim.0.is_spoiled());
        let index = spares.iter().position(|spare| *spare.spec == *spec)?;
        Some(spares.remove(index))
    }

    /// Builds another like one that has just been used.
    pub fn replenish(&self, shared: &Arc<Shared>, spec: &Arc<Spec>) {
        let mut spares = lock(&self.spares);
        if self.no_spares.load(Ordering::Relaxed)
            || spares.iter().filter(|spare| spare.spec == *spec).count() >= MAX_ALIKE
        {
            return;
        }
        // If it cannot be built, the next call finds that out for itself.
        spares.extend(self.order(shared, spec, None));
        if spares.len() > MAX_SPARES {
            spares.remove(0);
        }
    }

    /// Starts a shell, unless one is waiting.
    pub fn keep_shell(&self, shared: &Shared) {
        let mut shell = lock(&self.shell);
        if shell.is_none() && !self.no_spares.load(Ordering::Relaxed) {
            *shell = Shell::start(shared).ok();
        }
    }

    /// Gives up a spare, if it still is one.
    pub fn discard(&self, mailbox: &Arc<Mailbox>) {
        lock(&self.spares).retain(|spare| !Arc::ptr_eq(&spare.claim.0, mailbox));
    }

    pub fn build_ahead(&self, on: bool) {
        self.no_spares.store(!on, Ordering::Relaxed);
    }

    /// Ends every sandbox, and waits for its teardown.
    pub fn close(&self) {
        self.build_ahead(false);
        drop(lock(&self.shell).take());
        let mut keepers = lock(&self.keepers);
        keepers.closed = true;
        keepers.alive.iter().for_each(|(_, mailbox)| mailbox.post(Letter::Close));
        while let left @ 1.. = keepers.alive.len() {
            let waited = self
                .keeper_ended
                .wait_timeout_while(keepers, TEARDOWN_TIME, |it| it.alive.len() == left);
            let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                return tracing::warn!(
                    "some sandboxes did not end; the next start removes their cgroups"
                );
            }
            keepers = guard;
        }
    }
}
