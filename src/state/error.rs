//! Why the state directory could not serve.

use std::io;
use std::path::{Path, PathBuf};

use super::names::FORMAT;
use crate::protocol::Violation;

/// Why the state directory could not serve.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call asked for more than it may have: `sandbox_violation`. Every other error is `sandbox_unavailable`.
    #[error("{}", .0.message)]
    Refused(Box<Violation>),
    #[error("cannot {step} {}: {cause}{}", path.display(), remedy(cause))]
    Io { step: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot use state directory {}: another paddockd is using it; stop that one, or give this one its own --state-dir", .0.display())]
    Locked(PathBuf),
    #[error("cannot use state directory {}: it is shared or belongs to another user; give --state-dir a folder of its own", .0.display())]
    NotOurs(PathBuf),
    #[error("cannot use state directory {}: it has format {found}, and this paddockd knows up to {}; upgrade Paddock", path.display(), FORMAT)]
    Newer { path: PathBuf, found: u32 },
    #[error("cannot read {}: {cause}; restore it from a backup", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "cannot give agent {0} a uid: all of supervisor.uidRange is taken, and uids are never reused; widen the range"
    )]
    NoUid(String),
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free space on that disk",
        _ => "",
    }
}

/// Says which step failed on which path.
pub(super) trait At<T> {
    fn at(self, step: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, step: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { step, path: path.into(), cause: cause.into() })
    }
}
