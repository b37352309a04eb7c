//! What the readers of each protocol have in common.

use std::collections::BTreeSet;

use crate::egress::limits::{HEAD_BYTES, HEAD_FIELDS};

/// Why the hosts cannot be told, which ends the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its TLS ClientHello is malformed or older than TLS 1.2")]
    Tls,
    #[error("its HTTP request is malformed or ambiguous")]
    Http,
    #[error("its head is over the limit of {} KiB or {} fields", HEAD_BYTES >> 10, HEAD_FIELDS)]
    TooLarge,
}

/// What a reader made of the bytes at hand.
pub(super) enum Step {
    /// It needs more, and these must wait.
    Hold,
    /// It needs more, but these cannot ask for anything yet.
    Release,
    /// So many are understood, which may be more than have arrived.
    Pass(u64),
    /// So many are understood, and another protocol follows.
    Switch(u64, Next),
}

/// How the bytes that follow are read.
pub(super) enum Next {
    Unknown,
    Tls,
    Http1Head,
    Http1Chunks,
    Http2,
    Opaque,
}

/// Notes a host. An empty one names none.
pub(super) fn note(hosts: &mut BTreeSet<String>, host: &[u8]) -> Result<(), Unreadable> {
    // The longest name, a trailing dot and a port.
    const LONGEST: usize = 260;
    // Before anything that reads it all: one byte of HPACK can stand for a whole table entry.
    if host.len() > LONGEST {
        return Err(Unreadable::Http);
    }
    match std::str::from_utf8(host.trim_ascii()).map_err(|_| Unreadable::Http)? {
        "" => {}
        host => drop(hosts.insert(host.into())),
    }
    Ok(())
}
