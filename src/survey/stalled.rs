//! Asking whether a mount answers, without waiting long for it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, StatxFlags, statfs, statx};

use crate::sync::lock;

const PATIENCE: Duration = Duration::from_millis(300);

/// By device, the threads that still wait for an answer. No other is sent until one comes.
static WAITING: Mutex<BTreeMap<(u32, u32), JoinHandle<()>>> = Mutex::new(BTreeMap::new());

/// Whether the file system mounted at `point` answers in time, be it with an error.
pub(super) fn answers(point: &Path) -> io::Result<bool> {
    let cached = AtFlags::STATX_DONT_SYNC | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    // What fails here fails at once for the next look too.
    let Ok(status) = statx(CWD, point, cached, StatxFlags::empty()) else { return Ok(true) };
    let device = (status.stx_dev_major, status.stx_dev_minor);
    let mut waiting = lock(&WAITING);
    waiting.retain(|_, thread| !thread.is_finished());
    if waiting.contains_key(&device) {
        return Ok(false);
    }
    drop(waiting);
    let ((done, answer), point) = (mpsc::channel(), point.to_owned());
    // FUSE and NFS cache names and attributes, but always ask their server for this.
    let ask = move || done.send(statfs(&point).is_ok()).unwrap_or(());
    let thread = std::thread::Builder::new().name("statfs".into()).spawn(ask)?;
    let answered = answer.recv_timeout(PATIENCE).is_ok();
    if !answered {
        lock(&WAITING).insert(device, thread);
    }
    Ok(answered)
}
