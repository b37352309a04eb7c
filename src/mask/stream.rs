//! Masking and restoring bytes that arrive in pieces.

use std::time::Duration;

use super::error::MaskError;
use super::finding::{Finding, MAX_VALUE};
use super::masker::Masker;
use super::search::Search;

/// How far a search looks back: for `^` and `\b`, and for a placeholder's bracket in an escape sequence.
const LOOK_BEHIND: usize = 2;

impl Masker {
    /// A masker for one output of a streaming call.
    pub fn output_stream(&self) -> OutputStream {
        let search = Some(self.detectors.new_search());
        OutputStream { masker: self.clone(), buffer: Vec::new(), sent: 0, search }
    }

    /// Restores the input of a streaming call.
    pub fn input_stream(&self) -> InputStream {
        InputStream { masker: self.clone(), held: Vec::new() }
    }
}

/// Masks one output. It holds back only a tail that could still become part of a value, so however
/// the output is split, the pieces add up to what [`Masker::mask_bytes`] gives.
pub struct OutputStream {
    masker: Masker,
    buffer: Vec<u8>,
    /// How much of `buffer` has been given out.
    sent: usize,
    /// None once a search has failed. Nothing more is given out then.
    search: Option<Search>,
}

impl OutputStream {
    /// Takes the next bytes and gives what can be sent now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !self.masker.is_on() {
            return bytes.to_vec();
        }
        self.buffer.extend_from_slice(bytes);
        let Some(mut search) = self.advanced(false) else { return Vec::new() };
        let decided = search.decided();
        let mut settled = search.found.partition_point(|finding| finding.span.end <= decided);
        let mut end = decided;
        if let Some(growing) = search.found.get(settled).filter(|f| f.span.start < decided) {
            // Overlapping matches could chain for ever.
            if growing.span.len() > MAX_VALUE {
                (settled, end) = (settled + 1, growing.span.end);
            } else {
                end = growing.span.start;
            }
        }
        let found = search.found.drain(..settled).collect();
        let out = self.send(found, end);
        let spent = end.min(decided).saturating_sub(LOOK_BEHIND);
        self.buffer.drain(..spent);
        search.forget(spent);
        self.search = Some(search);
        self.sent -= spent;
        out
    }

    /// Gives what was held back, when the output has ended or has been quiet for too long. If more
    /// follows and completes a value, the rest of that value is still masked.
    pub fn finish(&mut self) -> Vec<u8> {
        let Some(search) = self.advanced(true) else { return Vec::new() };
        self.send(search.found, self.buffer.len())
    }

    /// How long to wait for more output before calling [`finish`](Self::finish), if anything is held.
    ///
    /// The last word of a prompt could be the start of an address, and must not wait for ever. What
    /// looks more like part of a value waits longer, unless somebody is `typing` and needs its echo.
    pub fn patience(&self, typing: bool) -> Option<Duration> {
        let held = &self.buffer[self.sent..];
        let plain = held.len() < 16 && !held.iter().any(|&b| b.is_ascii_digit() || b == b'@');
        let millis = match (typing, plain) {
            (true, _) => 15,
            (false, true) => 2_000,
            (false, false) => 10_000,
        };
        (!held.is_empty()).then_some(Duration::from_millis(millis))
    }

    /// The search, taken through the buffer.
    fn advanced(&mut self, ended: bool) -> Option<Search> {
        let advance = |search| self.masker.detectors.advance(search, &self.buffer, ended);
        let search = self.search.clone().and_then(advance);
        if search.is_none() {
            (self.search, self.buffer, self.sent) = (None, Vec::new(), 0);
        }
        search
    }

    fn send(&mut self, mut found: Vec<Finding>, end: usize) -> Vec<u8> {
        if end <= self.sent {
            return Vec::new();
        }
        let start = std::mem::replace(&mut self.sent, end);
        self.masker.keep_foreign_placeholders(&mut found);
        found.retain_mut(|Finding { span, .. }| {
            span.start = span.start.max(start);
            span.start < span.end
        });
        self.masker.replace(&self.buffer, start..end, found)
    }
}

/// Restores placeholders in a tool's input, also when they are split across writes.
pub struct InputStream {
    masker: Masker,
    held: Vec<u8>,
}

impl InputStream {
    /// Takes the next bytes and gives what the tool can have now.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<u8>, MaskError> {
        self.held.extend_from_slice(bytes);
        let restored = self.masker.restore(&self.held, false)?;
        self.held.drain(..restored.consumed);
        if restored.met_unsaved { Err(MaskError::Unsaved) } else { Ok(restored.bytes) }
    }

    /// Gives what was held back: at the end of the input, or after each write to a terminal.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}
