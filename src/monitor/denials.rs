//! One call's violations, and the switch that stops it.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::process::{Signal, pidfd_send_signal};

use crate::denial::Denial;
use crate::sync::lock;
use crate::wire::{Rule, Violation};

/// The most distinct violations in a result. Past it, the earliest and the latest are kept.
const MAX_VIOLATIONS: usize = 100;

/// Shared by everything that can see one of the call's denials.
pub struct Denials {
    switch: Switch,
    kill_at_first: bool,
    state: Mutex<State>,
}

enum Switch {
    /// The pidfd of the sandbox's PID 1.
    Init(Arc<OwnedFd>),
    /// The eventfd of a session's thread, which kills this command alone.
    Thread(Arc<OwnedFd>),
}

#[derive(Default)]
struct State {
    seen: Vec<Violation>,
    stopped: bool,
    cause: Option<Violation>,
}

impl Denials {
    /// `init` is the pidfd of the sandbox's PID 1.
    pub fn new(init: Arc<OwnedFd>, kill_at_first: bool) -> Denials {
        Denials { switch: Switch::Init(init), kill_at_first, state: Mutex::default() }
    }

    /// For a command of a session.
    pub(crate) fn waking(thread: Arc<OwnedFd>, kill_at_first: bool) -> Denials {
        Denials { switch: Switch::Thread(thread), kill_at_first, state: Mutex::default() }
    }

    /// Notes a denial.
    pub(crate) fn report(&self, denial: impl Into<Denial>) {
        self.note(denial.into().violation());
    }

    /// Notes one that another process has put into words.
    pub(crate) fn note(&self, mut violation: Violation) {
        if self.kill_at_first && !self.is_stopped() {
            return self.kill(Some(violation));
        }
        let seen = &mut self.state().seen;
        let same = |old: &Violation| {
            (old.rule, &old.target, &old.operation)
                == (violation.rule, &violation.target, &violation.operation)
        };
        if let Some(index) = seen.iter().rposition(same) {
            violation.count += seen.remove(index).count;
        } else if seen.len() == MAX_VIOLATIONS - 1 {
            seen.remove(MAX_VIOLATIONS / 2);
        }
        seen.push(violation);
    }

    /// Whether a violation so far has such a rule.
    pub(crate) fn any(&self, is_such: impl Fn(Rule) -> bool) -> bool {
        self.state().seen.iter().any(|seen| is_such(seen.rule))
    }

    /// Kills the call. Only the first stop's cause counts.
    pub(crate) fn kill(&self, cause: Option<Violation>) {
        let mut state = self.state();
        if !std::mem::replace(&mut state.stopped, true) {
            state.cause = cause;
            // It fails only if init has already ended.
            let _ = match &self.switch {
                Switch::Init(init) => pidfd_send_signal(init, Signal::KILL),
                Switch::Thread(thread) => rustix::io::write(thread, &1u64.to_ne_bytes()).map(drop),
            };
        }
    }

    pub(crate) fn kills_at_first(&self) -> bool {
        self.kill_at_first
    }

    /// Whether [`Denials::kill`] was called.
    pub fn is_stopped(&self) -> bool {
        self.state().stopped
    }

    /// The violations of a call that still runs.
    pub(crate) fn so_far(&self) -> Vec<Violation> {
        self.state().seen.clone()
    }

    /// What stopped the call, and every violation, that one included.
    pub(crate) fn drain(&self) -> (Option<Violation>, Vec<Violation>) {
        self.state().stopped = true;
        self.collect()
    }

    /// The same since it was last asked, for a call whose processes live on.
    pub(crate) fn collect(&self) -> (Option<Violation>, Vec<Violation>) {
        let mut state = self.state();
        let (cause, mut seen) = (state.cause.take(), std::mem::take(&mut state.seen));
        if let Some(cause) = &cause {
            seen.retain(|other| (other.rule, &other.target) != (cause.rule, &cause.target));
            seen.push(cause.clone());
        }
        (cause, seen)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}
