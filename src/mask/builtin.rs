//! One pass over text for all the built-in detectors.
//!
//! They are plain code and not regular expressions because they need checksums, must say when more
//! input could change their answer, and must cost nothing to set up.

use std::ops::Range;

use super::finding::{Finding, Kind};
use super::text::{Text, alphanumeric, digit};
use super::{email, numbers, placeholder, secrets};

/// Words that people write against a number, as in `tel13812345678`. Other letters suggest a hash.
const NUMBER_LABELS: &[&str] = &["tel", "phone", "mobile", "id", "no", "card", "wx"];

/// `ESC [ K` ends a screen update and cannot be held back, yet a placeholder may go on from its
/// bracket and letter. Masking the rest of that placeholder keeps it from being restored.
const AFTER_CAPITAL_ESCAPE: [u8; 2] = [b'[', 0];

/// Which built-in detectors are on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Builtins {
    pub phone: bool,
    pub national_id: bool,
    pub email: bool,
    pub bank_card: bool,
    pub secret: bool,
}

/// How far a scan has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// Everything before this is decided.
    pub at: usize,
    /// The bytes just before `at`, nearest last; NUL after an escape sequence, which parts words.
    pub before: [u8; 2],
}

enum Step {
    Found(Kind, Range<usize>),
    /// An escape sequence ends here.
    Escape(usize),
    Nothing,
}

impl Builtins {
    /// Finds values from `progress` on. Unless the input has `ended`, it stops at the first place
    /// where more input could change the answer.
    pub fn scan(
        self,
        bytes: &[u8],
        progress: &mut Progress,
        ended: bool,
        found: &mut Vec<Finding>,
    ) {
        let text = Text::new(bytes);
        let Progress { mut at, mut before } = *progress;
        let find_at_sign = |from| memchr::memchr(b'@', &bytes[from..]).map(|index| from + index);
        let mut at_sign = find_at_sign(at);
        while let Some(&byte) = bytes.get(at) {
            let mut end = at + 1;
            let step = if before == AFTER_CAPITAL_ESCAPE
                && let Some(found) = placeholder::parse(&text, at - 2)
            {
                Step::Found(Kind::Placeholder(found.id), at..found.end)
            } else if alphanumeric(byte) {
                end += bytes[end..].iter().take_while(|&&byte| alphanumeric(byte)).count();
                if at_sign.is_some_and(|index| index < at) {
                    at_sign = find_at_sign(at);
                }
                let near_at_sign = at_sign.unwrap_or(bytes.len()) - at <= email::MAX_LOCAL;
                self.word(&text, at..end, before, near_at_sign)
            } else if is_inert(byte) {
                end += bytes[end..].iter().take_while(|&&byte| is_inert(byte)).count();
                Step::Nothing
            } else {
                self.punctuation(&text, at, before)
            };
            if text.starved() && !ended {
                break;
            }
            match step {
                Step::Found(kind, span) => {
                    end = span.end;
                    found.push(Finding { kind, span });
                }
                Step::Escape(end) => {
                    (at, before) =
                        (end, if bytes[end - 2] == b'[' { AFTER_CAPITAL_ESCAPE } else { [0; 2] });
                    continue;
                }
                Step::Nothing => {}
            }
            before = [if end - at > 1 { bytes[end - 2] } else { before[1] }, bytes[end - 1]];
            at = end;
        }
        *progress = Progress { at, before };
    }

    #[inline]
    fn word(self, text: &Text, word: Range<usize>, before: [u8; 2], near_at_sign: bool) -> Step {
        let start = word.start;
        if alphanumeric(before[1]) {
            return Step::Nothing;
        }
        if self.secret
            && let Some(span) = secrets::token(text, start)
        {
            return Step::Found(Kind::Secret, span);
        }
        if self.email
            && near_at_sign
            && let Some(end) = email::address(text, start)
        {
            return Step::Found(Kind::Email, start..end);
        }
        if !(self.phone || self.national_id || self.bank_card) {
            return Step::Nothing;
        }
        if digit(text.at(start)) {
            let fraction = digit(before[0]) && before[1] == b'.';
            return if fraction { Step::Nothing } else { self.number(text, start) };
        }
        labelled_number(text, word).map_or(Step::Nothing, |start| self.number(text, start))
    }

    fn number(self, text: &Text, start: usize) -> Step {
        type Detector = fn(&Text, usize) -> Option<usize>;
        let detectors: [(bool, Kind, Detector); 3] = [
            (self.national_id, Kind::NationalId, numbers::national_id),
            (self.bank_card, Kind::BankCard, numbers::bank_card),
            (self.phone, Kind::Phone, numbers::mobile),
        ];
        for (on, kind, detect) in detectors {
            if on && let Some(end) = detect(text, start) {
                return Step::Found(kind, start..end);
            }
        }
        Step::Nothing
    }

    #[inline]
    fn punctuation(self, text: &Text, at: usize, before: [u8; 2]) -> Step {
        let found = |kind, end: Option<usize>| end.map(|end| Step::Found(kind, at..end));
        match text.at(at) {
            b'+' if self.phone
                && (!alphanumeric(before[1]) || text.literal(at, b"+86").is_some()) =>
            {
                found(Kind::Phone, numbers::international(text, at))
            }
            b'-' if self.secret => found(Kind::Secret, secrets::private_key(text, at)),
            b'[' => placeholder::parse(text, at)
                .map(|found| Step::Found(Kind::Placeholder(found.id), at..found.end)),
            b'\x1b' => terminal_escape(text, at).map(Step::Escape),
            b'\\' => string_escape(text, at).map(Step::Escape),
            b'%' => url_escape(text, at).map(Step::Escape),
            _ => None,
        }
        .unwrap_or(Step::Nothing)
    }
}

/// Whether neither a value nor an escape starts with this byte.
fn is_inert(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut index = 0;
        while index < table.len() {
            let byte = index as u8;
            let special = matches!(byte, b'+' | b'-' | b'[' | b'\x1b' | b'\\' | b'%');
            table[index] = !special && !byte.is_ascii_alphanumeric();
            index += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// Where the number starts, in a word that is one of [`NUMBER_LABELS`] and a number.
#[inline]
fn labelled_number(text: &Text, word: Range<usize>) -> Option<usize> {
    // Most words end in a letter, well before the input does.
    let bytes = text.slice(word.start, word.end);
    if !text.reaches_end(word.end) && !matches!(bytes.last(), Some(b'0'..=b'9' | b'X' | b'x')) {
        return None;
    }
    let label = NUMBER_LABELS.iter().find(|label| {
        label.bytes().zip(word.start..).all(|(byte, at)| text.at(at).to_ascii_lowercase() == byte)
    })?;
    Some(word.start + label.len())
}

/// The end of a sequence such as a colour's, whose last letter is not part of the next word.
fn terminal_escape(text: &Text, start: usize) -> Option<usize> {
    if !matches!(text.at(start + 1), b'[' | b'(') {
        return None;
    }
    let last = text.run(start + 2, 32, |byte| (0x20..0x40).contains(&byte));
    matches!(text.at(last), b'@'..=b'Z' | b'`'..=b'~').then_some(last + 1)
}

/// The end of `\n` or `\u7535`, as JSON spells what stands before a value.
fn string_escape(text: &Text, start: usize) -> Option<usize> {
    match text.at(start + 1) {
        b'n' | b'r' | b't' => Some(start + 2),
        b'u' => {
            let end = text.run(start + 2, 4, |byte| byte.is_ascii_hexdigit());
            (end == start + 6).then_some(end)
        }
        _ => None,
    }
}

/// The end of `%20` or `%3D`, as a URL spells the punctuation before a value.
fn url_escape(text: &Text, start: usize) -> Option<usize> {
    let escaped =
        matches!(text.at(start + 1), b'2' | b'3') && text.at(start + 2).is_ascii_hexdigit();
    escaped.then_some(start + 3)
}
