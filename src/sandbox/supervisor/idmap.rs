//! User namespaces that exist only to be the idmap of a mount. No tool runs in one.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use super::spawner::Spawner;
use crate::process::Channel;
use crate::sandbox::message::Spawn;
use crate::survey::Owner;
use crate::sync::lock;

pub(crate) const REMEDY: &str =
    "allow user namespaces (user.max_user_namespaces); in a container, add CAP_SETFCAP";
/// Past this many, the maps are forgotten and made again as needed.
const MAX_KEPT: usize = 1024;

#[derive(Default)]
pub(crate) struct Idmaps(Mutex<HashMap<(Owner, Owner), Arc<File>>>);

impl Idmaps {
    /// The map under which what `disk` owns on disk belongs to `tool`.
    pub fn get(&self, spawner: &Spawner, disk: Owner, tool: Owner) -> io::Result<Arc<File>> {
        if let Some(known) = lock(&self.0).get(&(disk, tool)) {
            return Ok(known.clone());
        }
        let (ours, theirs) = Channel::pair()?;
        spawner.ask(&Spawn::UserNamespace, &[theirs.as_fd()]).map_err(io::Error::other)?;
        drop(theirs);
        let pid = ours.receive::<Result<i32, i32>>()?.0.map_err(io::Error::from_raw_os_error)?;
        std::fs::write(format!("/proc/{pid}/uid_map"), swap(disk.uid, tool.uid))?;
        std::fs::write(format!("/proc/{pid}/gid_map"), swap(disk.gid, tool.gid))?;
        let namespace = Arc::new(File::open(format!("/proc/{pid}/ns/user"))?);
        let mut known = lock(&self.0);
        if known.len() >= MAX_KEPT {
            known.clear();
        }
        known.insert((disk, tool), namespace.clone());
        Ok(namespace)
    }
}

/// Whether the kernel will not make or apply an idmap here, as opposed to a shortage or a helper's death, which pass.
pub(crate) fn is_refusal(error: &io::Error) -> bool {
    // ENOSPC is how `clone` says that user namespaces are limited to none.
    let refusals = [libc::EPERM, libc::EACCES, libc::EINVAL, libc::EOPNOTSUPP, libc::ENOSPC];
    error.raw_os_error().is_some_and(|errno| refusals.contains(&errno))
}

/// Exchanges two ids and keeps every other. An id left unmapped would make its files unusable.
fn swap(a: u32, b: u32) -> String {
    let (low, high) = (a.min(b), a.max(b));
    let ranges = match high - low {
        0 => vec![(0, 0, u32::MAX)],
        gap => vec![
            (0, 0, low),
            (low, high, 1),
            (low + 1, low + 1, gap - 1),
            (high, low, 1),
            (high + 1, high + 1, u32::MAX - high - 1),
        ],
    };
    ranges
        .iter()
        .filter(|range| range.2 > 0)
        .map(|(inside, outside, count)| format!("{inside} {outside} {count}\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_map_exchanges_two_ids_and_keeps_the_rest() {
        assert_eq!(super::swap(0, 1), "0 1 1\n1 0 1\n2 2 4294967293\n");
        assert_eq!(super::swap(9, 5), "0 0 5\n5 9 1\n6 6 3\n9 5 1\n10 10 4294967285\n");
    }
}
