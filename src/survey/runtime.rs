//! The host files that every program needs, found once and kept while their folders are unchanged.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use globset::Glob;

use super::host::trace;
use crate::absence::entries;
use crate::policy::plan::ProfileLists;
use crate::setup_error::{Error, Step};
use crate::view::{Entry, Role};

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// File times are coarse, so a folder changed this recently could change again without showing it.
const CLOCK_GRAIN: Duration = Duration::from_millis(20);

type Stamp = Option<(u64, i64, i64)>;

/// A profile's runtime list, resolved.
pub(crate) struct Runtime {
    lists: Arc<ProfileLists>,
    pub(super) entries: Vec<(PathBuf, Entry)>,
    /// The folders that hold the entries. None if one had only just changed.
    stamps: Option<Vec<(PathBuf, Stamp)>>,
}

impl Runtime {
    pub fn find(lists: &Arc<ProfileLists>) -> Result<Runtime, Error> {
        let started = SystemTime::now();
        let mut folders = BTreeSet::new();
        let mut traces = Vec::new();
        for pattern in &lists.runtime {
            folders.extend(Path::new(pattern).parent().map(PathBuf::from));
            for path in expand(pattern)? {
                traces.push(trace(&path).step(format_args!("look at {}", path.display()))?);
            }
        }
        traces.sort_by(|a, b| a.path.cmp(&b.path));
        let mut entries: Vec<(PathBuf, Entry)> = Vec::new();
        let mut links = Vec::new();
        for trace in traces {
            let Some(source) = trace.source else { continue };
            links.extend(trace.links);
            if !entries.iter().any(|(shown, _)| trace.path.starts_with(shown)) {
                folders.extend(trace.path.parent().map(PathBuf::from));
                entries.push((trace.path, Entry::Host(source.whatever_its_age(), Role::Runtime)));
            }
        }
        entries.extend(links.into_iter().map(|link| (link.path, Entry::Link(link.target))));
        for device in DEVICES {
            let source = trace(Path::new(device)).step(format_args!("open {device}"))?.source;
            entries.extend(source.map(|source| {
                (device.into(), Entry::Host(source.whatever_its_age(), Role::Device))
            }));
        }
        let stamps: Vec<_> = folders
            .into_iter()
            .map(|folder| (stamp(&folder), folder))
            .map(|(a, b)| (b, a))
            .collect();
        let settled = stamps.iter().filter_map(|(_, stamp)| *stamp).all(|(_, seconds, nanos)| {
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32);
            changed + CLOCK_GRAIN < started || changed > SystemTime::now()
        });
        Ok(Runtime { lists: lists.clone(), entries, stamps: settled.then_some(stamps) })
    }

    /// Whether finding `lists` now would give the same.
    pub fn is_current(&self, lists: &ProfileLists) -> bool {
        let unchanged = |stamps: &Vec<(PathBuf, Stamp)>| {
            stamps.iter().all(|(folder, old)| stamp(folder) == *old)
        };
        self.lists.runtime == lists.runtime && self.stamps.as_ref().is_some_and(unchanged)
    }
}

fn stamp(folder: &Path) -> Stamp {
    folder.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

fn expand(pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let Some((folder, name)) = pattern.rsplit_once('/').filter(|(_, name)| name.contains('*'))
    else {
        return Ok(vec![pattern.into()]);
    };
    let glob = Glob::new(name)
        .step_or(format_args!("match {pattern}"), "correct filesystem.runtimePaths")?;
    let matcher = glob.compile_matcher();
    let listed =
        entries(format!("{folder}/").as_ref()).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listed = listed.step(format_args!("list {folder}/"))?.into_iter().map(|(_, entry)| entry);
    Ok(listed
        .filter(|entry| matcher.is_match(entry.file_name()))
        .map(|entry| entry.path())
        .collect())
}
