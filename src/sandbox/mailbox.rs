//! Messages to a keeper, which waits for them in `poll` beside its sandbox's descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::mpsc::UnboundedSender;

use super::Event;
use crate::monitor::Denials;
use crate::policy::Plan;
use crate::sync::lock;

pub(super) enum Letter {
    Start {
        plan: Arc<Plan>,
        denials: Arc<Denials>,
        events: UnboundedSender<Event>,
    },
    Signal(i32),
    ConfirmDelete(Result<(), String>),
    /// The host replaced this protected path.
    Replaced(PathBuf),
    /// The sandbox is not wanted. A call that has started is stopped.
    Close,
}

pub(super) struct Mailbox {
    letters: Mutex<Vec<Letter>>,
    bell: OwnedFd,
    spoiled: AtomicBool,
    closed: OnceLock<Instant>,
}

impl Mailbox {
    pub fn new() -> io::Result<Mailbox> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Mailbox {
            letters: Mutex::default(),
            bell,
            spoiled: false.into(),
            closed: OnceLock::new(),
        })
    }

    pub fn post(&self, letter: Letter) {
        self.leave(letter);
        self.ring();
    }

    /// Adds a letter without waking the keeper.
    pub fn leave(&self, letter: Letter) {
        match letter {
            Letter::Replaced(_) => self.spoil(),
            Letter::Close => _ = self.closed.get_or_init(Instant::now),
            _ => {}
        }
        lock(&self.letters).push(letter);
    }

    pub fn ring(&self) {
        // An eventfd refuses a write only when it has been rung 2^64 times.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    pub fn collect(&self) -> Vec<Letter> {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        std::mem::take(&mut lock(&self.letters))
    }

    /// Marks the sandbox as unfit for a call.
    pub fn spoil(&self) {
        self.spoiled.store(true, Ordering::Release);
    }

    /// For how long the sandbox has not been wanted.
    pub fn closed_for(&self) -> Duration {
        self.closed.get().map_or(Duration::ZERO, Instant::elapsed)
    }

    pub fn is_spoiled(&self) -> bool {
        self.spoiled.load(Ordering::Acquire)
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
