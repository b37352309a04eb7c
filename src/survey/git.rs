//! `protectGit`: finding the repositories whose files make the host's git run code.
//!
//! A tool may have made any of what is looked at here, so the work is bounded, and no symlink is followed to find them.

use std::collections::HashSet;
use std::fs::FileType;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::ResolveFlags;
use rustix::io::Errno;

use super::git_config::pointer;
use super::host::Trace;
use super::{Surveyor, descriptor_limit, stalled};
use crate::absence::{entries, leads_nowhere, unless_absent};
use crate::decide::git::KEPT;
use crate::policy::plan::Layer;
use crate::sandbox::Error;
use crate::view::{Entry, ReadOnly, Source, open_plainly};

/// How many entries of a grant are looked at for repositories, and how many folders beneath `.git` for submodules.
const MAX_FOLDERS: usize = 256;
/// One call's work. A look is one step, and a guarded path is one for each name below its grant, since each is pinned.
const MAX_STEPS: usize = 8_192;
pub(super) const REMEDY: &str = "let root read it, or set filesystem.protectGit to false";

/// One call's search for repositories.
pub(super) struct Repositories<'s, 'a> {
    pub surveyor: &'s mut Surveyor<'a>,
    layer: Layer,
    /// The git folders and the paths that have been dealt with.
    done: HashSet<PathBuf>,
    /// None once a limit was passed.
    steps_left: Option<usize>,
    /// A sandbox's init holds a descriptor for each.
    mounts_left: usize,
}

impl Surveyor<'_> {
    /// Protects the repository at or around the top of each writable grant, and those one folder down.
    /// The syscall listener guards deeper ones.
    pub(super) fn protect_repositories(&mut self) -> Result<(), Error> {
        let Some(layer) = self.files.protect_git.clone() else { return Ok(()) };
        let grants = self.view.nodes().iter().filter(|node| node.is_writable_grant());
        let grants: Vec<(PathBuf, Source)> = grants
            .filter_map(|node| match &node.entry {
                Some(Entry::Host(top, _)) if top.is_folder() => {
                    Some((node.path.clone(), top.clone()))
                }
                _ => None,
            })
            .collect();
        let mut search = Repositories {
            surveyor: self,
            layer,
            done: HashSet::new(),
            steps_left: Some(MAX_STEPS),
            mounts_left: descriptor_limit() / 8 * 5,
        };
        // The tops come first, so that nothing made beneath them can use up their share.
        grants.iter().try_for_each(|(grant, _)| search.at_top(grant))?;
        for (grant, top) in &grants {
            for folder in search.subfolders(grant)? {
                search.below_top(grant, top, &folder)?;
            }
        }
        Ok(())
    }
}

impl Repositories<'_, '_> {
    fn at_top(&mut self, grant: &Path) -> Result<(), Error> {
        let is_bare = grant.extension().is_some_and(|end| end == "git");
        for git in grant.ancestors() {
            if git.ends_with(".git") || (is_bare && git == grant) {
                self.git_folder(git, None)?;
            }
        }
        // As git finds the repository that a folder is in.
        for folder in grant.ancestors() {
            let git = folder.join(".git");
            let found = if folder == grant { self.kind(&git)? } else { self.kind_if_open(&git)? };
            if let Some(found) = found {
                self.work_tree(folder, found, folder == grant)?;
            }
            if self.is_git_folder(folder)? {
                return self.git_folder(folder, None);
            }
            if found.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn below_top(&mut self, grant: &Path, top: &Source, folder: &Path) -> Result<(), Error> {
        let git = folder.join(".git");
        self.surveyor.step(folder)?;
        // This look stops at a mount point, and so cannot hang on what is mounted there.
        let rest = git.strip_prefix(grant).unwrap_or(&git);
        let found = match open_plainly(top.as_fd(), rest, false, ResolveFlags::NO_XDEV) {
            Err(Errno::NOENT) => None,
            Err(Errno::XDEV) if !seen(folder, stalled::answers(folder))? => {
                self.surveyor.caution(format!(
                    "the file system at {} does not answer, so filesystem.protectGit only guards a \
                         repository there against accidents; mend or unmount it",
                    folder.display()
                ));
                return Ok(());
            }
            _ => self.kind_if_open(&git)?,
        };
        match found {
            // The host's git follows a submodule's pointer, but not that of a work tree below.
            Some(found) => {
                let is_followed =
                    found.is_file() && self.kind(&grant.join(".gitmodules"))?.is_some();
                self.work_tree(folder, found, is_followed)
            }
            None if self.is_git_folder(folder)? => self.git_folder(folder, None),
            None => Ok(()),
        }
    }

    /// A folder that holds a `.git` of the kind `found`. With `is_followed`, a pointer is kept as it is.
    fn work_tree(&mut self, tree: &Path, found: FileType, is_followed: bool) -> Result<(), Error> {
        let git = tree.join(".git");
        let is_writable = self.is_writable(tree);
        if found.is_dir() && is_writable {
            return self.git_folder(&git, Some(tree));
        }
        if found.is_dir() || found.is_symlink() {
            for name in KEPT.into_iter().filter(|_| is_writable) {
                self.guard_found(&git.join(name))?;
            }
            return self.guard_settings(&git, &git, Some(tree));
        }
        if is_followed {
            self.guard_found(&git)?;
        }
        let Some(own) = self.pointed_at(&git, "gitdir: ")? else { return Ok(()) };
        let common = self.pointed_at(&own.path.join("commondir"), "")?;
        // A linked work tree below the top is left so that it can be removed.
        if is_followed || common.is_none() {
            self.guard_named(&git)?;
            self.guard_named(&own.path.join("commondir"))?;
            for link in own.links.iter().chain(common.iter().flat_map(|common| &common.links)) {
                self.hold_link(link);
            }
        }
        let common = common.map_or_else(|| own.path.clone(), |common| common.path);
        if self.is_writable(&common) {
            self.git_folder(&common, None)?;
        }
        self.guard_settings(&own.path, &common, Some(tree))
    }

    /// The git folder that a file names.
    fn pointed_at(&mut self, file: &Path, prefix: &str) -> Result<Option<Trace>, Error> {
        let Some(target) = self.read(file)?.and_then(|bytes| pointer(&bytes, prefix)) else {
            return Ok(None);
        };
        let Some(trace) = self.follow(&file.with_file_name("").join(target))? else {
            return Ok(None);
        };
        Ok(self.follow(&trace.path.join("HEAD"))?.and_then(|head| head.source).and(Some(trace)))
    }

    /// Guards a git folder and those of its submodules.
    fn git_folder(&mut self, git: &Path, tree: Option<&Path>) -> Result<(), Error> {
        if !self.done.insert(git.join("HEAD")) {
            return tree.map_or(Ok(()), |_| self.guard_settings(git, git, tree));
        }
        let mut ahead = vec![git.to_owned()];
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = ahead.pop().filter(|_| self.spend(1, git)) else { break };
            if folder == git || self.kind(&folder.join("HEAD"))?.is_some() {
                KEPT.iter().try_for_each(|name| self.guard_found(&folder.join(name)))?;
                self.guard_settings(&folder, &folder, tree.filter(|_| folder == git))?;
                let modules = folder.join("modules");
                ahead.extend(self.kind(&modules)?.filter(FileType::is_dir).and(Some(modules)));
            } else {
                ahead.extend(self.subfolders(&folder)?);
            }
        }
        Ok(())
    }

    /// By what it holds, as git tells: a bare repository can have any name.
    fn is_git_folder(&self, folder: &Path) -> Result<bool, Error> {
        for name in ["HEAD", "objects", "refs"] {
            if self.kind_if_open(&folder.join(name))?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn guard_found(&mut self, path: &Path) -> Result<(), Error> {
        let trace = self.surveyor.trace_found(path)?;
        self.guard(trace);
        Ok(())
    }

    pub fn guard(&mut self, mut trace: Trace) {
        let grant = self.surveyor.view.locate(&trace.path).mount;
        let mut steps = 1;
        if let Some(grant) = grant.filter(|it| it.is_writable_grant() && it.path != trace.path)
            && let Some(Entry::Host(top, _)) = &grant.entry
        {
            let ways = trace.links.iter().map(|link| &link.path).chain([&trace.path]);
            let ways = ways.filter_map(|way| way.strip_prefix(&grant.path).ok());
            steps = ways.map(|way| way.iter().count()).sum();
            trace.source = trace.source.map(|source| source.reached_through(top));
        }
        let is_new = self.done.insert(trace.path.clone());
        if is_new && trace.source.is_some() {
            match self.mounts_left.checked_sub(1) {
                Some(left) => self.mounts_left = left,
                None => steps = usize::MAX,
            }
        }
        if (is_new || !trace.links.is_empty()) && self.spend(steps, &trace.path) {
            self.surveyor.make_read_only(trace, ReadOnly::Git(self.layer.clone()));
        }
    }

    /// Whether the call may take `steps` more. The first no is a warning.
    pub fn spend(&mut self, steps: usize, at: &Path) -> bool {
        let Some(left) = self.steps_left else { return false };
        self.steps_left = left.checked_sub(steps);
        if self.steps_left.is_none() {
            self.surveyor.caution(format!(
                "the grants hold more repositories' files than filesystem.protectGit can keep read-only, so \
                 from {} on it only guards against accidents; grant fewer repositories",
                at.display()
            ));
        }
        self.steps_left.is_some()
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.surveyor.view.locate(path).is_writable_grant()
    }

    fn kind(&self, path: &Path) -> Result<Option<FileType>, Error> {
        self.surveyor.step(path)?;
        seen(path, look(path))
    }

    /// The same where a folder that is closed to root, or a dead FUSE mount, is left to the listener.
    fn kind_if_open(&self, path: &Path) -> Result<Option<FileType>, Error> {
        self.surveyor.step(path)?;
        match look(path) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::ENOTCONN)) => {
                Ok(None)
            }
            looked => seen(path, looked),
        }
    }

    fn subfolders(&self, folder: &Path) -> Result<Vec<PathBuf>, Error> {
        self.surveyor.step(folder)?;
        let list = || {
            let mut folders = Vec::new();
            for entry in entries(folder)?.take(MAX_FOLDERS) {
                if let (true, entry) = entry? {
                    folders.push(entry.path());
                }
            }
            folders.retain(|folder| !folder.ends_with(".git"));
            Ok(folders)
        };
        seen(folder, list())
    }
}

fn look(path: &Path) -> io::Result<Option<FileType>> {
    unless_absent(path.symlink_metadata().map(|found| found.file_type()))
}

fn seen<T: Default>(path: &Path, looked: io::Result<T>) -> Result<T, Error> {
    match looked {
        Err(error) if leads_nowhere(&error) => Ok(T::default()),
        looked => looked.map_err(|error| {
            Error::unseen(
                format_args!("look for a repository at {}", path.display()),
                error,
                REMEDY,
            )
        }),
    }
}
