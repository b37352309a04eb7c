//! Looking at file systems that a call does not depend on, without waiting long for one that hangs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, StatxFlags, statfs, statx};

use crate::sync::lock;

const PATIENCE: Duration = Duration::from_millis(300);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Asked {
    Device(u32, u32),
    Path(PathBuf),
}

/// The threads that still wait for an answer. No other is sent until one comes.
static WAITING: Mutex<BTreeMap<Asked, JoinHandle<()>>> = Mutex::new(BTreeMap::new());

/// Whether the file system mounted at `point` answers in time, be it with an error.
pub(super) fn answers(point: &Path) -> io::Result<bool> {
    let cached = AtFlags::STATX_DONT_SYNC | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    // What fails here fails at once for the next look too.
    let Ok(status) = statx(CWD, point, cached, StatxFlags::empty()) else { return Ok(true) };
    let (device, point) =
        (Asked::Device(status.stx_dev_major, status.stx_dev_minor), point.to_owned());
    // FUSE and NFS cache names and attributes, but always ask their server for this.
    Ok(!is_waiting(&device) && !ask_each([(device, move || statfs(&point).is_ok())])?.is_empty())
}

/// Those of `paths` that exist and answer in time, with symlinks resolved.
pub(super) fn real_paths(paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let paths = paths.iter().filter(|&path| !is_waiting(&Asked::Path(path.clone())));
    let paths: Vec<PathBuf> = paths.cloned().collect();
    let all = paths.clone();
    let (_, answer) = spawn(move || all.iter().flat_map(|path| path.canonicalize()).collect())?;
    if let Ok(real) = answer.recv_timeout(PATIENCE) {
        return Ok(real);
    }
    let each =
        paths.into_iter().map(|path| (Asked::Path(path.clone()), move || path.canonicalize()));
    Ok(ask_each(each)?.into_iter().flatten().collect())
}

fn is_waiting(asked: &Asked) -> bool {
    let mut waiting = lock(&WAITING);
    waiting.retain(|_, thread| !thread.is_finished());
    waiting.contains_key(asked)
}

/// Looks at all of them at once, and gives the answers that come in time.
fn ask_each<T: Send + 'static>(
    looks: impl IntoIterator<Item = (Asked, impl FnOnce() -> T + Send + 'static)>,
) -> io::Result<Vec<T>> {
    let started = looks.into_iter().map(|(asked, look)| Ok((asked, spawn(look)?)));
    let started = started.collect::<io::Result<Vec<_>>>()?;
    let (deadline, mut answers) = (Instant::now() + PATIENCE, Vec::new());
    for (asked, (thread, answer)) in started {
        match answer.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(answer) => answers.push(answer),
            Err(_) => drop(lock(&WAITING).insert(asked, thread)),
        }
    }
    Ok(answers)
}

fn spawn<T: Send + 'static>(
    look: impl FnOnce() -> T + Send + 'static,
) -> io::Result<(JoinHandle<()>, mpsc::Receiver<T>)> {
    let (done, answer) = mpsc::channel();
    let ask = move || done.send(look()).unwrap_or(());
    Ok((std::thread::Builder::new().name("lookup".into()).spawn(ask)?, answer))
}
