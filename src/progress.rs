//! Long work on a tenant's files or text, as seen by whoever waits for it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::sync::lock;

/// Shared between the work, which reports each step, and its waiter, who can give it up.
#[derive(Default)]
pub(crate) struct Progress {
    abandoned: AtomicBool,
    steps: AtomicU64,
    path: Mutex<Option<PathBuf>>,
}

impl Progress {
    /// Notes that the work goes on. It fails once nobody waits for it.
    pub fn step(&self) -> io::Result<()> {
        self.steps.fetch_add(1, Relaxed);
        match self.abandoned.load(Relaxed) {
            true => Err(io::Error::from_raw_os_error(libc::ECANCELED)),
            false => Ok(()),
        }
    }

    /// A step that looks at `path`, which is what gets named if the look hangs.
    pub fn step_at(&self, path: &Path) -> io::Result<()> {
        path.clone_into(lock(&self.path).get_or_insert_default());
        self.step()
    }
}
