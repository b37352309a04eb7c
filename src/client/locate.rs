//! Paths from the command line.

use std::path::{Path, PathBuf};

use super::Error;

/// A path from the command line as the supervisor needs it: absolute, and without `..`.
pub fn locate(path: &Path) -> Result<PathBuf, Error> {
    // Only the file system knows where `..` leads after a symlink.
    let climbs = path.components().any(|part| part == std::path::Component::ParentDir);
    if climbs { path.canonicalize() } else { std::path::absolute(path) }
        .map_err(Error::at(format!("locate {}", path.display())))
}
