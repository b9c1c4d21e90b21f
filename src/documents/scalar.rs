//! What an unquoted word means to kubectl, which follows YAML 1.1: `On` is true, and `010` is 8.

use serde_json::Value;

/// `None` for the infinities and NaN, which JSON cannot hold.
pub fn resolve(word: &str) -> Option<Value> {
    Some(match word {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(without_sign(word), ".inf" | ".Inf" | ".INF") => return None,
        _ if word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = word.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or_else(|| word.into())
        }
        _ => word.into(),
    })
}

fn without_sign(word: &str) -> &str {
    word.strip_prefix(['+', '-']).unwrap_or(word)
}

fn integer(word: &str) -> Option<Value> {
    let unsigned = without_sign(word);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if word.starts_with('-') { 0i64.checked_sub_unsigned(magnitude).map(Value::from) } else { Some(magnitude.into()) }
}

/// A whole number is sent without its fraction, so `1.0` and `1e3` arrive as integers.
fn float(word: &str) -> Option<Value> {
    let number = word.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if is_whole { (number as i64).into() } else { number.into() })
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
            assert_eq!(resolve(word).as_ref(), Some(meaning), "{word}");
        }
        assert_eq!(resolve("-.inf"), None);
    }
}
