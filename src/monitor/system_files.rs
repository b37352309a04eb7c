//! The tripwire's answers about the system's files.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

use super::calls::{FileCall, Name, decode};
use super::fuse::{Answer, Attributes, Context};
use super::inodes::{Inodes, Names, Served};
use super::thread::BlockedCall;
use crate::survey::DeniedNames;
use crate::sync::lock;
use crate::system::{Ids, Item, Surroundings, accounts};
use crate::view::View;

/// How long the kernel may remember what the host has.
pub(super) const BRIEFLY: Duration = Duration::from_secs(1);
/// The kernel's `O_LARGEFILE`, which musl passes and glibc leaves out.
const LARGE_FILE: i32 = rustix::fs::OFlags::LARGEFILE.bits() as i32;

#[derive(Default)]
pub(super) struct SystemFiles {
    pub user: OnceLock<Ids>,
    /// A session's view at its last survey. The tripwire's own stays as it was when the sandbox was made.
    pub latest_view: Mutex<Option<Arc<View>>>,
    /// A session's globs, for a match that no survey has seen yet.
    pub denied_names: OnceLock<Arc<DeniedNames>>,
    inodes: Mutex<Inodes>,
}

impl SystemFiles {
    pub fn get(&self, inode: u64) -> Option<Arc<Served>> {
        lock(&self.inodes).get(inode)
    }

    /// None if `path` is not shown.
    pub fn lookup(
        &self,
        view: &View,
        context: &Context,
        path: &Path,
    ) -> io::Result<Option<Answer>> {
        let search = view.search(path, self.user()).filter(|_| !self.is_denied_now(path));
        let Some(search) = search else { return Ok(None) };
        let (item, timeout) = match search.find(path)? {
            Some(item) => (item, BRIEFLY),
            None if view.locate(path).denied.is_some() => return Ok(None),
            None => match self.accounts_for_libc(context, path, view.login_shell())? {
                Some(text) => (Item::Text(text), Duration::ZERO),
                None => return Ok(None),
            },
        };
        let attributes = attributes(0, &item);
        let inode = lock(&self.inodes).number(path, item);
        Ok(Some(Answer { attributes: Attributes { inode, ..attributes }, timeout }))
    }

    /// A C library that does not ask nscd opens `/etc/passwd` or `/etc/group`, by a name that is its own constant. It
    /// gets what nscd would have said. A program that imitates it learns no more, and only escapes a report.
    fn accounts_for_libc(
        &self,
        context: &Context,
        path: &Path,
        shell: &str,
    ) -> io::Result<Option<String>> {
        const AS_LIBC: i32 = libc::O_RDONLY | libc::O_CLOEXEC;
        let Some(text) = accounts(path, self.user(), shell) else { return Ok(None) };
        let is_libc = BlockedCall::behind(context)?.is_some_and(|call| match decode(&call.trap) {
            Some(FileCall::Open { name: Name::At { address, .. }, flags, .. }) => {
                flags & !LARGE_FILE == AS_LIBC && call.is_in_calling_file(address)
            }
            _ => false,
        });
        Ok(is_libc.then_some(text))
    }

    /// What is shown in the folder of `inode`. It is judged at offset 0, where `on_hidden` is told of the rest.
    pub fn list(
        &self,
        view: &View,
        (inode, folder): (u64, &Path),
        offset: u64,
        mut on_hidden: impl FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<Names> {
        let Some(search) = view.search(folder, self.user()) else { return Ok(Names::default()) };
        if let Some(names) = lock(&self.inodes).listings.get(&inode).filter(|_| offset > 0) {
            return Ok(names.clone());
        }
        let contents = search.list(folder)?;
        let has_node = |path: &Path| view.locate(path).node.is_some_and(|node| node.shown);
        contents
            .hidden
            .iter()
            .filter(|path| !has_node(path))
            .try_for_each(|path| on_hidden(path))?;
        let mut inodes = lock(&self.inodes);
        let shown = contents.shown.into_iter().map(|(name, item)| (folder.join(&name), name, item));
        let names: Names = shown
            .filter(|(path, ..)| !has_node(path) && !self.is_denied_now(path))
            .map(|(path, name, item)| (name, inodes.number(&path, item)))
            .collect();
        inodes.listings.insert(inode, names.clone());
        Ok(names)
    }

    /// What a listing says of one of its inodes.
    pub fn listed(&self, inode: u64) -> Option<Answer> {
        let file = self.get(inode)?;
        Some(Answer { attributes: attributes(inode, &file.item), timeout: BRIEFLY })
    }

    /// Fails with ESTALE if the file has changed or been denied since its lookup. The kernel then asks for it again.
    pub fn confirm(&self, file: &Served) -> io::Result<()> {
        if self.is_denied_now(&file.path) {
            return Err(Errno::ESTALE.into());
        }
        file.item.confirm(&file.path)
    }

    fn is_denied_now(&self, path: &Path) -> bool {
        lock(&self.latest_view).as_ref().is_some_and(|view| view.is_denied(path))
            || self.denied_names.get().is_some_and(|names| names.denies_in_runtime(path))
    }

    fn user(&self) -> Ids {
        self.user.get().copied().unwrap_or_default()
    }
}

pub(super) fn attributes(inode: u64, item: &Item) -> Attributes {
    Attributes { inode, mode: item.mode(), size: item.size(), modified: item.modified() }
}
