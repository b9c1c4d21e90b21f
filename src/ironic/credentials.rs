//! Passwords, `htpasswd` lines, and the digests that restart a pod when a Secret changes.

use std::collections::BTreeMap;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::Value;

const COST: u32 = 10;
/// Each step doubles the work, so checking a dearer hash could take hours. It is replaced unchecked.
const DEAREST_CHECKED: u32 = 15;
/// bcrypt ignores the rest.
const LONGEST_PASSWORD: usize = 72;

/// 32 random characters from `A-Za-z0-9-_`.
pub fn new_password() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow::anyhow!("the system gave no random bytes"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// The entries of a Secret, decoded. It has no `Debug`, so it cannot reach a log.
#[derive(Clone, Default, PartialEq)]
pub struct Data(pub BTreeMap<String, Vec<u8>>);

impl Data {
    pub fn of(secret: &Value) -> Self {
        let entries = secret["data"].as_object().into_iter().flatten();
        let decoded = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap_or_default()).unwrap_or_default();
        Self(entries.map(|(key, value)| (key.clone(), decoded(value))).collect())
    }

    pub fn to_json(&self) -> Value {
        self.0.iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect()
    }

    /// What the operator annotates pods with. Any other digest would restart every pod that it made.
    pub fn digest(&self) -> String {
        fnv(self.0.iter().flat_map(|(key, value)| [key.as_bytes(), value]))
    }

    /// Without the line end that `echo` and editors add.
    fn trimmed(&self, key: &str) -> &[u8] {
        let mut value = self.0.get(key).map_or(&[][..], Vec::as_slice);
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] | [rest @ .., b' ' | b'\t' | b'\r' | b'\n'] = value {
            value = rest;
        }
        value
    }

    /// The same entries with an `htpasswd` that fits the username and the password. One that already fits is kept,
    /// since a new salt would restart the pod. Slow by design.
    pub fn with_htpasswd(&self) -> Result<Self, String> {
        let (user, password) = (str::from_utf8(self.trimmed("username")).unwrap_or("?"), self.trimmed("password"));
        if user.is_empty() || password.is_empty() {
            return Err(format!("its {} is missing or empty", if user.is_empty() { "username" } else { "password" }));
        }
        let hash =
            str::from_utf8(self.trimmed("htpasswd")).ok().and_then(|line| line.strip_prefix(user)?.strip_prefix(':'));
        let is_cheap =
            |hash: &str| hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| parts.get_cost() <= DEAREST_CHECKED);
        if hash.is_some_and(|hash| is_cheap(hash) && bcrypt::verify(password, hash).unwrap_or(false)) {
            return Ok(self.clone());
        }
        if !user.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err("its username may hold only letters, digits, dashes and underscores".into());
        }
        if password.len() > LONGEST_PASSWORD {
            return Err(format!("its password is longer than {LONGEST_PASSWORD} bytes"));
        }
        let hash = bcrypt::hash_with_result(password, COST).map_err(|_| "its password cannot be hashed")?;
        let mut data = self.clone();
        data.0.insert("htpasswd".into(), format!("{user}:{}", hash.format_for_version(bcrypt::Version::TwoA)).into());
        Ok(data)
    }
}

/// 64-bit FNV-1a, as 16 hex digits.
pub fn fnv<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", parts.into_iter().flatten().fold(0xcbf2_9ce4_8422_2325, step))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(entries: &[(&str, &str)]) -> Data {
        Data(entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect())
    }

    #[test]
    fn the_digest_is_fnv_over_sorted_keys_and_values() {
        assert_eq!(data(&[]).digest(), "cbf29ce484222325");
        assert_eq!(data(&[("b", "ar"), ("f", "oo")]).digest(), fnv([&b"barfoo"[..]]));
        assert_eq!(data(&[("foo", "bar")]).digest(), "85944171f73967e8");
    }

    #[test]
    fn an_htpasswd_is_made_from_trimmed_values_and_then_kept_until_they_change() {
        let mut made = data(&[("username", "admin\r\n"), ("password", " secret\n")]).with_htpasswd().unwrap();
        let line = String::from_utf8(made.0["htpasswd"].clone()).unwrap();
        assert!(line.starts_with("admin:$2a$10$") && bcrypt::verify("secret", &line[6..]).unwrap());
        assert!(made.with_htpasswd().unwrap() == made);
        made.0.insert("password".into(), "other".into());
        assert_ne!(made.with_htpasswd().unwrap().0["htpasswd"], line.as_bytes());
    }

    #[test]
    fn a_hash_too_dear_to_check_is_replaced() {
        let dear = format!("admin:$2a$31${}", ".".repeat(53));
        let made = data(&[("username", "admin"), ("password", "x"), ("htpasswd", &dear)]).with_htpasswd().unwrap();
        assert!(made.0["htpasswd"].starts_with(b"admin:$2a$10$"));
    }

    #[test]
    fn bad_credentials_are_named_but_not_repeated() {
        let fault = |user, password| data(&[("username", user), ("password", password)]).with_htpasswd().err().unwrap();
        assert_eq!(fault(" \n", "x"), "its username is missing or empty");
        assert_eq!(fault("a", ""), "its password is missing or empty");
        assert_eq!(fault("a:b", "x"), "its username may hold only letters, digits, dashes and underscores");
        assert_eq!(fault("a", &"x".repeat(73)), "its password is longer than 72 bytes");
    }
}
