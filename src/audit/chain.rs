//! How records are linked.
//!
//! A line is `{"v":1,"seq":N,"time":T,...,"prev":P,"hash":H}`. `H` is the SHA-256 of the line's bytes
//! before `,"hash"`, and `P` is the `H` of the line before. Both ends have a fixed layout, so
//! checking a line takes no JSON parser and no canonical form.

use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

const OPENING: &str = r#"{"v":1,"seq":"#;
const PREV: &str = r#","prev":""#;
const HASH: &str = r#","hash":""#;
const CLOSING: &str = r#""}"#;
const DIGITS: usize = 64;
/// The most that a line adds to its fields.
pub(super) const FRAME: usize = 216;

/// A SHA-256 as a line spells it, in lower-case hexadecimal. Lines are checked without decoding one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hash([u8; DIGITS]);

impl Default for Hash {
    fn default() -> Hash {
        Hash([b'0'; DIGITS])
    }
}

impl Hash {
    fn of(bytes: &[u8]) -> Hash {
        let mut digits = [0; DIGITS];
        hex::encode_to_slice(Sha256::digest(bytes), &mut digits).expect("two digits for each byte");
        Hash(digits)
    }

    /// One spelling only, so that no byte of a line can change unnoticed.
    fn parse(digits: &[u8]) -> Option<Hash> {
        let digits: [u8; DIGITS] = digits.try_into().ok()?;
        // Without an early exit, the compiler tests many digits at once.
        let is_digit = |byte: &u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(byte);
        digits.iter().fold(true, |all, byte| all & is_digit(byte)).then_some(Hash(digits))
    }
}

/// The newest record of a chain. The default stands before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub(super) seq: u64,
    pub(super) hash: Hash,
}

impl Head {
    /// The line that follows this head, and the head after it. `fields` is a JSON object that is not empty.
    pub(super) fn extend(self, time: SystemTime, fields: &[u8]) -> (Vec<u8>, Head) {
        let (seq, time) = (self.seq + 1, humantime::format_rfc3339_millis(time));
        let mut line = Vec::with_capacity(fields.len() + 256);
        write!(line, r#"{OPENING}{seq},"time":"{time}","#).expect("a Vec takes any write");
        line.extend_from_slice(&fields[1..fields.len() - 1]);
        push_hash(&mut line, PREV, &self.hash);
        let hash = Hash::of(&line);
        push_hash(&mut line, HASH, &hash);
        line.extend_from_slice(b"}\n");
        (line, Head { seq, hash })
    }
}

fn push_hash(line: &mut Vec<u8>, key: &str, hash: &Hash) {
    line.extend_from_slice(key.as_bytes());
    line.extend_from_slice(&hash.0);
    line.push(b'"');
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash.0.escape_ascii())
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Head, Self::Err> {
        let head = text.trim().split_once(':').and_then(|(seq, hash)| {
            Some(Head { seq: seq.parse().ok()?, hash: Hash::parse(hash.as_bytes())? })
        });
        head.ok_or("give NUMBER:HASH, as in the service log's `audit head` lines")
    }
}

/// What a line says of its place in the chain.
pub(super) struct Link<'a> {
    pub head: Head,
    pub prev: Hash,
    hashed: &'a [u8],
}

impl Link<'_> {
    /// Reads a line that has no line break.
    pub fn parse(line: &[u8]) -> Option<Link<'_>> {
        let number = line.strip_prefix(OPENING.as_bytes())?;
        let seq = str::from_utf8(&number[..memchr::memchr(b',', number)?]).ok()?;
        let (rest, hash) = line.strip_suffix(CLOSING.as_bytes())?.split_last_chunk::<DIGITS>()?;
        let hashed = rest.strip_suffix(HASH.as_bytes())?;
        let (rest, prev) = hashed.strip_suffix(b"\"")?.split_last_chunk::<DIGITS>()?;
        rest.strip_suffix(PREV.as_bytes())?;
        let seq = seq.parse::<i64>().ok()?.try_into().ok()?;
        Some(Link {
            head: Head { seq, hash: Hash::parse(hash)? },
            prev: Hash::parse(prev)?,
            hashed,
        })
    }

    /// Whether the line is as it was when it was hashed.
    pub fn is_intact(&self) -> bool {
        Hash::of(self.hashed) == self.head.hash
    }
}

/// Whether a last line with no line break is what an interrupted write leaves: the start of a
/// record, perhaps followed by the zeros that a file system shows for blocks that were never written.
pub(super) fn is_torn(line: &[u8]) -> bool {
    let written = &line[..memchr::memchr(0, line).unwrap_or(line.len())];
    let common = written.len().min(OPENING.len());
    written[..common] == OPENING.as_bytes()[..common]
        && serde_json::from_slice::<serde::de::IgnoredAny>(written).is_err_and(|e| e.is_eof())
}
