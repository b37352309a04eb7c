//! Noticing when the host replaces a protected file. A mount over a file is lost with the file.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use crate::view::{Entry, Identity, Node, View};

type Alarm = Arc<dyn Fn(&Path) + Send + Sync>;

/// One inotify instance for all sandboxes, made when first needed: closing one takes milliseconds.
#[derive(Default)]
pub struct Watcher(Mutex<State>);

#[derive(Default)]
struct State {
    inotify: Option<Arc<Inotify>>,
    folders: HashMap<WatchDescriptor, HashMap<OsString, Vec<Arc<Guarded>>>>,
}

/// A path, and the file that was there when its protection was put on.
struct Guarded {
    path: PathBuf,
    identity: Option<Identity>,
    alarm: Alarm,
}

/// One sandbox's watches, which end when it is dropped.
pub struct Watch {
    watcher: Arc<Watcher>,
    entries: Vec<(WatchDescriptor, OsString, Arc<Guarded>)>,
}

impl Watcher {
    /// Calls `alarm` with any of the view's watched paths that comes to hold another file.
    pub fn watch(self: &Arc<Self>, view: &View, alarm: Alarm) -> io::Result<Watch> {
        let mut watch = Watch { watcher: self.clone(), entries: Vec::new() };
        for node in view.nodes().iter().filter(|node| node.watched) {
            let guarded = Arc::new(Guarded {
                path: node.path.clone(),
                identity: identity(node),
                alarm: alarm.clone(),
            });
            for (folder, name) in
                node.path.ancestors().filter_map(|step| step.parent().zip(step.file_name()))
            {
                if !view.locate(folder).is_granted()
                    && folder != node.path.parent().unwrap_or(folder)
                {
                    break;
                }
                let mut state = self.state();
                let flags = AddWatchFlags::IN_CREATE
                    | AddWatchFlags::IN_MOVED_TO
                    | AddWatchFlags::IN_ONLYDIR;
                let descriptor = match self.inotify(&mut state)?.add_watch(folder, flags) {
                    Err(Errno::ENOENT | Errno::ENOTDIR) => continue,
                    added => added?,
                };
                state
                    .folders
                    .entry(descriptor)
                    .or_default()
                    .entry(name.into())
                    .or_default()
                    .push(guarded.clone());
                watch.entries.push((descriptor, name.into(), guarded.clone()));
            }
        }
        Ok(watch)
    }

    fn inotify(self: &Arc<Self>, state: &mut State) -> io::Result<Arc<Inotify>> {
        if let Some(inotify) = &state.inotify {
            return Ok(inotify.clone());
        }
        let inotify = Arc::new(Inotify::init(InitFlags::IN_CLOEXEC)?);
        let (watcher, source) = (self.clone(), inotify.clone());
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            loop {
                source.read_events().into_iter().flatten().for_each(|event| watcher.handle(&event));
            }
        })?;
        Ok(state.inotify.insert(inotify).clone())
    }

    fn handle(&self, event: &InotifyEvent) {
        let state = self.state();
        let concerned: Vec<Arc<Guarded>> = if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            state.folders.values().flat_map(HashMap::values).flatten().cloned().collect()
        } else {
            let named = state
                .folders
                .get(&event.wd)
                .zip(event.name.as_ref())
                .and_then(|(names, name)| names.get(name));
            named.cloned().unwrap_or_default()
        };
        drop(state);
        for guarded in concerned {
            if Identity::at(&guarded.path).is_ok_and(|now| Some(now) != guarded.identity) {
                (guarded.alarm)(&guarded.path);
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn identity(node: &Node) -> Option<Identity> {
    match &node.entry {
        Some(Entry::Cover(source) | Entry::Host(source, _)) => Some(source.identity),
        _ => Identity::at(&node.path).ok(),
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut state = self.watcher.state();
        for (descriptor, name, guarded) in &self.entries {
            let Some(names) = state.folders.get_mut(descriptor) else { continue };
            names.entry(name.clone()).or_default().retain(|other| !Arc::ptr_eq(other, guarded));
            names.retain(|_, guards| !guards.is_empty());
            if names.is_empty() {
                state.folders.remove(descriptor);
                // It fails only if the folder is gone, and its watch with it.
                let _ = state.inotify.as_ref().map(|inotify| inotify.rm_watch(*descriptor));
            }
        }
    }
}
