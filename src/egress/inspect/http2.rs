//! The hosts of HTTP/2 requests without TLS.

use std::collections::BTreeSet;

use loona_hpack::Decoder;

use super::step::{Step, Unreadable, note};
use crate::egress::limits::{HEAD_BYTES, HEAD_FIELDS};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const FRAME_HEADER: usize = 9;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
/// The decoder copies a field's name each time that two bytes refer to it.
const LONGEST_NAME: usize = 1024;

pub struct Reader {
    decoder: Decoder<'static>,
    /// The fragments so far of one request's fields. A server acts on none before the last.
    block: Vec<u8>,
}

impl Default for Reader {
    fn default() -> Self {
        let mut decoder = Decoder::new();
        decoder.set_max_allowed_table_size(HEAD_BYTES);
        Reader { decoder, block: Vec::new() }
    }
}

impl Reader {
    pub(super) fn step(
        &mut self,
        input: &[u8],
        hosts: &mut BTreeSet<String>,
    ) -> Result<Step, Unreadable> {
        let Some(&[high, middle, low, kind, flags, ..]) = input.first_chunk::<FRAME_HEADER>()
        else {
            return Ok(Step::Hold);
        };
        let end = FRAME_HEADER + u32::from_be_bytes([0, high, middle, low]) as usize;
        let fragment = match (kind, input.get(FRAME_HEADER..end)) {
            (HEADERS | CONTINUATION, None) => return Ok(Step::Hold),
            (HEADERS, Some(payload)) => fragment(payload, flags).ok_or(Unreadable::Http)?,
            (CONTINUATION, Some(payload)) => payload,
            _ => return Ok(Step::Pass(end as u64)),
        };
        self.block.extend_from_slice(fragment);
        if self.block.len() > HEAD_BYTES {
            return Err(Unreadable::TooLarge);
        }
        if flags & END_HEADERS != 0 {
            let (mut noted, mut fields) = (Ok(()), 0);
            let decoded =
                self.decoder.decode_with_cb(&std::mem::take(&mut self.block), |name, value| {
                    fields += 1;
                    if fields > HEAD_FIELDS || name.len() > LONGEST_NAME {
                        noted = noted.and(Err(Unreadable::TooLarge));
                    } else if name.eq_ignore_ascii_case(b":authority")
                        || name.eq_ignore_ascii_case(b"host")
                    {
                        noted = noted.and_then(|()| note(hosts, &value));
                    }
                });
            decoded.map_err(|_| Unreadable::Http).and(noted)?;
        }
        Ok(Step::Pass(end as u64))
    }
}

/// A HEADERS frame's payload, less its padding and priority.
fn fragment(mut payload: &[u8], flags: u8) -> Option<&[u8]> {
    if flags & PADDED != 0 {
        let (padding, rest) = payload.split_first()?;
        payload = &rest[..rest.len().checked_sub(usize::from(*padding))?];
    }
    payload.get(if flags & PRIORITY != 0 { 5 } else { 0 }..)
}
