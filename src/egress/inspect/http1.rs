//! The hosts of HTTP/1 requests. Bodies are followed only to find where the next request starts.

use std::collections::BTreeSet;

use httparse::{Request, Status};

use super::step::{Next, Step, Unreadable, note};
use crate::egress::limits::HEAD_FIELDS;

/// What comes next.
#[derive(Clone, Copy)]
pub enum Reader {
    Head,
    ChunkSize,
    ChunkEnd,
    Trailer,
}

impl Reader {
    pub(super) fn step(
        &mut self,
        input: &[u8],
        hosts: &mut BTreeSet<String>,
    ) -> Result<Step, Unreadable> {
        if let Reader::Head = self {
            return head(input, hosts);
        }
        let Some(end) = memchr::memchr(b'\n', input) else { return Ok(Step::Hold) };
        let line = &input[..=end];
        let (next, data) = match (*self, line) {
            (Reader::ChunkSize, _) => match httparse::parse_chunk_size(line) {
                Ok(Status::Complete((_, 0))) => (Reader::Trailer, 0),
                Ok(Status::Complete((_, size))) => (Reader::ChunkEnd, size),
                _ => return Err(Unreadable::Http),
            },
            (Reader::ChunkEnd, b"\r\n") => (Reader::ChunkSize, 0),
            (Reader::Trailer, b"\r\n") => (Reader::Head, 0),
            (Reader::Trailer, [first, .., b'\r', b'\n']) if first.is_ascii_graphic() => {
                (Reader::Trailer, 0)
            }
            _ => return Err(Unreadable::Http),
        };
        *self = next;
        Ok(Step::Pass(data.saturating_add(line.len() as u64)))
    }
}

fn head(input: &[u8], hosts: &mut BTreeSet<String>) -> Result<Step, Unreadable> {
    let mut fields = [httparse::EMPTY_HEADER; HEAD_FIELDS];
    let mut request = Request::new(&mut fields);
    let length = match request.parse(input) {
        Ok(Status::Complete(length)) => length as u64,
        Ok(Status::Partial) => return Ok(Step::Hold),
        Err(httparse::Error::TooManyHeaders) => return Err(Unreadable::TooLarge),
        Err(_) => return Err(Unreadable::Http),
    };
    let values = |name: &str| -> Vec<&[u8]> {
        let named = request.headers.iter().filter(|field| field.name.eq_ignore_ascii_case(name));
        named.map(|field| field.value.trim_ascii()).collect()
    };
    note(hosts, authority(request.path.unwrap_or_default()).as_bytes())?;
    values("host").into_iter().try_for_each(|host| note(hosts, host))?;

    // Only a length that every server reads the same way says where the next request starts.
    let body = match (&values("transfer-encoding")[..], &values("content-length")[..]) {
        ([], []) => 0,
        ([], [digits, same @ ..]) if same.iter().all(|other| other == digits) => number(digits)?,
        ([coding], []) if coding.eq_ignore_ascii_case(b"chunked") && request.version == Some(1) => {
            return Ok(Step::Switch(length, Next::Http1Chunks));
        }
        _ => return Err(Unreadable::Http),
    };
    // The server may decline to switch, so what follows is recognised afresh.
    let switches = request.method == Some("CONNECT") || !values("upgrade").is_empty();
    let whole = body.saturating_add(length);
    Ok(if switches { Step::Switch(whole, Next::Unknown) } else { Step::Pass(whole) })
}

/// The host in a request's target, which outranks the Host field. Empty if the target is only a path.
fn authority(target: &str) -> &str {
    if target.starts_with('/') || target == "*" {
        return "";
    }
    let rest = target.split_once("://").map_or(target, |(_, rest)| rest.trim_start_matches('/'));
    rest.split(['/', '?', '#']).next().unwrap_or(rest)
}

fn number(digits: &[u8]) -> Result<u64, Unreadable> {
    let text = std::str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'));
    text.and_then(|text| text.parse().ok()).ok_or(Unreadable::Http)
}
