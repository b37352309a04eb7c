//! Email addresses.

use super::text::{Text, alphanumeric};

/// The longest part before the `@`.
pub(super) const MAX_LOCAL: usize = 64;
const MAX_DOMAIN: usize = 253;

/// The end of the address at `start`.
pub(super) fn address(text: &Text, start: usize) -> Option<usize> {
    let local = |byte| alphanumeric(byte) || matches!(byte, b'.' | b'_' | b'%' | b'+' | b'-');
    let domain = text.literal(text.run(start, MAX_LOCAL, local), b"@")?;
    // `logo@2x.png` is a file.
    if text.at(domain).is_ascii_digit() && text.literal(domain + 1, b"x.").is_some() {
        return None;
    }
    let (mut label, mut best) = (domain, None);
    while label - domain < MAX_DOMAIN {
        let end = text.run(label, 63, |byte| alphanumeric(byte) || byte == b'-');
        let letters = text.run(label, 63, |byte| byte.is_ascii_alphabetic());
        if label > domain && letters - label >= 2 && !alphanumeric(text.at(letters)) {
            best = Some(letters);
        }
        if end == label || text.at(end) != b'.' {
            break;
        }
        label = end + 1;
    }
    best
}
