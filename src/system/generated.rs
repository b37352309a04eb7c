//! The files that describe the sandbox in place of the host.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::host::read_public;
use super::item::Item;
use super::settings;
use crate::policy::plan::{HOME, USER};

/// A user and its group.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ids {
    pub uid: u32,
    pub gid: u32,
}

/// A path, and its text.
type Fixed = (&'static str, &'static str);

/// Each lookup of a name opens it, so a sandbox has it in its tmpfs, where that takes no request.
pub(crate) const HOSTS: Fixed = (
    "/etc/hosts",
    "127.0.0.1 localhost\n127.0.0.1 paddock\n::1 localhost ip6-localhost ip6-loopback\n",
);
pub(crate) const RESOLVER: Fixed = ("/etc/resolv.conf", "nameserver 127.0.0.1\n");
/// No library is named `none`, so shadow lookups open nothing.
pub(crate) const NAME_SERVICES: Fixed = (
    "/etc/nsswitch.conf",
    "passwd: files\ngroup: files\nshadow: none\ngshadow: none\nhosts: files dns\n",
);

const FIXED: [Fixed; 7] = [
    HOSTS,
    RESOLVER,
    NAME_SERVICES,
    // Without it, glibc gives only the first address of a name in `hosts`.
    ("/etc/host.conf", "multi on\n"),
    ("/etc/hostname", "paddock\n"),
    ("/etc/fstab", "# A sandbox mounts nothing by itself.\n"),
    (
        "/etc/profile.d/00-paddock.sh",
        "# /etc/profile sets PATH afresh. A login shell keeps the one that it was started with.\n\
         if [ -r /proc/$$/environ ]; then\n\
         \x20   paddock_path=$(tr '\\0' '\\n' </proc/$$/environ | sed -n 's/^PATH=//p')\n\
         \x20   PATH=${paddock_path:-$PATH}\n\
         \x20   unset paddock_path\n\
         fi\n",
    ),
];

const LINKS: [Fixed; 2] =
    [("/etc/mtab", "/proc/self/mounts"), ("/var/lib/dbus/machine-id", "/etc/machine-id")];

/// Those whose text depends on the host, the profile or the user.
const VARYING: [&str; 6] = [
    "/etc/machine-id",
    "/etc/gitconfig",
    "/etc/passwd",
    "/etc/group",
    "/etc/pip.conf",
    "/etc/npmrc",
];

/// `local` is whether the profile shows an administrator's files.
pub(super) fn find(path: &Path, local: bool, user: Ids, shell: &str) -> io::Result<Option<Item>> {
    let Some(name) = path.to_str() else { return Ok(None) };
    let of = |list: &[Fixed]| list.iter().find(|fixed| fixed.0 == name).map(|fixed| fixed.1);
    if let Some(target) = of(&LINKS) {
        return Ok(Some(Item::Link(target.into())));
    }
    let text = match name {
        "/etc/machine-id" => Some(machine_id(user)?),
        "/etc/gitconfig" => settings::git(path)?,
        _ if local && settings::REGISTRY_FILES.contains(&name) => settings::registry(path)?,
        "/etc/passwd" | "/etc/group" if local => accounts(path, user, shell),
        _ => of(&FIXED).map(String::from),
    };
    Ok(text.map(Item::Text))
}

/// The names in `folder` that may be, or lead to, a generated file.
pub(super) fn names(folder: &Path) -> impl Iterator<Item = &'static OsStr> {
    let paths = FIXED.iter().chain(&LINKS).map(|fixed| fixed.0).chain(VARYING);
    paths.filter_map(move |path| Path::new(path).strip_prefix(folder).ok()?.iter().next())
}

/// The text of `/etc/passwd` or `/etc/group`: root, and the tool's user.
pub(crate) fn accounts(path: &Path, Ids { uid, gid }: Ids, shell: &str) -> Option<String> {
    match path.to_str()? {
        "/etc/passwd" => {
            Some(format!("root:x:0:0::/root:/bin/sh\n{USER}:x:{uid}:{gid}::{HOME}:{shell}\n"))
        }
        "/etc/group" => Some(format!("root:x:0:\n{USER}:x:{gid}:\n")),
        _ => None,
    }
}

/// The same in each of an agent's calls. It tells nothing of the host's, which is its key.
fn machine_id(user: Ids) -> io::Result<String> {
    let key = read_public(Path::new("/etc/machine-id"))?.unwrap_or_default();
    let mac = Hmac::<Sha256>::new_from_slice(&key).map_err(io::Error::other)?;
    let digest = mac.chain_update(format!("{USER} {}", user.uid)).finalize().into_bytes();
    Ok(format!("{}\n", hex::encode(&digest[..16])))
}
