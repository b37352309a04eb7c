//! Flow control for the command's stdin.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::sync::lock;

pub(super) const CHUNK: usize = 64 << 10;
/// Bytes sent and not yet taken by the command. The supervisor holds this much without stalling the
/// connection, so a signal never waits behind input that the command is not reading.
const WINDOW: u64 = 4 * CHUNK as u64;

/// Counts the input that is on its way.
#[derive(Default)]
pub(super) struct Window {
    in_flight: Mutex<u64>,
    shrunk: Condvar,
}

impl Window {
    pub fn acknowledge(&self, bytes: u64) {
        let mut in_flight = lock(&self.in_flight);
        *in_flight = in_flight.saturating_sub(bytes);
        self.shrunk.notify_one();
    }

    pub fn reserve(&self, bytes: u64) {
        let in_flight = lock(&self.in_flight);
        *self
            .shrunk
            .wait_while(in_flight, |in_flight| *in_flight + bytes > WINDOW)
            .unwrap_or_else(PoisonError::into_inner) += bytes;
    }
}
