//! Why a tool failed.

use std::io;

use nix::errno::Errno;

use crate::denial::QuotaDenial;

#[derive(Debug)]
pub(super) enum Error {
    Failed { errno: Errno, what: String, cause: String },
    Invalid(String),
    Refused(QuotaDenial),
}

/// Says what was being done when a system call failed.
pub(super) trait Doing<T> {
    fn doing(self, verb: &str, path: &str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, verb: &str, path: &str) -> Result<T, Error> {
        self.map_err(|error| {
            let error = error.into();
            let (errno, cause) = match error.raw_os_error().map(Errno::from_raw) {
                Some(errno) => (errno, errno.desc().to_owned()),
                None => (Errno::EINVAL, error.to_string()),
            };
            Error::Failed { errno, what: format!("cannot {verb} {path}"), cause }
        })
    }
}
