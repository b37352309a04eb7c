//! Removing and archiving what has outlived its time.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs;

use super::area::{self, outlived};
use super::directory::make_folder;
use super::{State, names};
use crate::tools::walk::remove_tree;

/// `memory.privateTtl` and `memory.teamTtl`. None is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ttl {
    pub private: Option<Duration>,
    pub team: Option<Duration>,
}

impl Ttl {
    /// How often [`State::expire`] should run.
    pub fn sweep_interval(self) -> Duration {
        let shortest = self.private.into_iter().chain(self.team).min().unwrap_or(Duration::MAX);
        (shortest / 4).clamp(Duration::from_millis(250), Duration::from_secs(600))
    }
}

impl State {
    /// One sweep. It blocks, so run it off the runtime's threads. A failure is logged and holds up nothing else.
    pub fn expire(&self, ttl: Ttl) {
        let root = self.path();
        for (parent, layout) in
            [(names::SESSIONS, &area::SESSION), (names::PRIVATE, &area::PRIVATE)]
        {
            for_each_in(&root.join(parent), |path| area::expire(root, path, layout, ttl.private));
        }
        for_each_in(&root.join(names::TEAMS), |team| {
            archive(root, team, ttl.team);
            Ok(())
        });
        for_each_in(&root.join(names::TRASH), |path| {
            remove_tree(path, |_, _| false).map_err(|(_, error)| error)
        });
        self.fill_reserve();
    }
}

/// Moves a team's old entries to its archive, which no sandbox mounts.
pub(super) fn archive(root: &Path, team: &Path, ttl: Option<Duration>) {
    let archive = root.join(names::ARCHIVE).join(team.file_name().unwrap_or_default());
    for_each_in(team, |entry| {
        let is_entry = entry.extension().is_some_and(|extension| extension == "json");
        if is_entry && outlived(&fs::lstat(entry)?, ttl) {
            make_folder(&archive, 0o700, None)?;
            std::fs::rename(entry, archive.join(entry.file_name().unwrap_or_default()))?;
        }
        Ok(())
    });
}

fn for_each_in(folder: &Path, mut expire: impl FnMut(&Path) -> io::Result<()>) {
    let warn = |path: &Path, done: io::Result<()>| match done {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!("cannot expire {path:?}: {error}");
        }
        _ => {}
    };
    let listed = std::fs::read_dir(folder).and_then(|mut entries| {
        entries.try_for_each(|entry| {
            let path = entry?.path();
            warn(&path, expire(&path));
            Ok(())
        })
    });
    warn(folder, listed);
}
