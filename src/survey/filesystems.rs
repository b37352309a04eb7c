//! Whether the file systems on the way to each protected path let its rule hold.

use std::collections::{BTreeMap, HashSet, btree_map};
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::names::{Names, try_folder, try_name};
use super::surveyor::Surveyor;
use crate::absence::{leads_nowhere, unless_absent};
use crate::progress::Progress;
use crate::setup_error::{DOCTOR, Error};
use crate::view::{Entry, fold, names, parent, spelled_twice, steps};

/// Local file systems that need no device of their own: Btrfs, tmpfs, ramfs, overlay, ZFS, bcachefs, UBIFS, eCryptfs.
const LOCAL: [u32; 8] =
    [0x9123683e, 0x01021994, 0x858458f6, 0x794c7630, 0x2fc12fc1, 0xca451a4e, 0x24051905, 0xf15f];
/// Those on a device that several machines write: GFS2 and OCFS2.
const CLUSTERED: [u32; 2] = [0x01161970, 0x7461636f];

/// How a rule can be got round.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Aliased,
    MadeOtherwise,
    DeniedRemote,
    ReadOnlyRemote,
}

/// What has been found out in one survey.
#[derive(Default)]
struct Findings<'a> {
    tried: HashSet<&'a OsStr>,
    folders: BTreeMap<&'a OsStr, Folder>,
}

struct Folder {
    is_remote: bool,
    /// None until a name in it has been tried.
    names: Option<Names>,
}

impl Surveyor<'_> {
    /// Refuses the call if a denied file could be read, and warns of each lesser gap.
    pub(super) fn check_file_systems(&mut self) -> Result<(), Error> {
        self.check_spelling_of_grants()?;
        let mut findings = Findings::default();
        let mut gaps: BTreeMap<Gap, Vec<&Path>> = BTreeMap::new();
        // What exists comes first, since its names spare the listing of a folder.
        let mut protected: Vec<_> = self.protected.iter().collect();
        protected.sort_by_key(|item| item.trace.source.is_none());
        for item in protected {
            let (path, exists) = (&*item.trace.path, item.trace.source.is_some());
            let Some(top) = self.top_of(path, item.denied) else { continue };
            let (names, remote) =
                findings.on_the_way(top, path, exists, self.progress).map_err(unseen(path))?;
            let by_name = match (item.denied, exists, names) {
                (true, true, Names::Aliased) => return Err(readable_otherwise(path)),
                (false, true, Names::Aliased) => Some(Gap::Aliased),
                (true, false, Names::Folded | Names::Aliased) => Some(Gap::MadeOtherwise),
                _ => None,
            };
            let by_place = if item.denied {
                Some(Gap::DeniedRemote)
            } else {
                exists.then_some(Gap::ReadOnlyRemote)
            };
            for gap in by_name.into_iter().chain(by_place.filter(|_| remote)) {
                gaps.entry(gap).or_default().push(path);
            }
        }
        let warnings: Vec<_> = gaps.into_iter().map(|(gap, paths)| gap.words(paths)).collect();
        let folding = findings.folders.iter().filter(|(_, it)| it.names > Some(Names::Exact));
        let folding: Vec<PathBuf> = folding.map(|(folder, _)| folder.into()).collect();
        warnings.into_iter().for_each(|words| self.warn(words));
        folding.iter().for_each(|folder| self.view.fold_names_in(folder));
        Ok(())
    }

    /// The top of what shows the host's `path` to the tool, if its rule has anything to hold there.
    fn top_of(&self, path: &Path, denied: bool) -> Option<&Path> {
        let spot = self.view.locate(parent(path)?);
        let is_shown = matches!(spot.entry(), Some(Entry::Host(..))) && !spot.is_private();
        let is_at_stake =
            if denied { is_shown } else { spot.is_writable_grant() && spot.read_only.is_none() };
        let mounted = self.place.mounts.iter().map(|mount| &*mount.0.path);
        let mounted = mounted.filter(|source| denied && path.starts_with(source));
        let tops =
            spot.mount.filter(|_| is_at_stake).map(|top| &*top.path).into_iter().chain(mounted);
        tops.min_by_key(|top| top.as_os_str().len()).filter(|_| spot.denied.is_none())
    }

    /// Rules meet grants by their spelling, so one that spells a folder otherwise would miss.
    fn check_spelling_of_grants(&self) -> Result<(), Error> {
        let grants = self.view.nodes().iter().filter(|node| node.is_grant());
        let sources = self.place.mounts.iter().map(|mount| &mount.0.path);
        let grants = grants.map(|node| &node.path).chain(sources);
        let rules = self.protected.iter().map(|item| &item.trace.path).chain(&self.glob_bases);
        // Nearly always there are none, which spares comparing each grant with each rule.
        let twice = spelled_twice(grants.clone().chain(rules.clone()));
        if twice.is_empty() {
            return Ok(());
        }
        let is_in_doubt = |path: &&PathBuf| names(path).any(|name| twice.contains(&fold(name)));
        let rules: Vec<_> = rules.filter(is_in_doubt).collect();
        for grant in grants.filter(is_in_doubt) {
            for &rule in &rules {
                let pairs = || grant.iter().zip(rule);
                let is_alike = pairs().all(|(a, b)| a == b || fold(a) == fold(b));
                let Some(first) = pairs().position(|(a, b)| a != b).filter(|_| is_alike) else {
                    continue;
                };
                let folder: PathBuf = grant.iter().take(first + 1).collect();
                if try_name(&folder, self.progress).map_err(unseen(rule))? > Some(Names::Exact) {
                    let cause =
                        format!("{} is the same folder in another spelling", folder.display());
                    let step = format!("apply the rule on {}", rule.display());
                    return Err(Error::unavailable(
                        step,
                        cause,
                        "spell the rule and the grant alike",
                    ));
                }
            }
        }
        Ok(())
    }
}

impl<'a> Findings<'a> {
    /// The worst treatment of names from `top` down to `path`, and whether a folder there can change unseen.
    fn on_the_way(
        &mut self,
        top: &'a Path,
        path: &'a Path,
        exists: bool,
        progress: &Progress,
    ) -> io::Result<(Names, bool)> {
        let (mut worst, mut remote, mut at) = (Names::Exact, false, top);
        for next in steps(top, path) {
            let folder = match self.folders.entry(at.as_os_str()) {
                btree_map::Entry::Occupied(known) => known.into_mut(),
                btree_map::Entry::Vacant(new) => {
                    progress.step_at(at)?;
                    let Some(is_remote) = is_remote(at)? else { break };
                    new.insert(Folder { is_remote, names: None })
                }
            };
            let tried = match exists {
                true if self.tried.insert(next.as_os_str()) => try_name(next, progress)?,
                false if folder.names.is_none() => try_folder(at, progress)?,
                _ => None,
            };
            folder.names = folder.names.max(tried);
            remote |= folder.is_remote;
            worst = worst.max(folder.names.unwrap_or(Names::Exact));
            at = next;
        }
        Ok((worst, remote))
    }
}

/// inotify tells only of changes made through this mount, so whatever is not known to be local counts as remote.
/// None if no folder is there.
fn is_remote(folder: &Path) -> io::Result<Option<bool>> {
    let status = match unless_absent(folder.symlink_metadata()) {
        Err(error) if leads_nowhere(&error) => None,
        status => status?,
    };
    let Some(status) = status.filter(|status| status.is_dir()) else { return Ok(None) };
    let kind = unless_absent(rustix::fs::statfs(folder).map_err(Into::into))?;
    let has_device = rustix::fs::major(status.dev()) != 0;
    Ok(kind.map(|kind| kind.f_type as u32).map(|kind| match has_device {
        true => CLUSTERED.contains(&kind),
        false => !LOCAL.contains(&kind),
    }))
}

impl Gap {
    fn words(self, mut paths: Vec<&Path>) -> String {
        paths.sort();
        paths.dedup();
        let named = match (paths[0].display(), paths.len() - 1) {
            (first, 0) => first.to_string(),
            (first, more) => format!("{first} (and {more} more)"),
        };
        match self {
            Gap::Aliased => format!(
                "the read-only path {named} is on a file system that takes other spellings of a name, so it \
                 is only guarded against accidents; use a case-sensitive file system"
            ),
            Gap::MadeOtherwise => format!(
                "the denied path {named} is on a file system that takes other spellings of a name, so it can \
                 be read if it is made during a call; keep it outside the grants"
            ),
            Gap::DeniedRemote => format!(
                "the denied path {named} is on a remote or FUSE file system, so it can be read if it is made \
                 or replaced from elsewhere during a call; keep it outside the grants"
            ),
            Gap::ReadOnlyRemote => format!(
                "the read-only path {named} is on a remote or FUSE file system, so it is only guarded against \
                 accidents if it is replaced from elsewhere during a call; use a local file system"
            ),
        }
    }
}

fn readable_otherwise(path: &Path) -> Error {
    Error::unavailable(
        format_args!("deny {}", path.display()),
        "its file system gives it under other spellings of its name too",
        "move it out of the grants, or use a case-sensitive file system",
    )
}

fn unseen(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::unseen(format_args!("look at the way to {}", path.display()), cause, DOCTOR)
}
