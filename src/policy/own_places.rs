//! Grants of the places that every sandbox has its own of.

use std::path::Path;

use super::plan::HOME;

/// What a sandbox has in `/dev` that is as good as the host's.
const DEVICES: [&str; 12] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "fd", "stdin", "stdout",
    "stderr",
];

/// What becomes of a grant of such a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Own {
    /// Tools have it without a grant.
    Same,
    /// Tools get the sandbox's own, which does not show what the host's holds.
    Private,
    /// The sandbox's own does not give what is asked for, and the host's cannot take its place.
    Impossible,
}

/// None for a path that is granted in the usual way.
pub(super) fn own_place(path: &Path, writes: bool) -> Option<Own> {
    let private_if = |clear| Some(if clear { Own::Private } else { Own::Impossible });
    if let Ok(rest) = path.strip_prefix("/dev") {
        return match rest.to_str() {
            Some("shm") => private_if(writes),
            _ if rest.starts_with("shm") => None,
            Some(name) if DEVICES.contains(&name) => Some(Own::Same),
            _ => Some(Own::Impossible),
        };
    }
    if let Ok(rest) = path.strip_prefix("/proc") {
        let names_a_process =
            rest.iter().next().and_then(|name| name.to_str()?.parse::<u32>().ok()).is_some();
        return private_if(!writes && !names_a_process);
    }
    if path == Path::new("/etc/mtab") {
        return private_if(!writes);
    }
    if path == Path::new(HOME) {
        return private_if(writes);
    }
    (Path::new(HOME).starts_with(path) || path.starts_with("/run/nscd")).then_some(Own::Impossible)
}

/// Whether a sandbox satisfies this grant by itself.
pub(super) fn is_provided(path: &Path, writes: bool) -> bool {
    matches!(own_place(path, writes), Some(Own::Same | Own::Private))
}
