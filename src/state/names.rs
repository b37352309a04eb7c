//! Where things are in the state directory. An id from outside never becomes a path as it is.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// The version of the layout.
pub(super) const FORMAT: u32 = 1;
/// Where a tool finds the memory scopes.
pub const MEMORY_MOUNT: &str = "/memory";

pub(super) const SESSIONS: &str = "sessions";
pub(super) const TRASH: &str = "trash";
pub(super) const RESERVE: &str = "reserve";
pub(super) const MEMORY: &str = "memory";
pub(super) const GLOBAL: &str = "memory/global";
pub(super) const TEAMS: &str = "memory/teams";
pub(super) const PRIVATE: &str = "memory/private";
pub(super) const ARCHIVE: &str = "memory/archive";

/// The folders that every state directory has, parents first, with their modes.
pub(super) const SKELETON: &[(&str, u32)] = &[
    (SESSIONS, 0o700),
    (TRASH, 0o700),
    (MEMORY, 0o711),
    (GLOBAL, 0o755),
    (TEAMS, 0o711),
    (PRIVATE, 0o711),
    (ARCHIVE, 0o700),
];

/// 160 bits of a hash. Each part goes in with its length, so no two lists of parts run together.
pub(super) fn digest(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let nibbles = hash.finalize().into_iter().take(20).flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).collect()
}

/// An id as it is, if it is short and plain; else `@` and its hash.
fn label(id: &str) -> String {
    let plain = id.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_');
    if plain && (1..=64).contains(&id.len()) { id.into() } else { format!("@{}", digest(&[id])) }
}

fn session_name(agent: &str, key: &str) -> String {
    format!("{}.{}", label(agent), digest(&[agent, key]))
}

pub(super) fn session(root: &Path, agent: &str, key: &str) -> PathBuf {
    root.join(SESSIONS).join(session_name(agent, key))
}

/// The private memory of one session, or with no key that of all the agent's sessions.
pub(super) fn private(root: &Path, agent: &str, key: Option<&str>) -> PathBuf {
    root.join(PRIVATE).join(key.map_or_else(|| label(agent), |key| session_name(agent, key)))
}

pub(super) fn team(root: &Path, team: &str) -> PathBuf {
    root.join(TEAMS).join(label(team))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn different_ids_never_share_a_folder_or_leave_the_parent() {
        let long = "x".repeat(5000);
        let ids = ["", "a", "A", "b", "ab", "a.b", "a/b", "..", ".", "a\0", "销售", "@", &long];
        let mut seen = HashSet::new();
        for agent in ids {
            for key in ids.into_iter().map(Some).chain([None]) {
                let path = private(Path::new("/s"), agent, key);
                assert_eq!(path.parent(), Some(Path::new("/s/memory/private")));
                assert!(path.file_name().is_some_and(|name| name.len() < 255));
                assert!(seen.insert(path), "{agent:?} {key:?}");
            }
        }
    }
}
