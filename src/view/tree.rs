//! The tree of a view's nodes, and finding a path in it by its spelling.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::node::{Entry, Node, NodeId, ROOT, Role, Spot};
use super::spelling::{fold, names};
use crate::policy::plan::Layer;
use crate::system::{Item, SystemFiles};

/// Two equal views show the same host files at the same places under the same rules.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// The groups that the tool needs to open its devices.
    groups: BTreeSet<u32>,
    /// The user that the tool stands for in its grants.
    pub(crate) owner: u32,
    nodes: Vec<Node>,
    /// The folders that take other spellings of a name.
    folding: BTreeSet<NodeId>,
    delete_only: Option<DeleteOnly>,
    /// The content of the made-up files that the tripwire serves.
    texts: BTreeMap<NodeId, Item>,
    system: Option<System>,
    /// The nodes of `writablePaths`, at which a read-only rule above ends.
    reopened: BTreeSet<NodeId>,
    purposes: BTreeMap<PathBuf, Purpose>,
    /// Where the globs of `protectAutorun` start.
    pub(crate) autorun_tops: Vec<PathBuf>,
    /// The top of the work tree that the workspace is a subfolder of.
    pub(crate) work_tree: Option<PathBuf>,
    /// The user and group whom the tool stands for in its grants.
    pub(crate) acts_as: Option<(u32, u32)>,
}

/// What a view has of the system's files besides its mounts.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct System {
    pub files: Arc<SystemFiles>,
    /// Where the tools of any agent can write.
    pub tool_writable: Arc<[PathBuf]>,
    pub login_shell: String,
}

/// Which key makes a path read-only, where that is not `readOnlyPaths`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Autorun,
    Toolchain,
}

/// Why granted files can only be listed and deleted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeleteOnly {
    pub layer: Layer,
    pub why: String,
}

impl Default for View {
    fn default() -> View {
        View {
            groups: BTreeSet::new(),
            owner: 0,
            nodes: vec![Node { path: "/".into(), shown: true, ..Node::default() }],
            folding: BTreeSet::new(),
            delete_only: None,
            texts: BTreeMap::new(),
            system: None,
            reopened: BTreeSet::new(),
            purposes: BTreeMap::new(),
            autorun_tops: Vec::new(),
            work_tree: None,
            acts_as: None,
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

    /// Shows a made-up, read-only file. It takes a mount only over a host's file or in a private folder.
    pub(crate) fn show_text(&mut self, path: &Path, text: String) {
        let id = self.id(path);
        self.texts.insert(id, Item::Text(text));
        self.show(path, Some(Entry::MadeUp { name: "", folder: false }));
    }

    /// The content of a node that [`View::show_text`] made.
    pub(crate) fn text(&self, id: NodeId) -> Option<&Item> {
        self.texts.get(&id).filter(|_| matches!(self[id].entry, Some(Entry::MadeUp { .. })))
    }

    pub(crate) fn serve_system(
        &mut self,
        files: Arc<SystemFiles>,
        tool_writable: Arc<[PathBuf]>,
        shell: &str,
    ) {
        self.system = Some(System { files, tool_writable, login_shell: shell.into() });
    }

    pub(super) fn system(&self) -> Option<&System> {
        self.system.as_ref()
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

    /// The same view, with the tripwire serving those of the system's files that took a mount only for speed.
    pub(crate) fn serving_system_files(&self) -> View {
        let mut view = self.clone();
        for node in &mut view.nodes {
            let can_serve = self.system().is_some_and(|it| it.files.whole.contains(&node.path));
            if can_serve && matches!(node.entry, Some(Entry::Host(_, Role::Runtime))) {
                (node.shown, node.entry) = (false, None);
            }
        }
        view
    }

    /// Whether a writable grant lies beneath a node.
    pub fn holds_writable_grant(&self, node: &Node) -> bool {
        node.children.values().any(|&child| {
            self[child].is_writable_grant() || self.holds_writable_grant(&self[child])
        })
    }

    pub(crate) fn join_group(&mut self, gid: u32) {
        self.groups.insert(gid);
    }

    pub(crate) fn groups(&self) -> Vec<u32> {
        self.groups.iter().copied().collect()
    }

    /// Ends, at `path`, the read-only rules above it.
    pub(crate) fn reopen(&mut self, path: &Path) {
        let id = self.id(path);
        self.reopened.insert(id);
    }

    /// Takes that back, at `path` and beneath it.
    pub(crate) fn close_again(&mut self, path: &Path) {
        self.reopened.retain(|&id| !self.nodes[id].path.starts_with(path));
    }

    pub(crate) fn set_purpose(&mut self, path: &Path, purpose: Purpose) {
        self.purposes.insert(path.into(), purpose);
    }

    pub(crate) fn purpose_at(&self, spot: &Spot) -> Option<Purpose> {
        [spot.node, spot.mount].into_iter().find_map(|node| self.purposes.get(&node?.path).copied())
    }

    pub(crate) fn fold_names_in(&mut self, folder: &Path) {
        let id = self.id(folder);
        self.folding.insert(id);
    }

    /// A normalised path as the rules spell it, where the file system takes that for the same.
    pub(crate) fn respell<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        if self.folding.is_empty() {
            return path.into();
        }
        let (mut spelt, mut at) = (PathBuf::from("/"), Some(ROOT));
        for name in names(path) {
            let child = at.and_then(|id| {
                let children = &self[id].children;
                children.get_key_value(name).or_else(|| {
                    let folded = self.folding.contains(&id).then(|| fold(name))?;
                    children.iter().find(|(other, _)| fold(other) == folded)
                })
            });
            spelt.push(child.map_or(name, |(name, _)| name));
            at = child.map(|(_, &id)| id);
        }
        spelt.into()
    }

    pub(crate) fn allow_only_deletes(&mut self, why: DeleteOnly) {
        self.delete_only = Some(why);
    }

    pub(crate) fn delete_only(&self) -> Option<&DeleteOnly> {
        self.delete_only.as_ref()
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
            spot.read_only = spot.read_only.filter(|_| !self.reopened.contains(&child));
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
