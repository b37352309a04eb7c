//! Turning what a tool tries into violations. The monitor explains what the kernel refuses, and may refuse more.
#![forbid(unsafe_code)]

mod addresses;
mod allocation;
mod caller;
mod calls;
mod deletes;
mod denials;
mod files;
mod forbidden;
mod fuse;
mod git;
mod habits;
pub(crate) mod ioctls;
mod label;
mod skeleton;
pub mod sockets;
mod thread;
mod tripwire;
mod unplaced;
mod watch;
mod written;

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use caller::Caller;
pub use calls::{Test, trapped_calls};
pub use denials::Denials;
pub use forbidden::foreign_abi;
pub use habits::Habits;
pub use skeleton::cover_path;
pub use tripwire::Tripwire;
pub use watch::{Watch, Watcher};
pub use written::file_size_violation;

use self::allocation::Pace;
use self::calls::decode;
use self::deletes::Deletes;
use self::sockets::Sockets;
use self::written::Written;
use crate::policy::Plan;
use crate::protocol::Contact;
use crate::sys::notify::{Answer, Trap};
use crate::view::{RawPath, Resolver, View};

/// What the tripwire and the listener both need to know about a running call.
pub struct Scene {
    pub view: Arc<View>,
    /// The call's own tmpfs.
    pub scratch: Arc<OwnedFd>,
    pub habits: Arc<Habits>,
    pub denials: Arc<Denials>,
}

impl Scene {
    fn resolver(&self, tid: Option<u32>) -> Resolver<'_> {
        Resolver { view: &self.view, scratch: Some(self.scratch.as_fd()), tid }
    }
}

/// What to do about a trapped call.
pub enum Ruling {
    Answer(Answer),
    /// It waits until a delete of this path is confirmed or refused, and is then ruled on again.
    Confirm(PathBuf),
    /// The sandbox's init does it instead.
    Errand(Errand),
}

/// Something harmless that the kernel cannot be told to allow by itself.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// A filter cannot tell a folder, on which the setgid bit is usual, from a program.
    ChmodFolder {
        path: RawPath,
        mode: u32,
    },
    /// Landlock's right to delete in `private` would reach the no-delete grant beneath it, so the tool lacks it.
    Remove {
        private: RawPath,
        path: RawPath,
        folder: bool,
    },
    Rename {
        private: RawPath,
        from: RawPath,
        to: RawPath,
        flags: u32,
    },
}

/// Rules on one call's trapped system calls.
pub struct Monitor {
    scene: Arc<Scene>,
    plan: Arc<Plan>,
    sockets: Sockets,
    deletes: Deletes,
    written: Written,
    pace: Pace,
    /// The tool is one of Paddock's own.
    builtin: bool,
}

const CONTINUE: Ruling = Ruling::Answer(Answer::Continue);

impl Monitor {
    /// For a call that is about to start.
    pub fn new(scene: Arc<Scene>, plan: Arc<Plan>, sockets: Sockets, builtin: bool) -> Monitor {
        // A built-in tool reports the size limit itself, and may write a file of exactly that size.
        let written = Written::new(plan.quotas.file_size.filter(|_| !builtin));
        let (deletes, pace) = (Deletes::new(), Pace::default());
        Monitor { scene, plan, sockets, deletes, written, pace, builtin }
    }

    /// Reports the trap if it is a denial, and says how it goes on. Its thread is taken to be waiting throughout.
    pub fn rule(&mut self, trap: &Trap) -> Ruling {
        self.rule_on(&Caller::new(*trap, &|| true))
    }

    /// The same for a thread that may die meanwhile.
    pub(crate) fn rule_on(&mut self, trap: &Caller) -> Ruling {
        match trap.nr {
            libc::SYS_ioctl => return self.rule_on_ioctl(trap),
            libc::SYS_fallocate => return self.allocate(trap).err().unwrap_or(CONTINUE),
            _ => {}
        }
        if let Some((errno, violation)) = forbidden::refusal(trap) {
            violation.into_iter().for_each(|violation| self.scene.denials.record(violation));
            return Ruling::Answer(Answer::Fail(errno));
        }
        let call = decode(trap);
        if let Some(ruling) = self.rule_on_set_id(trap, call.as_ref()) {
            return ruling;
        }
        match call {
            Some(call) => self.rule_on_files(trap, &call).err().unwrap_or(CONTINUE),
            _ => self
                .sockets
                .rule_on(trap)
                .map_or(CONTINUE, |errno| Ruling::Answer(Answer::Fail(errno))),
        }
    }

    /// Whether the tool has made a socket that could be TCP or UDP.
    pub(crate) fn uses_network(&self) -> bool {
        self.sockets.is_set_up()
    }

    /// Settles the call's deletes. An error is the hint of each refused one.
    pub fn confirm_deletes(&mut self, answer: Result<(), String>) {
        self.deletes.answer = Some(answer);
    }

    /// Once everything in the sandbox is dead: reports files that ended at the size limit, and gives the hosts reached.
    pub fn finish(self) -> Vec<Contact> {
        self.written.check_all(&self.scene);
        self.sockets.finish()
    }
}
