//! Tokens of well-known shapes, and private keys.

use std::ops::Range;

use super::finding::MAX_VALUE;
use super::text::{Text, alphanumeric};

/// What may follow a token's prefix.
#[derive(Clone, Copy)]
enum Body {
    /// Capitals and digits.
    Upper,
    Alphanumeric,
    /// URL-safe base64. Ordinary hyphenated names fit it too, so it needs a capital or a digit.
    Url,
    /// Parts of `Url`, joined by at least this many dots.
    Dotted(usize),
}

/// Each shape's prefix, body and shortest body.
const SHAPES: &[(&str, Body, usize)] = &[
    ("sk-", Body::Url, 20),               // OpenAI, Anthropic, DeepSeek, DashScope
    ("sk_live_", Body::Alphanumeric, 16), // Stripe
    ("sk_test_", Body::Alphanumeric, 16),
    ("rk_live_", Body::Alphanumeric, 16),
    ("whsec_", Body::Alphanumeric, 24),
    ("ghp_", Body::Alphanumeric, 20), // GitHub
    ("gho_", Body::Alphanumeric, 20),
    ("ghu_", Body::Alphanumeric, 20),
    ("ghs_", Body::Alphanumeric, 20),
    ("ghr_", Body::Alphanumeric, 20),
    ("github_pat_", Body::Url, 22),
    ("glpat-", Body::Dotted(0), 20), // GitLab
    ("xoxb-", Body::Url, 10),        // Slack
    ("xoxp-", Body::Url, 10),
    ("xoxa-", Body::Url, 10),
    ("xoxr-", Body::Url, 10),
    ("xoxs-", Body::Url, 10),
    ("xapp-", Body::Url, 10),
    ("AKIA", Body::Upper, 16), // AWS
    ("ASIA", Body::Upper, 16),
    ("LTAI", Body::Alphanumeric, 12), // Alibaba Cloud
    ("AKID", Body::Alphanumeric, 32), // Tencent Cloud
    ("AIza", Body::Url, 30),          // Google
    ("ya29.", Body::Dotted(0), 20),
    ("hf_", Body::Alphanumeric, 30), // Hugging Face
    ("npm_", Body::Alphanumeric, 36),
    ("pypi-AgE", Body::Url, 32),
    ("SG.", Body::Dotted(1), 40), // SendGrid
    ("AGE-SECRET-KEY-1", Body::Upper, 58),
    ("eyJ", Body::Dotted(2), 20), // JSON Web Token
];

/// For each byte, a bit for every shape whose prefix has it at `position`.
const fn shapes_with(position: usize) -> [u32; 256] {
    let mut table = [0; 256];
    let mut index = 0;
    while index < SHAPES.len() {
        table[SHAPES[index].0.as_bytes()[position] as usize] |= 1 << index;
        index += 1;
    }
    table
}

const SHAPES_BY_BYTE: [[u32; 256]; 2] = [shapes_with(0), shapes_with(1)];

/// Words after which a value of no particular shape is a credential.
const INTRODUCTIONS: &[&str] = &["Bearer", "aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"];

const MAX_TOKEN: usize = 8 << 10;

fn url_safe(byte: u8) -> bool {
    alphanumeric(byte) || matches!(byte, b'-' | b'_')
}

fn base64(byte: u8) -> bool {
    alphanumeric(byte) || matches!(byte, b'+' | b'/' | b'=')
}

fn looks_random(body: &[u8]) -> bool {
    let has_run = |part: &[u8]| part.len() >= 20;
    body.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        || body.split(|&byte| !alphanumeric(byte)).any(has_run)
}

/// The token in the word at `start`, or introduced by it.
#[inline]
pub(super) fn token(text: &Text, start: usize) -> Option<Range<usize>> {
    let first = text.at(start);
    let mut candidates = SHAPES_BY_BYTE[0][usize::from(first)];
    // Nearly every word is ruled out here, without a branch that its letters decide.
    if let Some(second) = text.peek(start + 1) {
        candidates &= SHAPES_BY_BYTE[1][usize::from(second)];
        let introduces = [*b"Be", *b"aw", *b"AW"].contains(&[first, second]);
        if candidates == 0 && !introduces {
            return None;
        }
    }
    while candidates != 0 {
        let (prefix, body, shortest) = SHAPES[candidates.trailing_zeros() as usize];
        candidates &= candidates - 1;
        if let Some(from) = text.literal(start, prefix.as_bytes()) {
            let end = body_end(text, from, body).filter(|end| end - from >= shortest)?;
            return Some(start..end);
        }
    }
    introduced(text, start)
}

fn body_end(text: &Text, start: usize, body: Body) -> Option<usize> {
    let dots_needed = match body {
        Body::Upper => {
            let end = text.run(start, 64, |b| b.is_ascii_uppercase() || b.is_ascii_digit());
            return (!alphanumeric(text.at(end))).then_some(end);
        }
        Body::Alphanumeric => return Some(text.run(start, MAX_TOKEN, alphanumeric)),
        Body::Url => None,
        Body::Dotted(dots) => Some(dots),
    };
    let (mut end, mut dots) = (text.run(start, MAX_TOKEN, url_safe), 0);
    // Parts are long, which leaves a full stop or a file's extension outside.
    while dots_needed.is_some() && end - start < MAX_TOKEN && text.at(end) == b'.' {
        let part_end = text.run(end + 1, MAX_TOKEN - (end - start), url_safe);
        if part_end - end <= if dots_needed > Some(dots) { 1 } else { 4 } {
            break;
        }
        (end, dots) = (part_end, dots + 1);
    }
    // A very long body is masked whatever it holds: trying each word in it again would be quadratic.
    let shaped = dots >= dots_needed.unwrap_or(0) && looks_random(text.slice(start, end));
    (shaped || end - start >= 256 && !text.slice(start, end).iter().all(|&b| alphanumeric(b)))
        .then_some(end)
}

fn introduced(text: &Text, start: usize) -> Option<Range<usize>> {
    let word_end = INTRODUCTIONS.iter().find_map(|word| text.literal(start, word.as_bytes()))?;
    let from = text.run(word_end, 8, |byte| matches!(byte, b' ' | b'=' | b':' | b'"' | b'\''));
    if from == word_end {
        return None;
    }
    let end = text.run(from, MAX_TOKEN, |b| base64(b) || matches!(b, b'-' | b'_' | b'.' | b'~'));
    let length = end - from;
    (length >= 256 || length >= 20 && looks_random(text.slice(from, end))).then_some(from..end)
}

/// The end of a line such as `-----BEGIN RSA PRIVATE KEY-----`.
fn armour(text: &Text, start: usize, opening: &[u8]) -> Option<usize> {
    let label = text.literal(start, opening)?;
    let end = text.run(label, 40, |b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b' ');
    memchr::memmem::find(text.slice(label, end), b"PRIVATE KEY")?;
    text.literal(end, b"-----")
}

/// The end of the PEM or PGP private key at `start`.
///
/// Its lines may be quoted, numbered, indented or escaped, so anything short may stand between
/// them. A key that is cut off ends with its last line, and a header alone is no key.
pub(super) fn private_key(text: &Text, start: usize) -> Option<usize> {
    const SHORTEST_LINE: usize = 32;
    const LONGEST_GAP: usize = 256;

    let body = armour(text, start, b"-----BEGIN ")?;
    let (mut at, mut last_line) = (body, None);
    while at - last_line.unwrap_or(body) < LONGEST_GAP && at - start < MAX_VALUE - 128 {
        if let Some(end) = armour(text, at, b"-----END ") {
            let between = text.slice(body, at);
            let bare = between.iter().all(|&b| base64(b) || b.is_ascii_whitespace() || b == b'\\');
            return (last_line.is_some() || bare).then_some(end);
        }
        let end = text.run(at, MAX_VALUE - 128 - (at - start), base64);
        if end - at >= SHORTEST_LINE {
            last_line = Some(end);
        }
        at = end.max(at + 1);
    }
    last_line
}
