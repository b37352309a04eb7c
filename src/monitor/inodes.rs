//! The inodes of the system's files that one sandbox has been shown.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::system::Item;

/// Sets them apart from the inodes of the view's nodes.
const SERVED: u64 = 1 << 33;

/// One version of a file. The next one gets another inode, so the kernel may keep an inode's pages for ever.
pub(super) struct Served {
    pub path: PathBuf,
    pub item: Item,
}

/// A folder's names and their inodes.
pub(super) type Names = Arc<[(OsString, u64)]>;

/// It grows with the host's files, and not with what a tool does.
#[derive(Default)]
pub(super) struct Inodes {
    all: Vec<Arc<Served>>,
    latest: HashMap<PathBuf, u64>,
    /// A listing takes several requests.
    pub listings: HashMap<u64, Names>,
}

impl Inodes {
    pub fn get(&self, inode: u64) -> Option<Arc<Served>> {
        self.all.get(inode.checked_sub(SERVED)? as usize).cloned()
    }

    pub fn number(&mut self, path: &Path, item: Item) -> u64 {
        let is_same = |inode: &u64| self.get(*inode).is_some_and(|known| known.item == item);
        self.latest.get(path).copied().filter(is_same).unwrap_or_else(|| {
            let inode = SERVED + self.all.len() as u64;
            self.all.push(Arc::new(Served { path: path.into(), item }));
            self.latest.insert(path.into(), inode);
            inode
        })
    }
}
