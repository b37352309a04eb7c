//! Why the supervisor cannot start.

use std::io;
use std::path::PathBuf;

use crate::audit::AuditError;
use crate::policy::PolicyError;
use crate::{sandbox, state};

/// Why the supervisor cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("cannot serve: building sandboxes takes root; use sudo, or start the paddock service")]
    NotRoot,
    #[error("cannot listen on {}: {cause}; give --socket another path", path.display())]
    Socket { path: PathBuf, cause: io::Error },
    #[error("cannot listen on {}: another paddockd is serving there; stop that one, or give this one its own --socket and --state-dir", .0.display())]
    SocketInUse(PathBuf),
    #[error("cannot serve metrics on port {port}: {cause}; give metrics.port another number")]
    MetricsPort { port: u16, cause: io::Error },
    #[error(transparent)]
    Audit(#[from] AuditError),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Sandbox(#[from] sandbox::Error),
    #[error("cannot {0}: {1}")]
    System(&'static str, #[source] io::Error),
}
