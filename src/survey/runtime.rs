//! The host files that every program needs, found once and kept while their folders are unchanged.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cgroups_rs::fs::hierarchies::is_cgroup2_unified_mode;
use globset::Glob;

use super::host::{Trace, trace};
use super::walk::{Next, walk};
use crate::absence::entries;
use crate::policy::call::LOCAL_PROGRAMS;
use crate::policy::plan::ProfileLists;
use crate::policy::sections::System;
use crate::progress::Progress;
use crate::setup_error::{Error, Step};
use crate::system::{CLOCK_GRAIN, ROOTS, SystemFiles, is_public, public_status};
use crate::view::{Entry, Role};

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// Every program maps it, so it is worth a mount.
const LIBRARY_CACHE: &str = "/etc/ld.so.cache";
/// What nearly every program that speaks TLS reads: its settings, and a large bundle or hundreds of links.
const TLS_FILES: [&str; 2] = ["/etc/ssl/openssl.cnf", "/etc/ssl/certs"];
/// The most files and folders that one of them may hold to be mounted. Each call looks whether one has changed.
const MAX_STAMPED: usize = 16;

type Stamp = Option<(u64, i64, i64)>;

/// A profile's runtime list, resolved.
pub(crate) struct Runtime {
    lists: Arc<ProfileLists>,
    /// What takes a mount or a link. The tripwire serves the rest.
    entries: Vec<(PathBuf, Entry)>,
    local_entries: Vec<(PathBuf, Entry)>,
    /// Those of [`TLS_FILES`] of which a mount shows no more than the tripwire would.
    pub(super) tls_files: Vec<(PathBuf, Entry)>,
    packaged: Arc<SystemFiles>,
    local: Arc<SystemFiles>,
    pub(super) unified_cgroups: bool,
    /// The paths whose changes matter. None if one had only just changed.
    stamps: Option<Vec<(PathBuf, Stamp)>>,
}

/// A runtime list, as far as it has been followed.
#[derive(Default)]
struct Findings {
    entries: Vec<(PathBuf, Entry)>,
    tls_files: Vec<(PathBuf, Entry)>,
    whole: BTreeSet<PathBuf>,
    stamped: BTreeSet<PathBuf>,
}

impl Runtime {
    pub fn find(lists: &Arc<ProfileLists>) -> Result<Runtime, Error> {
        let started = SystemTime::now();
        let mut found = Findings::default();
        found.add(&lists.runtime)?;
        for device in DEVICES {
            let source = trace(Path::new(device)).step(format_args!("open {device}"))?.source;
            found.entries.extend(source.map(|source| {
                (device.into(), Entry::Host(source.whatever_its_age(), Role::Device))
            }));
        }
        let common = found.entries.len();
        found.add(&[LOCAL_PROGRAMS.into()])?;
        let Findings { mut entries, tls_files, whole, stamped } = found;
        let stamps: Vec<_> = stamped.into_iter().map(|it| (it.clone(), stamp(&it))).collect();
        let settled = stamps.iter().filter_map(|(_, stamp)| *stamp).all(|(_, seconds, nanos)| {
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32);
            changed + CLOCK_GRAIN < started || changed > SystemTime::now()
        });
        Ok(Runtime {
            lists: lists.clone(),
            local_entries: entries.split_off(common),
            entries,
            tls_files,
            packaged: Arc::new(SystemFiles { whole: whole.clone(), local: false }),
            local: Arc::new(SystemFiles { whole, local: true }),
            unified_cgroups: is_cgroup2_unified_mode(),
            stamps: settled.then_some(stamps),
        })
    }

    /// Whether finding `lists` now would give the same.
    pub fn is_current(&self, lists: &ProfileLists) -> bool {
        let unchanged =
            |stamps: &Vec<(PathBuf, Stamp)>| stamps.iter().all(|(path, old)| stamp(path) == *old);
        (std::ptr::eq(&*self.lists, lists) || self.lists.runtime == lists.runtime)
            && self.stamps.as_ref().is_some_and(unchanged)
    }

    pub(super) fn entries(&self, system: System) -> impl Iterator<Item = &(PathBuf, Entry)> {
        self.entries
            .iter()
            .chain(self.local_entries.iter().filter(move |_| system == System::Public))
    }

    pub(super) fn files(&self, system: System) -> &Arc<SystemFiles> {
        if system == System::Packaged { &self.packaged } else { &self.local }
    }

    /// Where the host's files can be read without a grant.
    pub(super) fn tops(&self, system: System) -> impl Iterator<Item = &Path> {
        let mounted =
            self.entries(system).filter(|it| matches!(it.1, Entry::Host(_, Role::Runtime)));
        let data = self.packaged.whole.iter().filter(|path| !path.starts_with("/etc"));
        mounted.map(|(path, _)| path).chain(data).map(PathBuf::as_path).chain([Path::new("/etc")])
    }
}

impl Findings {
    fn add(&mut self, patterns: &[String]) -> Result<(), Error> {
        let mut traces = Vec::new();
        for pattern in patterns {
            if pattern.contains('*') || !is_served(pattern.as_ref()) {
                self.depend_on(pattern.as_ref());
            }
            for path in expand(pattern)? {
                traces.push(trace(&path).step(format_args!("look at {}", path.display()))?);
                self.whole.extend(is_served(&path).then_some(path));
            }
        }
        traces.sort_by(|a, b| a.path.cmp(&b.path));
        traces.into_iter().for_each(|trace| self.add_trace(trace));
        Ok(())
    }

    fn add_trace(&mut self, Trace { path, source, links }: Trace) {
        let Some(source) = source else { return };
        for link in links {
            match is_served(&link.path) {
                true => _ = self.whole.insert(link.path),
                false => self.entries.push((link.path, Entry::Link(link.target))),
            }
        }
        let holds = |(shown, entry): &(PathBuf, Entry)| {
            matches!(entry, Entry::Host(..)) && path.starts_with(shown)
        };
        if is_served(&path) {
            if TLS_FILES.iter().any(|it| path == Path::new(it))
                && let Some(held) = public_contents(&path)
            {
                self.depend_on(&path);
                self.stamped.extend(held);
                self.tls_files
                    .push((path.clone(), Entry::Host(source.whatever_its_age(), Role::Runtime)));
            }
            self.whole.insert(path);
        } else if !self.entries.iter().any(holds) {
            self.depend_on(&path);
            self.entries.push((path, Entry::Host(source.whatever_its_age(), Role::Runtime)));
        }
    }

    /// The kernel's own folders stay as they are.
    fn depend_on(&mut self, path: &Path) {
        self.stamped.extend(path.parent().filter(|it| !it.starts_with("/sys")).map(PathBuf::from));
    }
}

fn is_served(path: &Path) -> bool {
    ROOTS.iter().any(|root| path.starts_with(root)) && path != Path::new(LIBRARY_CACHE)
}

/// `top` and the files and folders in it, if they are few and any local user can read them all. A link has no mode.
fn public_contents(top: &Path) -> Option<Vec<PathBuf>> {
    let (status, mut held) = (public_status(top).ok()??, vec![top.to_owned()]);
    if !status.is_dir() {
        return status.is_file().then_some(held);
    }
    let mut visit = |path: &Path, is_folder: bool| {
        let status = path.symlink_metadata()?;
        if !status.is_symlink() {
            held.push(path.into());
            if held.len() > MAX_STAMPED || !is_public(&status) || !(is_folder || status.is_file()) {
                return Err(ErrorKind::Other.into());
            }
        }
        Ok(if is_folder { Next::Enter } else { Next::Pass })
    };
    walk(top, &Progress::default(), &mut visit).ok().map(|()| held)
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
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
