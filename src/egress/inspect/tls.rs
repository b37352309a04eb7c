//! The server name in a ClientHello.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rustls::server::Acceptor;

use super::{State, Step, Unreadable, note};

/// Every type of record, since a server may skip others on its way to a ClientHello.
pub const RECORD_TYPES: RangeInclusive<u8> = 0x14..=0x18;

#[derive(Default)]
pub struct Reader {
    acceptor: Acceptor,
    /// How much of the input the acceptor has.
    fed: usize,
}

impl Reader {
    pub(super) fn step(
        &mut self,
        input: &[u8],
        hosts: &mut BTreeSet<String>,
    ) -> Result<Step, Unreadable> {
        while self.fed < input.len() {
            match self.acceptor.read_tls(&mut &input[self.fed..]) {
                Ok(taken @ 1..) => self.fed += taken,
                _ => return Err(Unreadable::Tls),
            }
            if let Some(accepted) = self.acceptor.accept().map_err(|_| Unreadable::Tls)? {
                note(hosts, accepted.client_hello().server_name().unwrap_or_default().as_bytes())?;
                return Ok(Step::Switch(0, State::Opaque));
            }
        }
        Ok(Step::Hold)
    }
}
