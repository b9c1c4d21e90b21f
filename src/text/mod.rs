//! Other people's text, made safe and short enough for a message, a log or a terminal.

mod nearest;

use std::borrow::Cow;

pub use nearest::{by_likeness, nearest};

/// Longer than any real name: the longest BIOS setting seen has 96 characters.
const LONGEST_EXCERPT: usize = 128;

/// Spells out control characters and those that reorder or hide text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hides = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    // The first test is the usual case, and much the quicker.
    if text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte)) || !text.contains(hides) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if hides(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// At most `bytes` of `text`, the closing ellipsis included.
pub fn shortened(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}...", &text[..text.floor_char_boundary(bytes.saturating_sub(3))]))
}

/// A name or value from outside, fit for one line of a message.
pub fn excerpt(text: &str) -> String {
    printable(&shortened(text, LONGEST_EXCERPT)).into_owned()
}

/// An [`excerpt`] in double quotes.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, LONGEST_EXCERPT))
}

/// `1 host`, `2 hosts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A duration as Go writes it: `5s`, `1m30s`, `250ms`.
pub fn go_duration(text: &str) -> Result<std::time::Duration, &'static str> {
    let duration = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative());
    duration.map(Into::into).ok_or("expected a duration such as 5s or 1m30s")
}

/// What a JSON decoding error says, without the value that serde quotes: it may be a secret.
pub fn json_fault(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = match text.rsplit_once(" at line ") {
        Some((fault, _position)) if error.is_data() => fault,
        _ => &text,
    };
    let found = text.strip_prefix("invalid type: ").or_else(|| text.strip_prefix("invalid value: "));
    let fault = match found.and_then(|found| found.rsplit_once(", expected ")) {
        Some((found, expected)) => {
            let found = found.split(['"', '`']).next().unwrap_or_default().trim_end();
            let expected = if expected.starts_with("struct ") { "a map" } else { expected };
            format!("expected {expected}, found {found}")
        }
        None => text.to_owned(),
    };
    printable(&shortened(&fault, 300)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\u{1b}[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
    }

    #[test]
    fn shortens_on_a_character_boundary() {
        assert_eq!(shortened("ééééé", 8), "éé...");
        assert_eq!(shortened("éééé", 8), "éééé");
    }

    #[test]
    fn a_decoding_error_does_not_repeat_the_value() {
        let error = serde_json::from_str::<u8>(r#""hunter2, expected more""#).unwrap_err();
        assert_eq!(json_fault(&error), "expected u8, found string");
    }
}
