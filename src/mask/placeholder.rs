//! How a placeholder is spelled: `[PHONE_3fa9c01b7e]`.

use super::text::Text;

const ID_DIGITS: usize = 10;
const MAX_LABEL: usize = 32;
/// Stands in place of the id when the table could not take the value.
const UNSAVED: &[u8] = b"unsaved";

/// What a placeholder's digits spell.
pub(super) type Id = [u8; ID_DIGITS / 2];

/// A placeholder found in text.
pub(super) struct Placeholder {
    pub end: usize,
    /// Absent when the value was not saved.
    pub id: Option<Id>,
}

/// The label for an operator's pattern: its name in capitals.
pub(super) fn label(name: &str) -> String {
    let spelled = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).chars();
    let label: String = spelled
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' })
        .take(MAX_LABEL)
        .collect();
    if label.is_empty() { "PRIVATE".to_owned() } else { label }
}

pub(super) fn write(out: &mut Vec<u8>, label: &str, id: Option<Id>) {
    out.push(b'[');
    out.extend_from_slice(label.as_bytes());
    out.push(b'_');
    match id {
        Some(id) => {
            let mut digits = [0; ID_DIGITS];
            hex::encode_to_slice(id, &mut digits).expect("two digits for each byte");
            out.extend_from_slice(&digits);
        }
        None => out.extend_from_slice(UNSAVED),
    }
    out.push(b']');
}

/// The placeholder whose bracket is at `start`.
pub(super) fn parse(text: &Text, start: usize) -> Option<Placeholder> {
    if !text.at(start + 1).is_ascii_uppercase() {
        return None;
    }
    let in_label = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    let label_end = text.run(start + 1, MAX_LABEL + 1, in_label);
    let digits = start + memchr::memrchr(b'_', text.slice(start, label_end))? + 1;
    if let Some(end) = text.literal(digits, UNSAVED) {
        return Some(Placeholder { end: text.literal(end, b"]")?, id: None });
    }
    let digits_end = text.run(digits, ID_DIGITS, |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let mut id = Id::default();
    hex::decode_to_slice(text.slice(digits, digits_end), &mut id).ok()?;
    Some(Placeholder { end: text.literal(digits_end, b"]")?, id: Some(id) })
}
