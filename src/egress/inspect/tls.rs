//! The server name in a ClientHello, and in the second one that answers a HelloRetryRequest.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rustls::server::Acceptor;

use super::step::{Next, Step, Unreadable, note};
use crate::egress::limits::{EARLY_DATA, HEAD_BYTES};

/// Every type of record, since a server may skip others on its way to a ClientHello.
pub const RECORD_TYPES: RangeInclusive<u8> = 0x14..=0x18;

const HANDSHAKE: u8 = 0x16;
const APPLICATION_DATA: u8 = 0x17;
const RECORD_HEADER: usize = 5;
const LARGEST_FRAGMENT: usize = 16 << 10;
const CLIENT_HELLO: u8 = 1;

#[derive(Default)]
pub struct Reader {
    /// The fragments so far of one ClientHello.
    hello: Vec<u8>,
    /// How much of the input has gone into the first ClientHello, which is held until it is whole.
    taken: usize,
    past_first: bool,
    /// Bytes of application data since the first ClientHello.
    data: usize,
}

impl Reader {
    pub(super) fn step(
        &mut self,
        input: &[u8],
        hosts: &mut BTreeSet<String>,
    ) -> Result<Step, Unreadable> {
        if self.past_first { self.follow(input, hosts) } else { self.first(input, hosts) }
    }

    fn first(&mut self, input: &[u8], hosts: &mut BTreeSet<String>) -> Result<Step, Unreadable> {
        loop {
            let rest = &input[self.taken..];
            if !matches!(rest, [] | [HANDSHAKE] | [HANDSHAKE, 3, ..]) {
                return Err(Unreadable::Tls);
            }
            let Some(record) = record_length(rest).and_then(|end| rest.get(..end)) else {
                return Ok(Step::Hold);
            };
            self.taken += record.len();
            if self.add(&record[RECORD_HEADER..], hosts)? {
                self.past_first = true;
                return Ok(Step::Pass(self.taken as u64));
            }
        }
    }

    /// Looks for a second ClientHello, past the records that a server skips while it waits for one: ChangeCipherSpec,
    /// alerts and 0-RTT data.
    fn follow(&mut self, input: &[u8], hosts: &mut BTreeSet<String>) -> Result<Step, Unreadable> {
        if !RECORD_TYPES.contains(&input[0]) || self.data > EARLY_DATA {
            return Ok(Step::Switch(0, Next::Opaque));
        }
        let Some(end) = record_length(input) else { return Ok(Step::Hold) };
        if input[0] != HANDSHAKE {
            self.data += if input[0] == APPLICATION_DATA { end - RECORD_HEADER } else { 0 };
            return Ok(Step::Pass(end as u64));
        }
        let Some(fragment) = input.get(RECORD_HEADER..end) else { return Ok(Step::Hold) };
        // Any other message is TLS 1.2's. Its encrypted Finished can look like the start of a ClientHello, with no
        // more to come, so only the record that completes one waits for the check.
        let other = self.hello.is_empty() && fragment.first().is_some_and(|&it| it != CLIENT_HELLO);
        if other || self.add(fragment, hosts)? {
            return Ok(Step::Switch(end as u64, Next::Opaque));
        }
        Ok(Step::Pass(end as u64))
    }

    /// Adds a fragment. If that completes the ClientHello, notes its name and says so.
    fn add(&mut self, fragment: &[u8], hosts: &mut BTreeSet<String>) -> Result<bool, Unreadable> {
        self.hello.extend_from_slice(fragment);
        if fragment.is_empty() || self.hello[0] != CLIENT_HELLO {
            return Err(Unreadable::Tls);
        }
        if self.hello.len() > HEAD_BYTES {
            return Err(Unreadable::TooLarge);
        }
        let [_, high, middle, low, ref body @ ..] = self.hello[..] else { return Ok(false) };
        match body.len().cmp(&(u32::from_be_bytes([0, high, middle, low]) as usize)) {
            std::cmp::Ordering::Less => Ok(false),
            std::cmp::Ordering::Equal => {
                note_name(&std::mem::take(&mut self.hello), hosts).map(|()| true)
            }
            std::cmp::Ordering::Greater => Err(Unreadable::Tls),
        }
    }
}

/// The length, with its header, of the record that `input` starts with.
fn record_length(input: &[u8]) -> Option<usize> {
    let &[.., high, low] = input.first_chunk::<RECORD_HEADER>()?;
    Some(RECORD_HEADER + usize::from(u16::from_be_bytes([high, low])))
}

fn note_name(hello: &[u8], hosts: &mut BTreeSet<String>) -> Result<(), Unreadable> {
    let mut acceptor = Acceptor::default();
    for fragment in hello.chunks(LARGEST_FRAGMENT) {
        let [high, low] = (fragment.len() as u16).to_be_bytes();
        let record = [&[HANDSHAKE, 3, 1, high, low], fragment].concat();
        let mut rest = &record[..];
        while !rest.is_empty() {
            let Ok(1..) = acceptor.read_tls(&mut rest) else { return Err(Unreadable::Tls) };
            if let Some(accepted) = acceptor.accept().map_err(|_| Unreadable::Tls)? {
                let hello = accepted.client_hello();
                return note(hosts, hello.server_name().unwrap_or_default().as_bytes());
            }
        }
    }
    Err(Unreadable::Tls)
}
