//! What an unquoted word means to kubectl, which follows YAML 1.1: `On` is true, and `010` is 8.

use std::borrow::Cow;

use serde_json::Number;

use super::Content;

pub fn resolve(word: Cow<'_, str>) -> Result<Content<'_>, &'static str> {
    Ok(match &*word {
        "" | "~" | "null" | "Null" | "NULL" => Content::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Content::Boolean(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Content::Boolean(false),
        _ if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) || word.starts_with("._") => {
            Content::Text(word)
        }
        text if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(without_sign(text), ".inf" | ".Inf" | ".INF") => {
            return Err("JSON has no such number; quote it");
        }
        _ => {
            let digits = word.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).map_or(Content::Text(word), Content::Number)
        }
    })
}

fn without_sign(word: &str) -> &str {
    word.strip_prefix(['+', '-']).unwrap_or(word)
}

fn integer(word: &str) -> Option<Number> {
    let unsigned = without_sign(word);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if word.starts_with('-') { 0i64.checked_sub_unsigned(magnitude).map(Number::from) } else { Some(magnitude.into()) }
}

/// A whole number is sent without its fraction, so `1.0` and `1e3` arrive as integers.
fn float(word: &str) -> Option<Number> {
    let number = word.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    if is_whole { Some((number as i64).into()) } else { Number::from_f64(number) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_mean_what_they_mean_to_kubectl() {
        let cases = json!({
            "y": true, "On": true, "NO": false, "oFF": "oFF", "~": null, "0755": 493, "0o17": 15, "089": 89,
            "1_000": 1000, "1e3": 1000, "0x1F": 31, "1.10": 1.1, "1.0": 1, "-0b11": -3, "1:30": "1:30", "-": "-",
            "2027-01-02": "2027-01-02", "-inf": "-inf", "0x": "0x", "0x+1": "0x+1", "4294967295": 4294967295u32,
        });
        for (word, meaning) in cases.as_object().unwrap() {
            let node = crate::documents::Node { content: resolve(word.into()).unwrap(), span: 0..0 };
            assert_eq!(node.to_value(), *meaning, "{word}");
        }
        assert!(resolve("-.inf".into()).is_err());
    }
}
