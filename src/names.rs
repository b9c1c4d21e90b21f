//! Kubernetes' rules for names and labels.

/// What may name a namespace: up to 63 lower-case letters, digits and inner dashes.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_part(name)
}

/// What may name most objects: such parts joined by dots, up to 253 characters in all.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_part)
}

/// A label or annotation key: a name, after an optional subdomain and a slash.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Empty, or up to 63 letters and digits with inner dashes, dots and underscores.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, |c| c.is_ascii_alphanumeric(), "-_."))
}

fn is_dns_part(part: &str) -> bool {
    is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_word(word: &str, is_letter: fn(char) -> bool, inner: &str) -> bool {
    word.starts_with(is_letter) && word.ends_with(is_letter) && word.chars().all(|c| is_letter(c) || inner.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_kinds_of_name_apart() {
        let verdicts =
            |name: &str| [is_dns_label, is_dns_subdomain, is_label_key, is_label_value].map(|test| test(name));
        assert_eq!(verdicts("a-1"), [true, true, true, true]);
        assert_eq!(verdicts("a.b"), [false, true, true, true]);
        assert_eq!(verdicts("a.b/C_d"), [false, false, true, false]);
        assert_eq!(verdicts(""), [false, false, false, true]);
        assert_eq!(verdicts(&"a".repeat(64)), [false, true, false, false]);
        assert_eq!(verdicts("-a"), [false; 4]);
    }
}
