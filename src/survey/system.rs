//! What every sandbox shows besides its grants.

use std::path::{Path, PathBuf};

use super::host::trace;
use super::runtime::Runtime;
use super::surveyor::Surveyor;
use crate::policy::network::{SSH_FOLDER, SSH_SOCKET};
use crate::policy::plan::HOME;
use crate::policy::sections::Lifetime;
use crate::setup_error::{Error, Step};
use crate::system::{HOSTS, NAME_SERVICES, RESOLVER, ROOTS};
use crate::view::{Entry, Node, Role};

/// Where glibc looks for the name service's socket.
pub(crate) const NSCD: &str = "/run/nscd";

/// Where a tool finds its own cgroup. On v1 each of [`CONTROLLERS`] has a folder there.
pub(crate) const CGROUP: &str = "/sys/fs/cgroup";
const CONTROLLERS: [&str; 4] = ["memory", "cpu", "cpuacct", "pids"];

const VAR_TMP: &str = "/var/tmp";
const PRIVATE: [(&str, &str); 4] =
    [("/tmp", "tmp"), (VAR_TMP, "var-tmp"), ("/dev/shm", "shm"), (HOME, "home")];

const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/run", "/run"),
];

impl Surveyor<'_> {
    pub(super) fn show_system(&mut self, runtime: &Runtime) -> Result<(), Error> {
        self.show_system_files(runtime);
        for (path, entry) in runtime.entries(self.files.system) {
            self.show_if_free(path, entry.clone());
        }
        self.show_cgroup(runtime.unified_cgroups);
        self.show_if_free(Path::new("/proc"), Entry::Proc);
        self.show_if_free(Path::new("/dev/pts"), Entry::Terminals);
        self.view.show(Path::new(NSCD), Some(Entry::MadeUp { name: "nscd", folder: true }));
        for (path, target) in LINKS {
            self.show_if_free(Path::new(path), Entry::Link(target.into()));
        }
        if let Some(folder) = Path::new(SSH_SOCKET).parent().filter(|_| self.files.ssh_agent) {
            self.view.show(folder, Some(Entry::MadeUp { name: SSH_FOLDER, folder: true }));
        }
        self.show_private_folders()?;
        self.keep_way_to_missing_grants();
        self.show_grants_in_home();
        self.show_names_of_grants();
        Ok(())
    }

    /// Shows `entry` unless a rule denies it or a grant already shows the host's.
    pub(super) fn show_if_free(&mut self, path: &Path, entry: Entry) {
        let spot = self.view.locate(path);
        let hides_more =
            matches!(entry, Entry::Link(_)) && spot.node.is_some_and(|node| node.shown);
        if spot.denied.is_none() && (spot.is_skeleton() || spot.is_private()) && !hides_more {
            self.view.show(path, Some(entry));
        }
    }

    /// The host's `hosts` may be granted. Its resolver settings would only cut the sandbox off from its own.
    fn show_system_files(&mut self, runtime: &Runtime) {
        let files = runtime.files(self.files.system).clone();
        self.view.serve_system(files, self.files.tool_writable.clone(), &self.files.login_shell);
        for root in ROOTS.map(Path::new) {
            let spot = self.view.locate(root);
            if spot.denied.is_none() && spot.is_skeleton() {
                self.view.show(root, None);
            }
        }
        self.show_if_free(Path::new(HOSTS.0), Entry::MadeUp { name: "hosts", folder: false });
        for (path, text) in [RESOLVER, NAME_SERVICES].map(|(path, text)| (Path::new(path), text)) {
            let spot = self.view.locate(path);
            if spot.is_granted() && spot.denied.is_none() && path.symlink_metadata().is_ok() {
                self.view.show_text(path, text.into());
            }
        }
    }

    /// The tripwire serves them in a session, and if a rule or a mount names anything there. A mount of one of the
    /// host's files, or over one, would not follow when the host replaced it.
    pub(super) fn mount_tls_files(&mut self, runtime: &Runtime) {
        for (path, entry) in &runtime.tls_files {
            if self.files.lifetime == Lifetime::Call && self.view.locate(path).node.is_none() {
                self.show_if_free(path, entry.clone());
            }
        }
    }

    /// Runtimes size their heaps and their pools of threads from these files.
    fn show_cgroup(&mut self, unified: bool) {
        for name in if unified { &[""][..] } else { &CONTROLLERS } {
            let path: PathBuf = Path::new(CGROUP).join(name).components().collect();
            // A rule that names something there means the host's, which could be neither mounted nor covered in it.
            if self.view.locate(&path).node.is_none() {
                self.show_if_free(&path, Entry::MadeUp { name, folder: true });
            }
        }
    }

    /// A grant in the owner's home is at the same place in the tool's, through a link. The workspace is not.
    fn show_grants_in_home(&mut self) {
        let (files, workspace) = (self.files, self.place.workspace.as_ref());
        let Some(home) = &files.home else { return };
        let is_in_workspace = |path: &Path| {
            let holds =
                |top: &Path| path == top || (path.starts_with(top) && !home.starts_with(top));
            workspace.is_some_and(|it| holds(&it.path) || holds(&it.named))
        };
        let grants = files.writable.iter().chain(&files.read_only).map(|rule| &*rule.path);
        let mut grants: Vec<_> =
            grants.filter(|it| it.starts_with(home) && !is_in_workspace(it)).collect();
        grants.sort();
        for path in grants {
            let link = Path::new(HOME).join(path.strip_prefix(home).unwrap_or(path));
            let is_named = self.links.iter().any(|link| path.starts_with(&link.path));
            let spot = self.view.locate(path);
            if (spot.is_granted() || is_named) && spot.denied.is_none() && path != home {
                self.show_if_free(&link, Entry::Link(path.into()));
            }
        }
    }

    fn show_private_folders(&mut self) -> Result<(), Error> {
        let granted = |surveyor: &Self, path: &Path| surveyor.view.locate(path).is_granted();
        for (path, name) in PRIVATE {
            if !granted(self, Path::new(path)) {
                self.view.show(Path::new(path), Some(Entry::Scratch(name)));
            }
        }
        for folder in &self.place.folders {
            if !granted(self, &folder.target) {
                self.step(&folder.source)?;
                let source = trace(&folder.source)
                    .and_then(|found| Ok(found.source.ok_or(rustix::io::Errno::NOENT)?));
                let source = source.step(format_args!("open {}", folder.source.display()))?;
                let role = Role::Folder { writable: folder.writable };
                self.view.show(&folder.target, Some(Entry::Host(source.whatever_its_age(), role)));
            }
        }
        Ok(())
    }

    /// What is written to a grant that does not exist yet is refused, and not lost in the private `/var/tmp`.
    fn keep_way_to_missing_grants(&mut self) {
        for rule in self.files.writable.iter().chain(&self.files.read_only) {
            let mut above = rule.path.ancestors().skip(1);
            let top = above.find(|folder| folder.parent() == Some(Path::new(VAR_TMP)));
            if let Some(top) = top.filter(|top| self.view.locate(top).is_private()) {
                self.view.show(top, None);
            }
        }
    }

    /// A grant is reachable by the name that policy gave it. A workspace that is not granted is an empty folder.
    fn show_names_of_grants(&mut self) {
        let mut links = std::mem::take(&mut self.links);
        if let Some(workspace) = &self.place.workspace {
            links.extend(workspace.links.iter().cloned());
            let spot = self.view.locate(&workspace.path);
            if spot.is_skeleton() || spot.is_private() {
                let is_empty = spot.node.is_none_or(|node| !node.shown);
                self.view.show(&workspace.path, None);
                self.warnings.extend(is_empty.then(|| {
                    format!(
                        "the workspace {} is not granted, so it looks empty; add ${{workspace}} to \
                     filesystem.readOnlyPaths or filesystem.allowedPaths",
                        workspace.path.display()
                    )
                }));
            }
        }
        for link in links {
            self.show_if_free(&link.path, Entry::Link(link.target));
        }
    }

    /// The way to a grant beneath `/tmp` is made of tripwire folders too, so that its neighbours are reported.
    pub(super) fn bridge_private_folders(&mut self) {
        let folders = PRIVATE.iter().map(|(path, _)| self.view.locate(Path::new(path)));
        let children =
            folders.filter(|spot| spot.is_private()).flat_map(|spot| spot.shown.children.values());
        let bare = children
            .map(|&child| &self.view[child])
            .filter(|node| node.shown && node.entry.is_none())
            .filter(|node| !(node.path.starts_with(HOME) && self.holds_only_links(node)));
        for path in bare.map(|node| node.path.clone()).collect::<Vec<PathBuf>>() {
            self.view.show(&path, Some(Entry::Skeleton));
        }
    }

    /// Init makes such a folder, so that `~/.config` stays writable around a granted `~/.config/x`.
    fn holds_only_links(&self, node: &Node) -> bool {
        let mut children = node.children.values().map(|&child| &self.view[child]);
        match &node.entry {
            Some(entry) => matches!(entry, Entry::Link(_)),
            None => children.all(|child| self.holds_only_links(child)),
        }
    }
}
