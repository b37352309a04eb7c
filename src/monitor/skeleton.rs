//! The tripwire's file system: the view's bare folders, its links and its covers, and the report of what leaves them.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

use super::fuse::{Answer, Attributes, Context, DirEntry, FileSystem, Listing};
use super::label::label;
use super::state::CallState;
use super::thread::{await_kill, program_names};
use crate::decide::{Access, ListMatcher, refusal_by_place};
use crate::denial::FileReason;
use crate::view::{Entry, Node, NodeId, ROOT, View};

const FOREVER: Duration = Duration::from_secs(1 << 30);
/// How long the kernel may remember that the host lacks a name too.
const BRIEFLY: Duration = Duration::from_secs(1);
/// Each cover has a name in the root that is never listed, from which init mounts it.
const COVER_NAME: &str = ".paddock-cover-";
/// Sets a cover's inode apart from that of the mount point beneath it.
const COVER: u64 = 1 << 32;

/// Where init finds the cover for a node.
pub fn cover_path(id: NodeId) -> PathBuf {
    format!("/{COVER_NAME}{id}").into()
}

/// Inode N is node N - 1, so ids are stable: a new id for a folder would detach the grants beneath it.
pub(super) struct Skeleton {
    pub view: Arc<View>,
    pub lists: Arc<ListMatcher>,
    pub state: Arc<OnceLock<Arc<CallState>>>,
}

impl Skeleton {
    fn node(&self, inode: u64) -> io::Result<&Node> {
        Ok(self
            .view
            .nodes()
            .get(((inode & !COVER) as usize).wrapping_sub(1))
            .ok_or(Errno::ENOENT)?)
    }

    fn attributes(&self, inode: u64) -> io::Result<Attributes> {
        let node = self.node(inode)?;
        // A cover has a size, or `tar` would archive it as empty without trying to read it.
        let (mode, size) = match &node.entry {
            Some(Entry::Link(target)) => (libc::S_IFLNK | 0o777, target.as_os_str().len() as u64),
            _ if node.is_folder() => (libc::S_IFDIR | 0o755, 4096),
            _ => (libc::S_IFREG | 0o644, 1),
        };
        Ok(Attributes { inode, mode, size })
    }

    fn answer(&self, inode: u64) -> io::Result<Answer> {
        Ok(Answer { attributes: self.attributes(inode)?, timeout: FOREVER })
    }

    /// A name that the view lacks. It is a violation only if the host has it, and the host is asked no further.
    fn miss(&self, context: &Context, first: &Path) -> io::Result<Answer> {
        let on_host = self.view.on_host(first);
        let lasts = match &on_host {
            Some(found) if found.is_dir() => Duration::ZERO,
            _ if self.lists.is_always_quiet(first) => FOREVER,
            Some(_) => Duration::ZERO,
            None => BRIEFLY,
        };
        if on_host.is_some() && lasts.is_zero() {
            self.report(context, first);
        }
        Ok(Answer { timeout: lasts, ..Answer::default() })
    }

    /// Refuses what is asked of a cover.
    fn deny<T>(&self, context: &Context, inode: u64) -> io::Result<T> {
        self.report(context, &self.node(inode)?.path);
        Err(Errno::EACCES.into())
    }

    /// Reports the whole path that the thread asked for, of which `first` is the part that the kernel got to.
    fn report(&self, context: &Context, first: &Path) {
        let Some(state) = self.state.get() else { return };
        let tid = context.pid;
        let (path, operation) = label(state, tid, first).unwrap_or((first.into(), "read"));
        let refusal = |path| refusal_by_place(&self.view, Access::Read, path);
        let reason = refusal(&path).or_else(|| refusal(first)).unwrap_or(FileReason::Outside);
        if !(self.view.locate(first).is_skeleton()
            && state
                .lists
                .is_quiet(operation == "write", &path, Some(first), || program_names(tid)))
        {
            state.denials.report(reason.of(operation, &path));
            if state.denials.is_stopped() {
                await_kill(tid);
            }
        }
    }
}

impl FileSystem for Skeleton {
    fn lookup(&self, context: &Context, parent: u64, name: &CStr) -> io::Result<Answer> {
        if parent & COVER != 0 {
            return self.deny(context, parent);
        }
        let (folder, name) = (self.node(parent)?, OsStr::from_bytes(name.to_bytes()));
        if let Some(&child) = folder.children.get(name).filter(|&&child| self.view[child].shown) {
            return self.answer(child as u64 + 1);
        }
        let cover =
            name.to_str().and_then(|name| name.strip_prefix(COVER_NAME)?.parse::<u32>().ok());
        match cover.filter(|_| self.state.get().is_none()) {
            Some(id) => self.answer(COVER | (u64::from(id) + 1)),
            None => self.miss(context, &folder.path.join(name)),
        }
    }

    fn getattr(&self, inode: u64) -> io::Result<(Attributes, Duration)> {
        Ok((self.attributes(inode)?, FOREVER))
    }

    fn readlink(&self, inode: u64) -> io::Result<Vec<u8>> {
        let Some(Entry::Link(target)) = &self.node(inode)?.entry else {
            return Err(Errno::EINVAL.into());
        };
        Ok(target.as_os_str().as_bytes().into())
    }

    fn open(&self, context: &Context, inode: u64) -> io::Result<()> {
        self.deny(context, inode)
    }

    fn opendir(&self, context: &Context, inode: u64) -> io::Result<()> {
        let covers_folder =
            |node: &Node| matches!(node.entry, Some(Entry::Cover(_))) && node.is_folder();
        if inode & COVER != 0 {
            self.deny(context, inode)
        } else if self.view.nodes().iter().any(covers_folder) {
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
            mask if mask & libc::W_OK != 0 => Err(Errno::EROFS.into()),
            _ => Ok(()),
        }
    }

    /// Listing a folder gives the kernel all its entries at once, which spares init a request for each mount point.
    fn readdirplus(&self, inode: u64, offset: u64, listing: &mut Listing) -> io::Result<()> {
        let node = self.node(inode)?;
        let children = node.children.iter().filter(|(_, id)| self.view[**id].shown);
        let dots = [(&b"."[..], inode), (b"..", node.parent as u64 + 1)];
        let entries =
            dots.into_iter().chain(children.map(|(name, &id)| (name.as_bytes(), id as u64 + 1)));
        for (offset, (name, child)) in (1..).zip(entries).skip(offset as usize) {
            let answer = match self.node(child)?.entry {
                // Most links are never followed, and an empty answer spares the kernel their inodes.
                Some(Entry::Link(_)) if inode != ROOT as u64 + 1 => Answer::default(),
                _ => self.answer(child)?,
            };
            if !listing.add(DirEntry { inode: child, offset, name }, answer) {
                break;
            }
        }
        Ok(())
    }
}
