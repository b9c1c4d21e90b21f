//! What a setting's name tells of its value. Vendors mark few of their secrets, and few of their serial numbers.

use super::schema::{Rule, Type};

const SECRET_ANYWHERE: [&str; 8] =
    ["password", "passwd", "passphrase", "passcode", "secret", "token", "credential", "pwd"];
/// These are also parts of harmless words, such as `Bypass` and `Mapping`.
const SECRET_WORDS: [&str; 11] =
    ["key", "keys", "pass", "pin", "psk", "psw", "pw", "salt", "hash", "epoch", "community"];

const UNIQUE_ANYWHERE: [&str; 12] = [
    "serialn",
    "servicetag",
    "assettag",
    "uuid",
    "macaddr",
    "hostname",
    "servername",
    "initiatorname",
    "iscsiname",
    "datetime",
    "ipv4addr",
    "v6addr",
];
const UNIQUE_WORDS: [&str; 9] = ["ppin", "mac", "ip", "guid", "wwn", "wwpn", "wwnn", "iqn", "sn"];

/// BMO's only test for a password. It keeps such a setting out of status and schemas, and refuses to set it.
pub fn is_named_password(name: &str) -> bool {
    name.contains("Password")
}

/// Whether a value must never be printed. A list of choices holds no key or PIN, whatever it is called.
pub fn suggests_secret(name: &str, kind: &Type) -> bool {
    let is_choice = matches!(kind, Type::Enumeration | Type::Boolean);
    *kind == Type::Password || mentions(name, &SECRET_ANYWHERE, if is_choice { &[] } else { &SECRET_WORDS })
}

/// Whether a message may repeat a value. Any String may be a secret, and so may a value of unknown type.
pub fn is_showable(name: &str, kind: &Type) -> bool {
    matches!(kind, Type::Enumeration | Type::Integer | Type::Boolean) && !suggests_secret(name, kind)
}

/// Whether no two machines should agree on it.
pub fn is_unique(name: &str, rule: &Rule) -> bool {
    let is_choice = matches!(rule.attribute_type, Type::Enumeration | Type::Boolean);
    rule.unique == Some(true) || (!is_choice && mentions(name, &UNIQUE_ANYWHERE, &UNIQUE_WORDS))
}

fn mentions(name: &str, anywhere: &[&str], whole: &[&str]) -> bool {
    let letters: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    anywhere.iter().any(|part| letters.contains(part))
        || words(name).any(|word| whole.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

/// `KMSKey_2a` has the words `KMS`, `Key` and `a`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).flat_map(|run| {
        let is_lower = |index: usize| run.as_bytes().get(index).is_some_and(u8::is_ascii_lowercase);
        let starts_word = move |index: &usize| !is_lower(*index) && (is_lower(index - 1) || is_lower(index + 1));
        let ends = (1..run.len()).filter(starts_word).chain([run.len()]);
        ends.scan(0, move |start, end| Some(&run[std::mem::replace(start, end)..end]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_secrets_from_names_that_only_look_like_them() {
        for name in
            ["IscsiDev1Con1ChapSecret", "SETUP_PASSWD", "KMSKey_2a", "BootPIN", "WifiPsk", "AdminPass", "api-token"]
        {
            assert!(suggests_secret(name, &Type::String), "{name}");
        }
        for name in ["TpmPpiBypassClear", "MemoryMapping", "KeyboardLayout", "SpinUpDelay", "Passthrough", "", "é"] {
            assert!(!suggests_secret(name, &Type::String), "{name}");
        }
        assert!(!suggests_secret("PuttyKeyPad", &Type::Enumeration) && suggests_secret("Setup001", &Type::Password));
    }

    #[test]
    fn tells_identities_from_settings() {
        let is_unique = |name| is_unique(name, &Rule::default());
        for name in ["SystemServiceTag", "Proc1PPIN", "Slot1_PermanentMACAddress", "HttpDev1Ip", "Serial_Number"] {
            assert!(is_unique(name), "{name}");
        }
        for name in ["SerialPortAddress", "SystemBiosVersion", "MachineCheck", "ChipAddress", "PortMapping"] {
            assert!(!is_unique(name), "{name}");
        }
    }
}
