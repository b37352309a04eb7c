//! Finding the hosts that a tool asks a web server for: the SNI of a TLS connection, and the host of every request
//! of a plain one. Bytes that name a host are held back until they have been read whole.

mod http1;
mod http2;
mod step;
mod tls;

use std::collections::BTreeSet;

pub use step::Unreadable;
use step::{Next, Step};

use super::limits::HEAD_BYTES;

/// Bytes that may go on once every one of `hosts` has passed the policy.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Cleared {
    pub bytes: Vec<u8>,
    /// As the tool wrote them, perhaps with a port.
    pub hosts: BTreeSet<String>,
}

/// Follows what a tool sends on one connection.
#[derive(Default)]
pub struct Inspector {
    state: State,
    /// Bytes that are not yet understood, of which the first `released` have gone on.
    held: Vec<u8>,
    released: usize,
    /// Bytes of a body that come before `state` applies.
    body: u64,
}

#[derive(Default)]
enum State {
    /// At the start, and after a request to switch protocols.
    #[default]
    Unknown,
    Tls(Box<tls::Reader>),
    Http1(http1::Reader),
    Http2(Box<http2::Reader>),
    /// Encrypted, or not a protocol that names hosts.
    Opaque,
}

impl From<Next> for State {
    fn from(next: Next) -> State {
        match next {
            Next::Unknown => State::Unknown,
            Next::Tls => State::Tls(Box::default()),
            Next::Http1Head => State::Http1(http1::Reader::Head),
            Next::Http1Chunks => State::Http1(http1::Reader::ChunkSize),
            Next::Http2 => State::Http2(Box::default()),
            Next::Opaque => State::Opaque,
        }
    }
}

impl Inspector {
    /// Takes the next bytes of the connection.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Cleared, Unreadable> {
        self.held.extend_from_slice(bytes);
        let mut hosts = BTreeSet::new();
        let mut understood = 0;
        let cleared = loop {
            let skipped = self.body.min((self.held.len() - understood) as u64);
            self.body -= skipped;
            understood += skipped as usize;
            let input = &self.held[understood..self.held.len().min(understood + HEAD_BYTES)];
            if input.is_empty() {
                break understood;
            }
            let step = match &mut self.state {
                State::Unknown => recognise(input),
                State::Tls(reader) => reader.step(input, &mut hosts)?,
                State::Http1(reader) => reader.step(input, &mut hosts)?,
                State::Http2(reader) => reader.step(input, &mut hosts)?,
                State::Opaque => Step::Pass(input.len() as u64),
            };
            match step {
                Step::Hold | Step::Release if input.len() == HEAD_BYTES => {
                    return Err(Unreadable::TooLarge);
                }
                Step::Hold => break understood.max(self.released),
                Step::Release => break self.held.len(),
                Step::Pass(length) => self.body = length,
                Step::Switch(length, next) => (self.body, self.state) = (length, next.into()),
            }
        };
        let bytes = self.held[self.released..cleared].to_vec();
        self.held.drain(..understood);
        self.released = cleared - understood;
        Ok(Cleared { bytes, hosts })
    }

    /// Whether nothing is held and nothing more will be.
    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Opaque)
    }
}

/// Tells the protocol by the first line. Whatever a lenient server might take for a request counts as one.
fn recognise(input: &[u8]) -> Step {
    const METHODS: [&str; 9] =
        ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
    let blank = input.len() - input.trim_ascii_start().len();
    if blank > 0 {
        return Step::Pass(blank as u64);
    }
    if tls::RECORD_TYPES.contains(&input[0]) {
        return Step::Switch(0, Next::Tls);
    }
    if input.starts_with(http2::PREFACE) {
        return Step::Switch(http2::PREFACE.len() as u64, Next::Http2);
    }
    if http2::PREFACE.starts_with(input) {
        return Step::Release;
    }
    let end = memchr::memchr(b'\n', input);
    let line = &input[..end.unwrap_or(input.len())];
    let word = line.iter().position(u8::is_ascii_whitespace).map(|end| &line[..end]);
    let is_method = word.is_some_and(|word| METHODS.iter().any(|method| method.as_bytes() == word));
    if is_method || line.windows(5).any(|window| window.eq_ignore_ascii_case(b"HTTP/")) {
        return Step::Switch(0, Next::Http1Head);
    }
    // A line that fills the limit could still be a request if it starts with a word.
    let endless = input.len() == HEAD_BYTES
        && !word.is_some_and(|word| word.iter().all(u8::is_ascii_graphic));
    if end.is_some() || endless { Step::Switch(0, Next::Opaque) } else { Step::Release }
}
