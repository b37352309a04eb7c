//! Phone numbers, national ids and bank cards. Each function gives the end of the value at `start`.

use super::text::{Text, alphanumeric, digit};

/// Whether a number can end here: it is neither the start of a longer word nor a decimal's whole part.
fn ends(text: &Text, end: usize) -> bool {
    let next = text.at(end);
    !(alphanumeric(next) || next == b'.' && digit(text.at(end + 1)))
}

/// Digit groups of the given sizes, with the same space or hyphen between them.
fn grouped(text: &Text, start: usize, sizes: &[usize]) -> Option<usize> {
    let mut end = start;
    let mut separator = None;
    for &size in sizes {
        if end > start {
            let byte = text.at(end);
            if !matches!(byte, b' ' | b'-') || *separator.get_or_insert(byte) != byte {
                return None;
            }
            end += 1;
        }
        if text.run(end, size, digit) != end + size {
            return None;
        }
        end += size;
    }
    ends(text, end).then_some(end)
}

/// A mainland mobile number: `13812345678`, `138 1234 5678`, or either after `0086`.
pub(super) fn mobile(text: &Text, start: usize) -> Option<usize> {
    let start = text.literal(start, b"0086").unwrap_or(start);
    if text.at(start) != b'1' || !(b'3'..=b'9').contains(&text.at(start + 1)) {
        return None;
    }
    grouped(text, start, &[11]).or_else(|| grouped(text, start, &[3, 4, 4]))
}

/// A number that starts with `+`: the most digit groups that give a possible length for its country.
pub(super) fn international(text: &Text, plus: usize) -> Option<usize> {
    let start = plus + 1;
    let lengths = match text.at(start) {
        b'1' | b'7' => 11..=11,
        b'8' if text.at(start + 1) == b'6' => 12..=13,
        b'2'..=b'9' => 8..=15,
        _ => return None,
    };
    // A line that a diff adds may start with a date or an address.
    if grouped(text, start, &[4, 2, 2]).is_some() && text.at(start + 4) == b'-' {
        return None;
    }
    let dots_allowed = text.run(start, 3, digit) < start + 3;
    let (mut at, mut digits, mut dots, mut best) = (start, 0, 0, None);
    loop {
        let end = text.run(at, 16, digit);
        digits += end - at;
        if end == at || digits > *lengths.end() {
            return best;
        }
        // With one dot it is a signed decimal.
        if lengths.contains(&digits) && dots != 1 && ends(text, end) {
            best = Some(end);
        }
        if digits == *lengths.end() {
            return best;
        }
        at = if dots_allowed && text.at(end) == b'.' {
            dots += 1;
            end + 1
        } else {
            let closed = text.run(end, 1, |byte| byte == b')');
            let spaced = text.run(closed, 1, |byte| matches!(byte, b' ' | b'-'));
            text.run(spaced, 1, |byte| byte == b'(')
        };
    }
}

/// A resident identity card number: region, birth date, serial and an ISO 7064 MOD 11-2 check character.
pub(super) fn national_id(text: &Text, start: usize) -> Option<usize> {
    if text.at(start) == b'0' || text.run(start, 17, digit) != start + 17 {
        return None;
    }
    let digits = text.slice(start, start + 17);
    let pair = |index: usize| (digits[index] - b'0') * 10 + digits[index + 1] - b'0';
    let dated = matches!((pair(6), pair(10), pair(12)), (18..=20, 1..=12, 1..=31));
    let sum = digits.iter().fold(0, |sum, byte| (sum + usize::from(byte - b'0')) * 2 % 11);
    let checked = text.at(start + 17).to_ascii_uppercase() == b"10X98765432"[sum];
    (dated && checked && ends(text, start + 18)).then_some(start + 18)
}

/// A card number, whole or grouped as printed, with an issuer's prefix and length and a Luhn check digit.
pub(super) fn bank_card(text: &Text, start: usize) -> Option<usize> {
    if !matches!(text.at(start), b'2'..=b'6' | b'9') {
        return None;
    }
    let is_card = |&end: &usize| issued(text.slice(start, end)) && luhn(text.slice(start, end));
    match text.run(start, 20, digit) - start {
        4 => [&[4, 4, 4, 4, 3][..], &[4, 4, 4, 4], &[4, 6, 5], &[4, 6, 4]]
            .into_iter()
            .find_map(|sizes| grouped(text, start, sizes).filter(is_card)),
        length @ 13..=19 => grouped(text, start, &[length]).filter(is_card),
        _ => None,
    }
}

/// One number in ten passes the Luhn check, so this is what tells a card from a timestamp or an id.
fn issued(number: &[u8]) -> bool {
    let length = number.iter().filter(|byte| byte.is_ascii_digit()).count();
    matches!(
        (number[0], number[1], length),
        (b'2', b'2'..=b'7', 16)
            | (b'3', b'4' | b'7', 15)
            | (b'3', b'0' | b'6' | b'8', 14)
            | (b'3', b'5', 16)
            | (b'4', _, 13 | 16 | 19)
            | (b'5', _, 16 | 19)
            | (b'6', _, 16..=19)
            | (b'9', b'5', 16 | 19)
    )
}

fn luhn(number: &[u8]) -> bool {
    let digits = number.iter().rev().filter(|byte| byte.is_ascii_digit());
    let sum: u32 = digits
        .zip([1, 2].into_iter().cycle())
        .map(|(byte, weight)| u32::from(byte - b'0') * weight)
        .map(|product| product / 10 + product % 10)
        .sum();
    sum.is_multiple_of(10)
}
