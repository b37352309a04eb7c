//! Noticing when the host replaces a protected file. A mount over a file is lost with the file.
//!
//! Every sandbox's events pass through one thread and one lock, so no file is looked at under either: a file system
//! that hangs holds up only the sandbox that uses it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use crate::absence::{leads_nowhere, unless_absent};
use crate::sync::lock;
use crate::view::{Identity, View, Watched};

type Alarm = Arc<dyn Fn(&Path) + Send + Sync>;
type GroupId = u64;
/// A sandbox's group, and the guard's index in it.
type GuardId = (GroupId, usize);

/// One inotify instance for all sandboxes, made when first needed: closing one takes milliseconds.
#[derive(Default)]
pub struct Watcher(Mutex<State>);

#[derive(Default)]
struct State {
    inotify: Option<Arc<Inotify>>,
    groups: HashMap<GroupId, Group>,
    next: GroupId,
    folders: HashMap<WatchDescriptor, HashMap<OsString, BTreeSet<GuardId>>>,
    /// How many watches have ended.
    removals: u64,
}

/// One sandbox's guards.
struct Group {
    checker: Arc<Checker>,
    /// Where its guards stand in [`State::folders`].
    entries: BTreeSet<(WatchDescriptor, OsString, usize)>,
    /// The guards that an event has concerned since they were last checked.
    due: BTreeSet<usize>,
    /// A thread is checking those.
    checking: bool,
}

/// Looks at one sandbox's paths.
struct Checker {
    watcher: Arc<Watcher>,
    inotify: Arc<Inotify>,
    group: GroupId,
    guards: Vec<Guard>,
    alarm: Alarm,
}

/// One path of one sandbox.
struct Guard {
    path: PathBuf,
    was: Watched,
    /// How many of the folders above it could be replaced too.
    depth: usize,
}

/// One sandbox's watches, which end when it is dropped.
pub struct Watch(Option<Arc<Checker>>);

impl Watcher {
    /// Calls `alarm` with any of the view's watched paths that holds, or comes to hold, another file than it did.
    pub fn watch(self: &Arc<Self>, view: &View, alarm: Alarm) -> io::Result<Watch> {
        let granted = |folder: &&Path| view.locate(folder).is_granted();
        let guards = view.nodes().iter().filter_map(|node| {
            let was = node.watched?;
            let depth = node.path.ancestors().skip(1).take_while(granted).count().max(1);
            Some(Guard { path: node.path.clone(), was, depth })
        });
        let guards: Vec<_> = guards.collect();
        if guards.is_empty() {
            return Ok(Watch(None));
        }
        let mut state = lock(&self.0);
        let (inotify, group) = (self.start(&mut state)?, state.next);
        state.next += 1;
        let checker = Arc::new(Checker { watcher: self.clone(), inotify, group, guards, alarm });
        let (entries, due) = Default::default();
        state
            .groups
            .insert(group, Group { checker: checker.clone(), entries, due, checking: false });
        drop(state);
        let watch = Watch(Some(checker.clone()));
        (0..checker.guards.len()).try_for_each(|index| checker.check(index))?;
        Ok(watch)
    }

    fn start(self: &Arc<Self>, state: &mut State) -> io::Result<Arc<Inotify>> {
        if let Some(inotify) = &state.inotify {
            return Ok(inotify.clone());
        }
        let inotify = Arc::new(Inotify::init(InitFlags::IN_CLOEXEC)?);
        let (watcher, source) = (self.clone(), inotify.clone());
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            loop {
                for event in source.read_events().into_iter().flatten() {
                    let idle = lock(&watcher.0).mark_due(&event);
                    idle.into_iter().for_each(Checker::check_due);
                }
            }
        })?;
        Ok(state.inotify.insert(inotify).clone())
    }
}

impl Checker {
    /// Checks the guards that are due, on a thread of their own.
    fn check_due(self: Arc<Self>) {
        let checker = self.clone();
        let started = std::thread::Builder::new().name("watcher".into()).spawn(move || {
            while let Some(index) = checker.next_due() {
                // A path that can no longer be watched is no longer protected.
                if checker.check(index).is_err() {
                    (checker.alarm)(&checker.guards[index].path);
                }
            }
        });
        if started.is_err() {
            while let Some(index) = self.next_due() {
                (self.alarm)(&self.guards[index].path);
            }
        }
    }

    fn next_due(&self) -> Option<usize> {
        let mut state = lock(&self.watcher.0);
        let group = state.groups.get_mut(&self.group)?;
        let next = group.due.pop_first();
        group.checking = next.is_some();
        next
    }

    /// Watches each folder on the way that exists by now, from the top, and then looks at the path itself.
    fn check(&self, index: usize) -> io::Result<()> {
        let guard = &self.guards[index];
        let steps = guard.path.ancestors().filter_map(|step| step.parent().zip(step.file_name()));
        let mut way_is_open = true;
        for (folder, name) in steps.take(guard.depth).collect::<Vec<_>>().into_iter().rev() {
            match self.watch_for(folder, name, index) {
                Err(Errno::ENOENT | Errno::ENOTDIR) => {
                    way_is_open = false;
                    break;
                }
                watched => watched?,
            }
        }
        let now = match unless_absent(Identity::at(&guard.path)) {
            // A tool may have put a symlink on the way, and what that leads to must not fail its workspace.
            Err(error) if !way_is_open || leads_nowhere(&error) => None,
            now => now?,
        };
        if now.is_some_and(|now| Watched::Holds(now) != guard.was) {
            (self.alarm)(&guard.path);
        }
        Ok(())
    }

    /// Sandboxes share a folder's watch, and the last to go may end it just as this one is given it. Once it is
    /// entered nobody ends it, so it is alive if no watch has ended meanwhile, or if it is given again.
    fn watch_for(&self, folder: &Path, name: &OsStr, index: usize) -> Result<(), Errno> {
        let flags = AddWatchFlags::IN_CREATE
            | AddWatchFlags::IN_MOVED_TO
            | AddWatchFlags::IN_ONLYDIR
            | AddWatchFlags::IN_DONT_FOLLOW;
        let (mut removals, mut entered) = (lock(&self.watcher.0).removals, None);
        loop {
            let descriptor = self.inotify.add_watch(folder, flags)?;
            let mut state = lock(&self.watcher.0);
            state.enter(descriptor, name, (self.group, index));
            if state.removals == removals || entered == Some(descriptor) {
                return Ok(());
            }
            (removals, entered) = (state.removals, Some(descriptor));
        }
    }
}

impl State {
    fn enter(&mut self, descriptor: WatchDescriptor, name: &OsStr, (group, index): GuardId) {
        let names = self.folders.entry(descriptor).or_default();
        match self.groups.get_mut(&group) {
            Some(own) => {
                names.entry(name.into()).or_default().insert((group, index));
                own.entries.insert((descriptor, name.into(), index));
            }
            // The sandbox has ended.
            None => self.leave(descriptor, name, (group, index)),
        }
    }

    fn leave(&mut self, descriptor: WatchDescriptor, name: &OsStr, guard: GuardId) {
        let Some(names) = self.folders.get_mut(&descriptor) else { return };
        if names.get_mut(name).is_some_and(|guards| guards.remove(&guard) && guards.is_empty()) {
            names.remove(name);
        }
        if names.is_empty() {
            self.folders.remove(&descriptor);
            self.removals += 1;
            // It fails only if the folder is gone, and its watch with it.
            let _ = self.inotify.as_ref().map(|inotify| inotify.rm_watch(descriptor));
        }
    }

    /// Marks the guards that `event` concerns, and gives those of their checkers that have no thread yet.
    fn mark_due(&mut self, event: &InotifyEvent) -> Vec<Arc<Checker>> {
        let mut concerned: Vec<GuardId> = Vec::new();
        if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            for (&id, group) in &self.groups {
                concerned.extend((0..group.checker.guards.len()).map(|index| (id, index)));
            }
        } else if event.mask.contains(AddWatchFlags::IN_IGNORED) {
            // The folder is gone.
            self.removals += 1;
            for (name, guards) in self.folders.remove(&event.wd).unwrap_or_default() {
                for &(id, index) in &guards {
                    let entry = (event.wd, name.clone(), index);
                    self.groups.get_mut(&id).map(|group| group.entries.remove(&entry));
                }
                concerned.extend(guards);
            }
        } else if let Some((names, name)) = self.folders.get(&event.wd).zip(event.name.as_ref()) {
            concerned.extend(names.get(name).into_iter().flatten());
        }
        let idle = concerned.into_iter().filter_map(|(id, index)| {
            let group = self.groups.get_mut(&id)?;
            group.due.insert(index);
            (!std::mem::replace(&mut group.checking, true)).then(|| group.checker.clone())
        });
        idle.collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(checker) = &self.0 else { return };
        let group = lock(&checker.watcher.0).groups.remove(&checker.group);
        for (descriptor, name, index) in group.into_iter().flat_map(|group| group.entries) {
            lock(&checker.watcher.0).leave(descriptor, &name, (checker.group, index));
        }
    }
}
