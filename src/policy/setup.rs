//! What the supervisor adds to the policy file.

use std::path::PathBuf;

use super::network::HostEntry;

/// What the supervisor adds to a policy.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Its state directory and socket, denied in every plan. The policy file and the default places always are.
    pub own_files: Vec<PathBuf>,
    pub widening: Widening,
}

/// The widening flags of a private supervisor, granted to every agent. Denials still beat them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Widening {
    /// `--allow-path`, absolute.
    pub allowed_paths: Vec<PathBuf>,
    /// `--read-only`, absolute.
    pub read_only_paths: Vec<PathBuf>,
    /// `--allow-host`.
    pub allowed_hosts: Vec<HostEntry>,
}
