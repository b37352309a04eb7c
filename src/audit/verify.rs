//! Checks the chain.

use std::fmt;
use std::path::Path;

use serde::Deserialize;

use super::AuditError;
use super::chain::{self, Head, Link};
use super::files::{Line, Reader};

/// What is wrong with a log.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Tampering {
    #[error("record {seq} was altered ({place})")]
    Altered { seq: u64, place: String },
    #[error("record {seq} is missing: the next is record {found} ({place})")]
    Missing { seq: u64, found: u64, place: String },
    #[error("record {seq} was reordered: record {found} stands in its place ({place})")]
    Reordered { seq: u64, found: u64, place: String },
    #[error("record {seq} is repeated after record {after} ({place})")]
    Repeated { seq: u64, after: u64, place: String },
    #[error("record {seq} is missing: the log's tail was cut, as it once reached record {known}")]
    Cut { seq: u64, known: u64 },
    #[error("record {seq} or one before it was altered: its hash is not that of the given head")]
    Rewritten { seq: u64 },
}

/// A chain that holds.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Intact {
    pub records: u64,
    pub head: Head,
    /// The place of a last line that a crash left unfinished.
    pub torn: Option<String>,
}

impl fmt::Display for Intact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ok: {} records, head {}", self.records, self.head)?;
        let Some(place) = &self.torn else { return Ok(()) };
        write!(f, "\nthe last line is torn ({place}): a write was interrupted, as by a power cut")
    }
}

/// Finds the first fault. `known` is a head that was kept elsewhere.
pub(super) fn verify(
    folder: &Path,
    known: Option<Head>,
) -> Result<Result<Intact, Tampering>, AuditError> {
    let mut reader = Reader::open(folder)?;
    let mut so_far = Intact::default();
    // A log may begin late, if it says further on that its start expired.
    let mut late_start = None;
    while let Some(line) = reader.next()? {
        let expected = so_far.head.seq + 1;
        let link = match Link::parse(line.bytes) {
            Some(link) if link.is_intact() => link,
            None if line.unfinished && chain::is_torn(line.bytes) => {
                so_far.torn = Some(line.place());
                break;
            }
            other => {
                // Once a log's start has expired, only its first line knows its own number.
                let late =
                    other.filter(|link| so_far.records == 0 && link.prev != Head::default().hash);
                let seq = late.map_or(expected, |link| link.head.seq);
                return Ok(Err(Tampering::Altered { seq, place: line.place() }));
            }
        };
        let found = link.head.seq;
        if so_far.records == 0 && found > 1 {
            late_start = Some(LateStart { expired: 0, first: found, place: line.place() });
        } else if found != expected {
            let place = line.place();
            let gap = match late_start.take_if(|late| found < late.first) {
                Some(late) => Tampering::Reordered {
                    seq: lowest(&mut reader, found)?,
                    found: late.first,
                    place: late.place,
                },
                None => out_of_sequence(&mut reader, expected, found, place)?,
            };
            return Ok(Err(gap));
        } else if link.prev != so_far.head.hash {
            // This record is whole, so the one before was changed and hashed again.
            let place = format!("before {}", line.place());
            return Ok(Err(Tampering::Altered { seq: so_far.head.seq.max(1), place }));
        }
        if known.is_some_and(|known| known.seq == found && known != link.head) {
            return Ok(Err(Tampering::Rewritten { seq: found }));
        }
        if let Some(late) = &mut late_start {
            late.expired = late.expired.max(expired_through(&line));
            late_start.take_if(|late| late.expired + 1 >= late.first);
        }
        so_far.head = link.head;
        so_far.records += 1;
    }
    Ok(match (late_start, known) {
        (Some(LateStart { expired, first, place }), _) => {
            Err(Tampering::Missing { seq: expired + 1, found: first, place })
        }
        (_, Some(known)) if known.seq > so_far.head.seq => {
            Err(Tampering::Cut { seq: so_far.head.seq + 1, known: known.seq })
        }
        _ => Ok(so_far),
    })
}

struct LateStart {
    /// The records up to this one are accounted for.
    expired: u64,
    first: u64,
    place: String,
}

fn expired_through(line: &Line) -> u64 {
    #[derive(Deserialize)]
    struct Expired {
        through: u64,
    }
    let event = memchr::memmem::find(&line.bytes[..line.bytes.len().min(100)], br#""expired""#);
    let record = event.and_then(|_| serde_json::from_slice::<Expired>(line.bytes).ok());
    record.map_or(0, |record| record.through)
}

/// Record `seq` should stand where `found` does. It was moved if it turns up later.
fn out_of_sequence(
    reader: &mut Reader,
    seq: u64,
    found: u64,
    place: String,
) -> Result<Tampering, AuditError> {
    if found < seq {
        return Ok(Tampering::Repeated { seq: found, after: seq - 1, place });
    }
    while let Some(line) = reader.next()? {
        if Link::parse(line.bytes).is_some_and(|link| link.head.seq == seq) {
            return Ok(Tampering::Reordered { seq, found, place });
        }
    }
    Ok(Tampering::Missing { seq, found, place })
}

/// The lowest number among `seq` and the remaining records.
fn lowest(reader: &mut Reader, mut seq: u64) -> Result<u64, AuditError> {
    while let Some(line) = reader.next()? {
        seq = Link::parse(line.bytes).map_or(seq, |link| seq.min(link.head.seq));
    }
    Ok(seq)
}
