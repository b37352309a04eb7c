//! Why a call could not be confined.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

use crate::absence::is_shortage;
use crate::protocol::{Rule, Violation};

/// Why a call could not be confined.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// The call asked for more than it may have: `sandbox_violation`.
    #[error("{}", .0.message)]
    Refused(Box<Violation>),
    /// The call makes no sense: `invalid_request`.
    #[error("{0}")]
    Invalid(String),
    /// A layer could not be applied: `sandbox_unavailable`.
    #[error("cannot {step}: {cause}; {remedy}")]
    Unavailable { step: String, cause: String, remedy: String },
}

/// The remedy for a step that has none of its own.
pub(crate) const DOCTOR: &str = "run `paddockd doctor`";
pub(crate) const PRIVILEGES: &str = "Paddock needs CAP_SETUID, CAP_SETGID and CAP_SETPCAP, and supervisor.uidRange mapped in its user namespace";
pub(crate) const SHORTAGE: &str = "try again, or raise the supervisor's limits";

impl Error {
    /// A request for a path that the caller may not have.
    pub(crate) fn refused(path: &std::path::Path, reason: &str, hint: &str) -> Error {
        let target = path.to_string_lossy();
        let message = format!("Access denied: {target} {reason}");
        Error::Refused(Box::new(Violation::new(Rule::Request, "mount", &*target, message, hint)))
    }

    /// A failed look at something that has to be protected.
    pub(crate) fn unseen(step: impl Display, cause: io::Error, otherwise: &str) -> Error {
        Error::unavailable(step, &cause, if is_shortage(&cause) { SHORTAGE } else { otherwise })
    }

    pub(crate) fn unavailable(step: impl Display, cause: impl Display, remedy: &str) -> Error {
        Error::Unavailable {
            step: step.to_string(),
            cause: cause.to_string(),
            remedy: remedy.into(),
        }
    }
}

/// Names the step that a result came from.
pub(crate) trait Step<T>: Sized {
    /// `step` completes "cannot ...".
    fn step_or(self, step: impl Display, remedy: &str) -> Result<T, Error>;

    fn step(self, step: impl Display) -> Result<T, Error> {
        self.step_or(step, DOCTOR)
    }
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step_or(self, step: impl Display, remedy: &str) -> Result<T, Error> {
        self.map_err(|cause| Error::unavailable(step, cause, remedy))
    }
}
