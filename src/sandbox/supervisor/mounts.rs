//! Turning a view into a list of mounts, and making the ones that only the supervisor can reach.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid, chmodat, chownat, mkdirat, openat};
use rustix::mount::MountAttrFlags;

use super::cgroup::Cgroup;
use super::idmap;
use super::services::Services;
use super::spec::Spec;
use crate::decide::{is_writable_mount, mount_rights};
use crate::egress::ssh_socket;
use crate::monitor::cover_path;
use crate::policy::network::SSH_FOLDER;
use crate::sandbox::message::{Config, Mount, MountKind};
use crate::sandbox::mount::{HARMLESS, NAMESPACE_REMEDY, copy_tree, new_mount};
use crate::setup_error::{Error, Step};
use crate::survey::{CGROUP, Owner};
use crate::sys::mount::restrict_tree;
use crate::system::{HOSTS, ROOTS, Surroundings};
use crate::view::{Entry, Node, NodeId, Role, Source};

pub(crate) const FUSE_REMEDY: &str =
    "load the fuse module (modprobe fuse); in a container, pass in the device /dev/fuse";
const IDMAP_REMEDY: &str = "put it on ext4, XFS or Btrfs, or give the workspace to a user other than root, as whom the tool then runs";
const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
/// Terminals are a stock that the whole machine shares.
const MAX_TERMINALS: &str = "128";

/// Init's config, and the descriptors that go with it.
pub(crate) struct Mounts {
    pub config: Config,
    pub trees: Vec<OwnedFd>,
    pub scratch: OwnedFd,
    /// Where among `trees` the sandbox's devpts is.
    pub terminals: Option<usize>,
    pub ran_as_owner: bool,
}

/// A `/dev/fuse` connection and its mount. It is made here, so requests carry the supervisor's thread ids.
pub(crate) fn mount_tripwire() -> Result<(OwnedFd, OwnedFd), Error> {
    let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let device = rustix::fs::open("/dev/fuse", flags, Mode::empty())
        .step_or("open /dev/fuse", FUSE_REMEDY)?;
    let fd = device.as_raw_fd().to_string();
    let options = [
        ("source", "paddock"),
        ("fd", &fd),
        ("rootmode", "40755"),
        ("user_id", "0"),
        ("group_id", "0"),
        ("allow_other", ""),
    ];
    let mount = new_mount("fuse", &options, HARMLESS | READ_ONLY)
        .step_or("mount the tripwire", NAMESPACE_REMEDY)?;
    Ok((device, mount))
}

enum Failure {
    /// A grant that the tool has to own cannot be idmapped.
    NoIdmap(Error),
    Other(Error),
}

pub(crate) fn make_mounts(
    spec: &Spec,
    services: &Services,
    cgroup: &Cgroup,
) -> Result<Mounts, Error> {
    let made = match make_mounts_as(Owner { uid: spec.uid, gid: spec.uid }, spec, services, cgroup)
    {
        Err(Failure::NoIdmap(_)) if spec.owner.uid != 0 => {
            let gid = if spec.owner.gid == 0 { spec.uid } else { spec.owner.gid };
            make_mounts_as(Owner { uid: spec.owner.uid, gid }, spec, services, cgroup)
        }
        made => made,
    };
    made.map_err(|(Failure::NoIdmap(error) | Failure::Other(error))| error)
}

fn make_mounts_as(
    user: Owner,
    spec: &Spec,
    services: &Services,
    cgroup: &Cgroup,
) -> Result<Mounts, Failure> {
    let counts = |node: &Node| node.entry.is_some() || spec.view.is_served_root(node);
    let mut nodes: Vec<(NodeId, &Node)> =
        spec.view.nodes().iter().enumerate().filter(|(_, node)| counts(node)).collect();
    nodes.sort_by_key(|(_, node)| node.path.as_os_str().len());
    let (mut mounts, mut trees, mut terminals) = (Vec::new(), Vec::new(), None);
    for (id, node) in nodes {
        match &node.entry {
            Some(Entry::Host(source, role)) if source.is_open() => {
                trees.push(host_tree(node, source, role, user, spec, services)?)
            }
            Some(Entry::Terminals) => {
                let options = [("ptmxmode", "0666"), ("mode", "0600"), ("max", MAX_TERMINALS)];
                let flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NOEXEC;
                terminals = Some(trees.len());
                trees.push(
                    new_mount("devpts", &options, flags)
                        .step("mount /dev/pts")
                        .map_err(Failure::Other)?,
                );
            }
            Some(Entry::MadeUp { name, .. }) if node.path.starts_with(CGROUP) => {
                // A file tool has no use for it.
                let shown = if spec.builtin { Ok(Vec::new()) } else { cgroup.copies(name) };
                let shown = shown.step("mount the call's cgroup").map_err(Failure::Other)?;
                for tree in shown {
                    trees.push(tree);
                    mounts.extend(mount_of(id, node, spec));
                }
                continue;
            }
            _ => {}
        }
        mounts.extend(mount_of(id, node, spec));
    }
    let scratch = make_scratch(user, spec.session)
        .step("make the private folders")
        .map_err(Failure::Other)?;
    let is_ssh = |node: &Node| matches!(node.entry, Some(Entry::MadeUp { name: SSH_FOLDER, .. }));
    if spec.view.nodes().iter().any(is_ssh) {
        ssh_socket::prepare(scratch.as_fd())
            .step("make the ssh-agent's socket")
            .map_err(Failure::Other)?;
    }
    let crowded = |node: &&Node| {
        node.entry.is_none()
            && node.children.values().filter(|&&child| spec.view[child].shown).count() > 1
            // A listing there would judge each of the host's files.
            && !ROOTS.iter().any(|root| node.path.starts_with(root))
            && spec.view.locate(&node.path).is_skeleton()
    };
    let crowded = spec
        .view
        .nodes()
        .iter()
        .filter(crowded)
        .filter(|node| node.shown)
        .map(|node| node.path.as_path().into())
        .collect();
    let config = Config {
        mounts,
        crowded,
        user,
        login_shell: spec.view.login_shell().into(),
        groups: spec.view.groups(),
        traps: spec.traps,
        file_size: spec.quotas.file_size,
        builtin: spec.builtin,
        session: spec.session,
    };
    Ok(Mounts { config, trees, scratch, terminals, ran_as_owner: user.uid != spec.uid })
}

fn host_tree(
    node: &Node,
    source: &Source,
    role: &Role,
    user: Owner,
    spec: &Spec,
    services: &Services,
) -> Result<OwnedFd, Failure> {
    let path = node.path.display();
    let tree = copy_tree(source.as_fd())
        .map_err(|error| Error::unseen(format_args!("mount {path}"), error, NAMESPACE_REMEDY))
        .map_err(Failure::Other)?;
    let agent = Owner { uid: spec.uid, gid: spec.uid };
    // A device's mount is writable as for any user, so that `touch /dev/null` works. The tool owns none of them.
    let writable = is_writable_mount(&spec.view, node);
    let disk = match *role {
        Role::Runtime | Role::Device => None,
        Role::Grant { mapped, .. } => mapped.then_some(spec.owner),
        Role::Folder { .. } => (source.uid == spec.uid).then_some(agent),
    };
    let mut flags =
        if *role == Role::Device { MountAttrFlags::MOUNT_ATTR_NOSUID } else { HARMLESS };
    flags.set(READ_ONLY, !writable);
    if let Some(disk) = disk.filter(|disk| disk.uid != user.uid) {
        let map = services.idmaps.get(&services.spawner, disk, user);
        let remedy = if map.is_ok() { IDMAP_REMEDY } else { idmap::REMEDY };
        let failure =
            |error, remedy| Error::unavailable(format_args!("idmap {path}"), error, remedy);
        match map.and_then(|map| restrict_tree(tree.as_fd(), flags, Some(map.as_fd()))) {
            Ok(()) => return Ok(tree),
            Err(error) if !idmap::is_refusal(&error) => {
                return Err(Failure::Other(failure(error, "call again")));
            }
            Err(error) if writable || (source.uid == disk.uid && disk.uid != 0) => {
                return Err(Failure::NoIdmap(failure(error, remedy)));
            }
            // It is somebody else's and only to be read, which a stranger may do as well as the owner.
            Err(_) => {}
        }
    }
    restrict_tree(tree.as_fd(), flags, None)
        .step(format_args!("restrict {path}"))
        .map_err(Failure::Other)?;
    Ok(tree)
}

fn mount_of(id: NodeId, node: &Node, spec: &Spec) -> Option<Mount> {
    let view = &spec.view;
    let around = view.locate(&view[node.parent].path);
    let create =
        around.is_private() && !matches!(node.entry, Some(Entry::Host(_, Role::Folder { .. })));
    // Without an entry, it is a folder of served files.
    let kind = match node.entry.as_ref().unwrap_or(&Entry::Skeleton) {
        _ if node.entry.is_none() => MountKind::Served,
        Entry::MadeUp { .. } if node.path.starts_with(CGROUP) => MountKind::Tree,
        Entry::MadeUp { .. } if view.text(id).is_some() => match around.is_skeleton() {
            true => MountKind::Served,
            false => MountKind::Tripwire(node.path.as_path().into()),
        },
        Entry::Link(target) if create => MountKind::Link(target.as_path().into()),
        Entry::Link(_) => return None,
        Entry::Host(source, _) if !source.is_open() => MountKind::Itself,
        Entry::Host(..) | Entry::Terminals => MountKind::Tree,
        Entry::Scratch(name) => MountKind::Scratch { name: (*name).into(), writable: true },
        Entry::MadeUp { name, .. } => MountKind::Scratch { name: (*name).into(), writable: false },
        Entry::Proc => MountKind::Proc,
        Entry::Skeleton => MountKind::Tripwire(node.path.as_path().into()),
        Entry::Cover(_) => MountKind::Tripwire(cover_path(id).as_path().into()),
    };
    let others = if node.is_writable_grant() { view.nodes() } else { &[] };
    let pinned = others.iter().rev().filter(|other| other.pinned);
    let pins =
        pinned.filter_map(|other| Some(other.path.strip_prefix(&node.path).ok()?.into())).collect();
    Some(Mount {
        target: node.path.as_path().into(),
        kind,
        rights: mount_rights(view, node, spec.may_delete),
        folder: node.is_folder(),
        create,
        pins,
    })
}

/// One tmpfs holds the private folders. What a tool writes in it counts as the tool's memory.
fn make_scratch(user: Owner, session: bool) -> io::Result<OwnedFd> {
    let scratch = new_mount("tmpfs", &[("source", "paddock"), ("mode", "755")], HARMLESS)?;
    for (name, mode) in
        [("tmp", 0o1777), ("var-tmp", 0o1777), ("shm", 0o1777), ("home", 0o700), ("nscd", 0o755)]
    {
        mkdirat(&scratch, name, Mode::empty())?;
        set_mode(scratch.as_fd(), name, mode)?;
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
    File::from(openat(&scratch, "hosts", flags, Mode::empty())?).write_all(HOSTS.1.as_bytes())?;
    set_mode(scratch.as_fd(), "hosts", 0o644)?;
    for name in ["nscd/root", "nscd/root/pins"].into_iter().filter(|_| session) {
        mkdirat(&scratch, name, Mode::RWXU)?;
    }
    chownat(
        &scratch,
        "home",
        Some(Uid::from_raw(user.uid)),
        Some(Gid::from_raw(user.gid)),
        AtFlags::empty(),
    )?;
    Ok(scratch)
}

/// Whatever the supervisor's umask.
fn set_mode(folder: BorrowedFd, name: &str, mode: u32) -> io::Result<()> {
    Ok(chmodat(folder, name, Mode::from_raw_mode(mode), AtFlags::empty())?)
}
