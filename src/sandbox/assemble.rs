//! Init's first job: mounting the view and moving into it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::mount::{MntFlags, umount2};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, mkdirat, openat2, symlinkat, unlinkat};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};

use super::Error;
use super::error::Step;
use super::landlock::Rules;
use super::message::{Blueprint, Mounting, What};
use super::spawner::NAMESPACE_REMEDY;
use crate::sys::mount::restrict_tree;

/// Where, in the spawner's empty root, the view and the call's tmpfs are attached while they are put together.
pub(super) const VIEW: &str = "/view";
pub(super) const SCRATCH: &str = "/scratch";

pub(super) const HARMLESS: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);

/// A new file system, mounted nowhere.
pub(super) fn new_mount(
    kind: &str,
    options: &[(&str, &str)],
    flags: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match *value {
            "" => rustix::mount::fsconfig_set_flag(&context, *key)?,
            value => fsconfig_set_string(&context, *key, value)?,
        }
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// A copy of the mounts at and beneath `fd`, attached nowhere.
pub(super) fn copy_tree(fd: BorrowedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(fd, c"", flags | OpenTreeFlags::AT_EMPTY_PATH)?)
}

/// The mounts that init was handed.
pub(super) struct Parts {
    pub tripwire: OwnedFd,
    pub scratch: OwnedFd,
    pub trees: std::vec::IntoIter<OwnedFd>,
}

/// Performs the mounts, and gives Landlock the same list.
///
/// It returns those of [`What::Itself`]. While they are open, no new file can take the inode number that the supervisor
/// watches.
pub(super) fn assemble(
    blueprint: &Blueprint,
    parts: &mut Parts,
    rules: &mut Rules,
) -> Result<Vec<OwnedFd>, Error> {
    for (fd, place) in [(&parts.tripwire, VIEW), (&parts.scratch, SCRATCH)] {
        move_mount(fd, c"", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            .step("attach the view")?;
    }
    let mounts = &blueprint.mounts;
    for folder in &blueprint.crowded {
        // Only a short cut: whatever it misses is looked up by itself.
        let _ = std::fs::read_dir(format!("{VIEW}{}", folder.to_path().display()))
            .map(|mut entries| entries.next());
    }
    rules.allow_listing(parts.tripwire.as_fd())?;
    // Every tree is taken first: a later mount may hide the tripwire node that another is a copy of.
    let describe = |mounting: &Mounting| format!("mount {}", mounting.target.to_path().display());
    let trees: Vec<_> = mounts.iter().map(|mounting| take_tree(mounting, parts)).collect();
    let (root, mut held) = (parts.tripwire.as_fd(), Vec::new());
    for (mounting, tree) in mounts.iter().zip(trees) {
        let is_itself = matches!(mounting.what, What::Itself);
        let tree = if is_itself { read_only_copy(root, mounting).map(Some) } else { tree };
        let placed = tree.and_then(|tree| place(root, mounting, tree.as_ref()).map(|()| tree));
        let placed = placed.map_err(|error| {
            Error::unseen(describe(mounting), error, "if it has just changed, call again")
        });
        if let Some(tree) = placed? {
            rules.allow(tree.as_fd(), mounting.rights, mounting.folder)?;
            held.extend(is_itself.then_some(tree));
        }
    }
    Ok(held)
}

/// It keeps the flags and the idmap of the grant that it lies in.
fn read_only_copy(root: BorrowedFd, mounting: &Mounting) -> io::Result<OwnedFd> {
    let tree = copy_tree(open(root, &mounting.target.to_path())?.as_fd())?;
    restrict_tree(tree.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY, None)?;
    Ok(tree)
}

/// Makes the view the root, and leaves the old root behind.
pub(super) fn enter_view() -> Result<(), Error> {
    let enter = || {
        nix::unistd::chdir(VIEW)?;
        nix::unistd::pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)
    };
    enter().step_or("pivot into the view", NAMESPACE_REMEDY)
}

fn take_tree(mounting: &Mounting, parts: &mut Parts) -> io::Result<Option<OwnedFd>> {
    Ok(Some(match &mounting.what {
        What::Link(_) | What::Itself => return Ok(None),
        What::Tree => parts.trees.next().ok_or(Errno::BADF)?,
        What::Proc => new_mount("proc", &[], HARMLESS | MountAttrFlags::MOUNT_ATTR_NOEXEC)?,
        What::Tripwire(path) => copy_tree(open(parts.tripwire.as_fd(), &path.to_path())?.as_fd())?,
        What::Scratch { name, writable } => {
            let tree = copy_tree(open(parts.scratch.as_fd(), Path::new(name))?.as_fd())?;
            if !writable {
                restrict_tree(tree.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY, None)?;
            }
            tree
        }
    }))
}

fn place(root: BorrowedFd, mounting: &Mounting, tree: Option<&OwnedFd>) -> io::Result<()> {
    let target = mounting.target.to_path();
    if mounting.create {
        make_mount_point(root, &target, mounting)?;
    }
    let Some(tree) = tree else { return Ok(()) };
    attach(tree, &open(root, &target)?)?;
    if mounting.pins.is_empty() {
        return Ok(());
    }
    // A folder that is a mount point anywhere cannot be renamed. Pinning it on a copy that is then hidden
    // leaves the visible tree one mount, so that files still move across it.
    let visible = copy_tree(tree.as_fd())?;
    for pin in &mounting.pins {
        let point = open(tree.as_fd(), &pin.to_path())?;
        // Not a whole tree, which would double the pins beneath it at each level.
        let alone = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        attach(&open_tree(&point, c"", alone | OpenTreeFlags::AT_EMPTY_PATH)?, &point)?;
    }
    attach(&visible, tree)
}

/// A session's `/tmp` holds whatever its tools left there, so anything but a folder is cleared away unfollowed.
fn make_mount_point(root: BorrowedFd, target: &Path, mounting: &Mounting) -> io::Result<()> {
    let (parent, name) = target.parent().zip(target.file_name()).ok_or(Errno::INVAL)?;
    let parent = open(root, parent)?;
    let cleared = unlinkat(&parent, name, AtFlags::empty());
    let made = match &mounting.what {
        What::Link(to) => symlinkat(to.to_path(), &parent, name),
        _ if mounting.folder => mkdirat(&parent, name, Mode::from_raw_mode(0o755)),
        _ => rustix::fs::mknodat(&parent, name, rustix::fs::FileType::RegularFile, Mode::RUSR, 0),
    };
    match (cleared, made) {
        (_, Ok(()) | Err(Errno::EXIST)) => Ok(()),
        (Err(error), _) if error != Errno::NOENT => Err(error.into()),
        (_, Err(error)) => Err(error.into()),
    }
}

fn attach(tree: &OwnedFd, point: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, c"", point, c"", flags)?)
}

/// Opens `path` with `base` as its root, following no symlink.
pub(super) fn open(base: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(
        base,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT,
    )?)
}
