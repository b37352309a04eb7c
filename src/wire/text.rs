//! Showing a tool's text to a person.

/// Escapes what could move the cursor, start a line, hide or reorder text on a terminal or in a log.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let invisible = matches!(
            c,
            '\u{061c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
        );
        if c.is_control() || invisible {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// At most `most` characters of `text`, and a mark if there were more.
pub fn abridged(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// As a shell would need it, so that a reader sees where each word ends.
pub fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+%".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Why there is no such `program`, if that is a whole command line given as one word.
pub(crate) fn misquoted(program: &str) -> Option<&'static str> {
    let (first, rest) = program.split_once(char::is_whitespace)?;
    (!first.contains('/') || !rest.contains('/') || rest.starts_with(['-', '/', '.'])).then_some(
        "a program runs without a shell, so all of this was taken for its name; drop the quotes, or put sh -c first",
    )
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn controls_are_escaped_and_words_are_kept() {
        assert_eq!(printable("沙箱 a\n\x1b[2J\u{202e}"), "沙箱 a\\n\\u{1b}[2J\\u{202e}");
    }
}
