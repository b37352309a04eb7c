//! Released names of `tools`.

use crate::denial::QuotaDenial;
use crate::protocol::Violation;

/// The violation for a write that takes a session past `limit` bytes.
pub fn session_disk_violation(target: &str, limit: u64) -> Violation {
    QuotaDenial::SessionDisk { path: target.into(), limit }.violation()
}
