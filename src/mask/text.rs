//! The bytes that a detector looks at.

use std::cell::Cell;

/// The part of a stream that has arrived. It notes when a detector looks past the end, because that
/// detector's answer could then change with the next write.
pub(super) struct Text<'a> {
    bytes: &'a [u8],
    starved: Cell<bool>,
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Text { bytes, starved: Cell::new(false) }
    }

    /// Whether anything has looked past the end.
    pub fn starved(&self) -> bool {
        self.starved.get()
    }

    /// Whether `index` is where the input ends so far.
    pub fn reaches_end(&self, index: usize) -> bool {
        index == self.bytes.len()
    }

    /// The byte at `index`; NUL past the end.
    #[inline]
    pub fn at(&self, index: usize) -> u8 {
        self.bytes.get(index).copied().unwrap_or_else(|| {
            self.starved.set(true);
            0
        })
    }

    /// The byte at `index`, if it has arrived. Its absence must not decide anything.
    #[inline]
    pub fn peek(&self, index: usize) -> Option<u8> {
        self.bytes.get(index).copied()
    }

    /// Where the run of at most `limit` bytes of `class` that begins at `start` ends.
    #[inline]
    pub fn run(&self, start: usize, limit: usize, class: impl Fn(u8) -> bool) -> usize {
        let mut end = start;
        while end - start < limit && class(self.at(end)) {
            end += 1;
        }
        end
    }

    /// Where `literal` ends, if it stands at `start`.
    #[inline]
    pub fn literal(&self, start: usize, literal: &[u8]) -> Option<usize> {
        let found = literal.iter().zip(start..).all(|(&byte, index)| self.at(index) == byte);
        found.then_some(start + literal.len())
    }

    /// Bytes that have been looked at already.
    pub fn slice(&self, start: usize, end: usize) -> &'a [u8] {
        &self.bytes[start..end]
    }
}

pub(super) fn digit(byte: u8) -> bool {
    byte.is_ascii_digit()
}

pub(super) fn alphanumeric(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0;
        while byte < table.len() {
            table[byte] = (byte as u8).is_ascii_alphanumeric();
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}
