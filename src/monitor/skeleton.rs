//! The tripwire's file system: the view's bare folders, links and covers, the system's files, and the report of what
//! leaves them.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

use super::fuse::{Answer, Attributes, Context, DirEntry, FOREVER, FileSystem, Listing};
use super::label::label;
use super::occupants::Occupants;
use super::state::CallState;
use super::system_files::{self, BRIEFLY, SystemFiles};
use super::thread::{BlockedCall, hold, program_names};
use super::trash;
use crate::decide::{Access, ListMatcher, git, refusal_by_place};
use crate::denial::FileReason;
use crate::system::{Item, names_a_registry};
use crate::view::{COVER, Entry, Node, NodeId, ROOT, View};

/// Each cover has a name in the root that is never listed, from which init mounts it.
const COVER_NAME: &str = ".paddock-cover-";
/// The covers that a live sandbox gains are numbered as nodes from here up.
const ADDED: NodeId = 1 << 30;

/// The programs that list a folder only to show it. The last is the file tools.
const LISTERS: [&str; 7] = ["ls", "find", "tree", "du", "grep", "rg", "paddockd"];

/// Where init finds the cover for a node.
pub fn cover_path(id: NodeId) -> PathBuf {
    format!("/{COVER_NAME}{id}").into()
}

/// Where a session's mounter finds the cover with this number among [`Occupants`].
pub(crate) fn added_cover_path(number: usize) -> PathBuf {
    cover_path(ADDED + number)
}

/// Inode N is node N - 1, so ids are stable: a new id for a folder would detach the grants beneath it.
pub(super) struct Skeleton {
    pub view: Arc<View>,
    pub lists: Arc<ListMatcher>,
    /// It is a session's.
    pub may_gain_covers: AtomicBool,
    pub state: OnceLock<Arc<Occupants>>,
    pub system: SystemFiles,
}

impl Skeleton {
    fn node(&self, inode: u64) -> io::Result<&Node> {
        Ok(self
            .view
            .nodes()
            .get(((inode & !COVER) as usize).wrapping_sub(1))
            .ok_or(Errno::ENOENT)?)
    }

    /// The path of a cover that was added later, and whether it is a folder.
    fn added(&self, inode: u64) -> Option<(PathBuf, bool)> {
        let number =
            ((inode & !COVER) as usize).checked_sub(ADDED + 1).filter(|_| inode & COVER != 0);
        self.state.get()?.cover(number?)
    }

    fn attributes(&self, inode: u64) -> io::Result<Attributes> {
        if let Some((_, folder)) = self.added(inode) {
            let mode = if folder { libc::S_IFDIR | 0o755 } else { libc::S_IFREG | 0o644 };
            return Ok(Attributes { inode, mode, size: 1, modified: 0 });
        }
        if let Some(file) = self.system.get(inode) {
            return Ok(system_files::attributes(inode, &file.item));
        }
        if let Some(text) = self.text(inode) {
            return Ok(system_files::attributes(inode, text));
        }
        let node = self.node(inode)?;
        // A cover has a size, or `tar` would archive it as empty without trying to read it.
        let (mode, size) = match &node.entry {
            Some(Entry::Link(target)) => (libc::S_IFLNK | 0o777, target.as_os_str().len() as u64),
            _ if node.is_folder() => (libc::S_IFDIR | 0o755, 4096),
            _ => (libc::S_IFREG | 0o644, 1),
        };
        Ok(Attributes { inode, mode, size, modified: 0 })
    }

    /// The content of a node that is a made-up file.
    fn text(&self, inode: u64) -> Option<&Item> {
        self.view.text((inode as usize).wrapping_sub(1))
    }

    fn path(&self, inode: u64) -> io::Result<PathBuf> {
        match self.system.get(inode) {
            Some(file) => Ok(file.path.clone()),
            None => Ok(self.node(inode)?.path.clone()),
        }
    }

    fn answer(&self, inode: u64) -> io::Result<Answer> {
        Ok(Answer { attributes: self.attributes(inode)?, timeout: FOREVER })
    }

    /// A name that the view lacks. It is a violation only if the host has it.
    fn miss(&self, context: &Context, first: &Path) -> io::Result<Answer> {
        if first == Path::new(trash::PROBE) {
            self.state_of(context)?.inspect(|state| trash::notice(state, context.pid));
            return Ok(Answer::default());
        }
        let on_host = self.view.on_host(first);
        let lasts = match &on_host {
            Some(found) if found.is_dir() => Duration::ZERO,
            _ if self.lists.is_always_quiet(first) => FOREVER,
            Some(_) => Duration::ZERO,
            None => BRIEFLY,
        };
        if on_host.is_some() && lasts.is_zero() {
            self.report(context, first)?;
            // git would record an absent file as deleted, and leaves alone one that it may not look at.
            let is_git = || program_names(context.pid).iter().any(|name| name == "git");
            if git::is_in_work_tree(&self.view, first) && is_git() {
                return Err(Errno::EACCES.into());
            }
        }
        Ok(Answer { timeout: lasts, ..Answer::default() })
    }

    /// Refuses what is asked of a cover.
    fn deny<T>(&self, context: &Context, inode: u64) -> io::Result<T> {
        let path = self.added(inode).map_or_else(|| self.path(inode), |cover| Ok(cover.0))?;
        self.report(context, &path)?;
        Err(Errno::EACCES.into())
    }

    /// Reports the whole path that the thread asked for, of which `first` is the part that the kernel got to.
    fn report(&self, context: &Context, first: &Path) -> io::Result<()> {
        let Some(occupants) = self.state.get() else { return Ok(()) };
        let call = BlockedCall::behind(context)?.map(|call| call.trap);
        let tid = call.map_or(context.pid, |call| call.tid);
        let Ok(Some(state)) = &occupants.of(tid) else { return Ok(()) };
        let labelled = call.and_then(|call| label(state, call, first));
        let (path, operation) = labelled.unwrap_or((first.into(), "read"));
        self.report_path(state, tid, first, &path, operation);
        Ok(())
    }

    /// A program that lists a folder of settings would load each, so one that is hidden changes what it does.
    fn report_unlisted(&self, context: &Context, hidden: &Path) -> io::Result<()> {
        let holds_settings =
            |folder: &Path| folder.starts_with("/etc") && folder != Path::new("/etc");
        if hidden.parent().is_some_and(holds_settings)
            && let Some(state) = self.state_of(context)?
            && !program_names(context.pid).iter().any(|name| LISTERS.contains(&name.as_str()))
        {
            self.report_path(&state, context.pid, hidden, hidden, "read");
        }
        Ok(())
    }

    /// That of the command that asks. Without the descriptor to find out, nothing is reported.
    fn state_of(&self, context: &Context) -> io::Result<Option<Arc<CallState>>> {
        let Some(occupants) = self.state.get() else { return Ok(None) };
        context.may_wait().map(|()| occupants.of(context.pid).unwrap_or(None))
    }

    fn report_path(
        &self,
        state: &CallState,
        tid: u32,
        first: &Path,
        path: &Path,
        operation: &'static str,
    ) {
        let refusal = |path| refusal_by_place(&state.view, Access::Read, path);
        let reason = refusal(path).or_else(|| refusal(first)).unwrap_or(FileReason::Outside);
        let is_excused = self.view.locate(first).is_skeleton()
            && !(reason == FileReason::Outside && names_a_registry(path))
            && (self.view.host_lacks(path)
                || state
                    .lists
                    .is_quiet(operation == "write", path, Some(first), || program_names(tid)));
        if !is_excused {
            state.denials.report(reason.of(operation, path));
            if state.denials.is_stopped() {
                hold(tid);
            }
        }
    }
}

impl FileSystem for Skeleton {
    fn lookup(&self, context: &Context, parent: u64, name: &CStr) -> io::Result<Answer> {
        if parent & COVER != 0 {
            return self.deny(context, parent);
        }
        let name = OsStr::from_bytes(name.to_bytes());
        let child = self.node(parent).ok().and_then(|folder| folder.children.get(name));
        if let Some(&child) = child.filter(|&&child| self.view[child].shown) {
            return self.answer(child as u64 + 1);
        }
        let cover =
            name.to_str().and_then(|name| name.strip_prefix(COVER_NAME)?.parse::<u32>().ok());
        let cover = cover.map(|id| COVER | (u64::from(id) + 1));
        if let Some(inode) =
            cover.filter(|&it| self.state.get().is_none() || self.added(it).is_some())
        {
            return self.answer(inode);
        }
        let path = self.path(parent)?.join(name);
        self.system
            .lookup(&self.view, context, &path)?
            .map_or_else(|| self.miss(context, &path), Ok)
    }

    fn getattr(&self, inode: u64) -> io::Result<Attributes> {
        self.attributes(inode)
    }

    fn readlink(&self, inode: u64) -> io::Result<Vec<u8>> {
        let file = self.system.get(inode);
        match (file.as_ref().map(|file| &file.item), self.node(inode).map(|node| &node.entry)) {
            (Some(Item::Link(target)), _) | (_, Ok(Some(Entry::Link(target)))) => {
                Ok(target.as_os_str().as_bytes().into())
            }
            _ => Err(Errno::EINVAL.into()),
        }
    }

    fn open(&self, context: &Context, inode: u64) -> io::Result<()> {
        match self.system.get(inode) {
            Some(file) => self.system.confirm(&file)?,
            None if self.text(inode).is_some() => {}
            None => return self.deny(context, inode),
        }
        Ok(())
    }

    fn read(&self, inode: u64, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let file = self.system.get(inode);
        let item = file.as_ref().map(|file| &file.item).or(self.text(inode));
        item.ok_or(Errno::EBADF)?.read(&self.path(inode)?, offset, most)
    }

    fn opendir(&self, context: &Context, inode: u64) -> io::Result<()> {
        let covers_folder = |node: &Node| node.is_cover() && node.is_folder();
        if inode & COVER != 0 {
            self.deny(context, inode)
        } else if self.view.nodes().iter().any(covers_folder) || self.may_gain_covers.load(Relaxed)
        {
            Ok(())
        } else {
            // The kernel takes this as a yes, and asks no more.
            Err(Errno::ENOSYS.into())
        }
    }

    fn access(&self, context: &Context, inode: u64, mask: u32) -> io::Result<()> {
        match mask as i32 {
            libc::F_OK => Ok(()),
            _ if inode & COVER != 0 => self.deny(context, inode),
            mask if mask & libc::W_OK != 0 => Err(Errno::EACCES.into()),
            mask if mask & libc::X_OK != 0 && self.attributes(inode)?.mode & 0o001 == 0 => {
                Err(Errno::EACCES.into())
            }
            _ => Ok(()),
        }
    }

    /// Listing a folder gives the kernel all its entries at once, which spares init a request for each mount point.
    fn readdirplus(
        &self,
        context: &Context,
        inode: u64,
        offset: u64,
        listing: &mut Listing,
    ) -> io::Result<()> {
        let node = self.node(inode).ok();
        let children = node.into_iter().flat_map(|node| &node.children);
        let children = children.filter(|(_, id)| self.view[**id].shown);
        let on_hidden = |hidden: &Path| self.report_unlisted(context, hidden);
        let served =
            self.system.list(&self.view, (inode, &self.path(inode)?), offset, on_hidden)?;
        let dots = [(&b"."[..], inode), (b"..", node.map_or(inode, |node| node.parent as u64 + 1))];
        let entries = dots
            .into_iter()
            .chain(children.map(|(name, &id)| (name.as_bytes(), id as u64 + 1)))
            .chain(served.iter().map(|(name, inode)| (name.as_bytes(), *inode)));
        for (offset, (name, child)) in (1..).zip(entries).skip(offset as usize) {
            let answer = match self.system.listed(child) {
                Some(answer) => answer,
                // Most links are never followed, and an empty answer spares the kernel their inodes.
                None if matches!(self.node(child)?.entry, Some(Entry::Link(_)))
                    && inode != ROOT as u64 + 1 =>
                {
                    Answer::default()
                }
                None => self.answer(child)?,
            };
            if !listing.add(DirEntry { inode: child, offset, name }, answer) {
                break;
            }
        }
        Ok(())
    }
}
