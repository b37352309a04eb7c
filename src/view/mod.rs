//! A plan laid over the host's present files: what a sandbox shows, as a tree.
//!
//! The sandbox is mounted from this tree, the tripwire serves its bare folders, and every path is judged against it.
#![forbid(unsafe_code)]

mod caveats;
mod judge;
mod raw_path;
mod resolve;
mod source;
mod spelling;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) use caveats::{DeleteOnly, fold};
pub use judge::{Access, Refusal};
pub use raw_path::RawPath;
pub use resolve::{Found, Resolver, open_plainly};
pub use source::{Identity, Source};
pub use spelling::{MAX_LINKS, climbs, normalise};

use self::spelling::names;
use crate::policy::plan::Layer;

/// A node's index in its view.
pub type NodeId = usize;
/// The node of `/`.
pub const ROOT: NodeId = 0;

/// Two equal views show the same host files at the same places under the same rules.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    nodes: Vec<Node>,
    caveats: caveats::Caveats,
}

/// A path that is shown, or that a rule names.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub path: PathBuf,
    pub parent: NodeId,
    pub children: BTreeMap<OsString, NodeId>,
    /// It is, or leads to, something that the sandbox shows.
    pub shown: bool,
    /// It is shown only on the way to a target that the request chose, and stands for nothing on the host.
    pub invented: bool,
    pub entry: Option<Entry>,
    pub denied: Option<Layer>,
    pub read_only: Option<ReadOnly>,
    /// It leads to a protected path in a writable grant, so it must not be renamed.
    pub pinned: bool,
    /// If the host creates or replaces it, its protection is lost.
    pub watched: Option<Watched>,
}

/// What the host had at a watched path when it was surveyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    Absent,
    Holds(Identity),
}

/// What stands at a node, other than a bare folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Link(PathBuf),
    Host(Source, Role),
    /// A writable folder of the call's own tmpfs.
    Scratch(&'static str),
    /// A read-only file or folder that Paddock makes up in that tmpfs.
    MadeUp {
        name: &'static str,
        folder: bool,
    },
    Proc,
    Terminals,
    /// The tripwire's own folder, mounted again inside a private one.
    Skeleton,
    /// A tripwire node over a denied file or folder.
    Cover(Source),
}

/// Why a host file is shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Runtime,
    Device,
    /// With `mapped`, the tool stands for the workspace's owner in it.
    Grant {
        writable: bool,
        mapped: bool,
        layer: Layer,
    },
    /// Paddock's own state: a session's home or `/tmp`, or memory.
    Folder {
        writable: bool,
    },
}

/// Why a path cannot be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadOnly {
    /// `readOnlyPaths`, or a request that narrowed its grants.
    Rule(Layer),
    Git(Layer),
    Runtime,
    Memory,
}

/// Where a path falls in a view, by its spelling alone.
#[derive(Clone, Copy, Debug)]
pub struct Spot<'a> {
    /// The deepest node on the way that has an entry.
    pub mount: Option<&'a Node>,
    /// The deepest node on the way that is shown.
    pub shown: &'a Node,
    /// The path's own node.
    pub node: Option<&'a Node>,
    pub denied: Option<&'a Layer>,
    pub read_only: Option<&'a ReadOnly>,
}

impl PartialEq for Node {
    fn eq(&self, other: &Node) -> bool {
        // In equal views the paths are equal, and these two follow from the paths.
        let Node {
            parent: _,
            children: _,
            path,
            shown,
            invented,
            entry,
            denied,
            read_only,
            pinned,
            watched,
        } = self;
        (path.as_os_str(), shown, invented, pinned)
            == (other.path.as_os_str(), &other.shown, &other.invented, &other.pinned)
            && (entry, denied, read_only, watched)
                == (&other.entry, &other.denied, &other.read_only, &other.watched)
    }
}

impl Default for View {
    fn default() -> View {
        View {
            nodes: vec![Node { path: "/".into(), shown: true, ..Node::default() }],
            caveats: Default::default(),
        }
    }
}

impl std::ops::Index<NodeId> for View {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl View {
    /// Every node; a parent comes before its children.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node of an absolute, normalised path, made if need be.
    pub fn node(&mut self, path: &Path) -> &mut Node {
        let id = self.id(path);
        &mut self.nodes[id]
    }

    /// Shows a bare folder, or `entry`, at `path`.
    pub fn show(&mut self, path: &Path, entry: Option<Entry>) {
        let mut id = self.id(path);
        if entry.is_some() {
            self.nodes[id].entry = entry;
        }
        while !self.nodes[id].shown {
            self.nodes[id].shown = true;
            id = self.nodes[id].parent;
        }
    }

    /// Takes out the grants that a later denial has reached. Nothing else may be shown yet.
    pub fn hide_denied_grants(&mut self) {
        let is_kept =
            |node: &&Node| node.entry.is_some() && self.locate(&node.path).denied.is_none();
        let kept: Vec<_> = self
            .nodes
            .iter()
            .filter(is_kept)
            .map(|node| (node.path.clone(), node.entry.clone()))
            .collect();
        for node in &mut self.nodes[ROOT + 1..] {
            (node.shown, node.entry) = (false, None);
        }
        for (path, entry) in kept {
            self.show(&path, entry);
        }
    }

    /// What the host has at `first`, a name in a bare folder. A request cannot choose where the host is asked.
    pub fn on_host(&self, first: &Path) -> Option<std::fs::Metadata> {
        if self.locate(first).shown.invented { None } else { first.symlink_metadata().ok() }
    }

    /// Whether a writable grant lies beneath a node.
    pub fn holds_writable_grant(&self, node: &Node) -> bool {
        node.children.values().any(|&child| {
            self[child].is_writable_grant() || self.holds_writable_grant(&self[child])
        })
    }

    fn id(&mut self, path: &Path) -> NodeId {
        names(path).fold(ROOT, |parent, name| {
            self.nodes[parent].children.get(name).copied().unwrap_or_else(|| {
                let (id, path) = (self.nodes.len(), self.nodes[parent].path.join(name));
                self.nodes[parent].children.insert(name.into(), id);
                self.nodes.push(Node { path, parent, ..Node::default() });
                id
            })
        })
    }

    /// Finds an absolute, normalised path.
    pub fn locate(&self, path: &Path) -> Spot<'_> {
        let mut node = &self.nodes[ROOT];
        let (denied, read_only) = (node.denied.as_ref(), node.read_only.as_ref());
        let mut spot = Spot { mount: None, shown: node, node: Some(node), denied, read_only };
        for name in names(path) {
            let Some(&child) = node.children.get(name) else {
                spot.node = None;
                break;
            };
            node = &self.nodes[child];
            spot.node = Some(node);
            spot.denied = spot.denied.or(node.denied.as_ref());
            spot.read_only = spot.read_only.or(node.read_only.as_ref());
            if node.shown {
                spot.shown = node;
            }
            if node.entry.is_some() {
                spot.mount = Some(node);
            }
        }
        if spot.is_private() {
            // Rules are about the host's files, and these are not.
            (spot.denied, spot.read_only) = (None, None);
        }
        spot
    }
}

impl Node {
    /// Whether a folder stands here, as far as a mount point cares.
    pub fn is_folder(&self) -> bool {
        match &self.entry {
            Some(Entry::Host(source, _) | Entry::Cover(source)) => source.is_folder(),
            Some(Entry::MadeUp { folder, .. }) => *folder,
            Some(Entry::Link(_)) => false,
            _ => true,
        }
    }

    pub(crate) fn is_grant(&self) -> bool {
        matches!(self.entry, Some(Entry::Host(_, Role::Grant { .. })))
    }

    /// Whether this is a writable grant.
    pub fn is_writable_grant(&self) -> bool {
        matches!(self.entry, Some(Entry::Host(_, Role::Grant { writable: true, .. })))
    }
}

impl<'a> Spot<'a> {
    /// The entry that the path is, or lies in.
    pub fn entry(&self) -> Option<&'a Entry> {
        self.mount?.entry.as_ref()
    }

    /// In a folder that is the call's or the session's own.
    pub fn is_private(&self) -> bool {
        matches!(self.entry(), Some(Entry::Scratch(_) | Entry::Host(_, Role::Folder { .. })))
    }

    /// In a grant, writable or not.
    pub fn is_granted(&self) -> bool {
        matches!(self.entry(), Some(Entry::Host(_, Role::Grant { .. })))
    }

    /// In a grant that can be written here.
    pub fn is_writable_grant(&self) -> bool {
        self.mount.is_some_and(Node::is_writable_grant)
    }

    /// Among the tripwire's bare folders, or hidden beneath one.
    pub fn is_skeleton(&self) -> bool {
        matches!(self.entry(), None | Some(Entry::Skeleton))
    }
}
