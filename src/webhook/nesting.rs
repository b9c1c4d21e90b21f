//! The limit on nesting. serde_json has its own for what it decodes, but none for what it skips.

/// serde_json's limit, so that skipped and decoded fields are treated alike.
const DEEPEST: usize = 128;

/// The body as text, if it is UTF-8 and within the limit.
pub fn readable(body: &[u8]) -> Result<&str, String> {
    let json = str::from_utf8(body).map_err(|error| error.to_string())?;
    if too_deep(json) { Err(format!("the JSON nests deeper than {DEEPEST} levels")) } else { Ok(json) }
}

/// Whether `json` nests deeper than [`DEEPEST`].
///
/// The first pass counts brackets a block at a time, blind to strings, at a small part of the cost of parsing. Only
/// what it suspects is read byte by byte. Closing brackets inside strings can hide depth from it, which is harmless:
/// skipping needs no stack.
fn too_deep(json: &str) -> bool {
    let mut depth = 0usize;
    let suspect = json.as_bytes().chunks(96).any(|block| {
        let (mut opened, mut closed) = (0u8, 0u8);
        for byte in block {
            // Setting this bit turns square brackets into curly ones.
            opened += u8::from(byte | 0x20 == b'{');
            closed += u8::from(byte | 0x20 == b'}');
        }
        let peak = depth + usize::from(opened);
        depth = peak.saturating_sub(usize::from(closed));
        peak > DEEPEST
    });
    suspect && exactly_too_deep(json)
}

fn exactly_too_deep(json: &str) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    json.bytes().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEEPEST
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_exact() {
        let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        assert!(!too_deep(&nested(DEEPEST)));
        assert!(too_deep(&nested(DEEPEST + 1)));
    }

    #[test]
    fn brackets_in_a_string_are_not_nesting() {
        assert!(!too_deep(&format!(r#"{{"a":"\"{}"}}"#, "[".repeat(1000))));
    }
}
