//! Writes YAML that kubectl reads back unchanged. A YAML 1.2 writer would leave `On` and `1_000` unquoted.

use std::fmt::Write;

use serde_json::Value;

use super::{Content, scalar};

/// Maps are written as blocks down to `block_depth`, and everything else on one line.
pub fn to_yaml(document: &Value, block_depth: usize) -> String {
    let mut text = String::new();
    block(&mut text, document, 0, block_depth);
    format!("{}\n", text.trim_start())
}

fn block(text: &mut String, value: &Value, depth: usize, block_depth: usize) {
    match value {
        Value::Object(entries) if depth < block_depth && !entries.is_empty() => {
            for (key, value) in entries {
                let _ = write!(text, "\n{}{}:", "  ".repeat(depth), yaml_word(key));
                block(text, value, depth + 1, block_depth);
            }
        }
        _ => _ = write!(text, " {}", flow(value)),
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => yaml_word(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{}: {}", yaml_word(key), flow(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        _ => value.to_string(),
    }
}

/// A string as it must be written: bare if it is a plain word, and otherwise quoted, in ASCII.
pub fn yaml_word(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && matches!(scalar::resolve(text.into()), Ok(Content::Text(_)));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::documents::Source;

    proptest! {
        #![proptest_config(harness::seeded(512))]

        #[test]
        fn any_string_comes_back_unchanged(text in "(?s)On|y|null|010|1_0|<<|[a-z:# -]{0,4}|.{0,6}") {
            let document = json!({"a": {&text: {&text: [text, 1]}, "empty": {}}, "b": text});
            let mut read = Vec::new();
            Source::new(String::new(), to_yaml(&document, 2)).for_each_object(|object| read.push(object)).unwrap();
            prop_assert_eq!(read, [document]);
        }
    }
}
