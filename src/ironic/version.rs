//! The versions of Ironic, and their images.

use std::fmt;

use crate::text::quoted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Numbered(u32, u32),
    Latest,
}

#[derive(Debug, PartialEq)]
pub struct Release {
    pub version: Version,
    pub image: &'static str,
    pub has_extra_ranges: bool,
    /// Retired, except for an Ironic that links to an IronicDatabase: no later operator could upgrade those.
    pub only_when_linked: bool,
}

const fn release(version: Version, image: &'static str) -> Release {
    Release { version, image, has_extra_ranges: true, only_when_linked: false }
}

/// A new version of Ironic is one more row.
const RELEASES: &[Release] = &[
    Release {
        has_extra_ranges: false,
        only_when_linked: true,
        ..release(Version::Numbered(29, 0), "quay.io/metal3-io/ironic:release-29.0")
    },
    Release { has_extra_ranges: false, ..release(Version::Numbered(35, 0), "quay.io/metal3-io/ironic:release-35.0") },
    release(Version::Numbered(37, 0), "quay.io/metal3-io/ironic:release-37.0"),
    release(Version::Numbered(38, 0), "quay.io/metal3-io/ironic:release-38.0"),
    release(Version::Latest, "quay.io/metal3-io/ironic:latest"),
];

pub const DOWNLOADER_IMAGE: &str = "quay.io/metal3-io/ironic-ipa-downloader:latest";
pub const KEEPALIVED_IMAGE: &str = "quay.io/metal3-io/keepalived:latest";
pub const MARIADB_IMAGE: &str = "quay.io/metal3-io/mariadb:latest";

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        if text == "latest" {
            return Some(Self::Latest);
        }
        let (major, minor) = text.split_once('.')?;
        let number = |text: &str| u32::try_from(text.parse::<i64>().ok()?).ok();
        Some(Self::Numbered(number(major).filter(|major| *major > 0)?, number(minor)?))
    }

    /// `latest` is whatever was newest when it was pulled, so any number may follow it.
    pub fn is_downgrade_from(self, installed: Self) -> bool {
        installed != Self::Latest && self < installed
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Numbered(major, minor) => write!(f, "{major}.{minor}"),
            Self::Latest => f.write_str("latest"),
        }
    }
}

impl Release {
    /// An error says what is wrong with the text.
    pub fn find(text: &str, is_linked: bool) -> Result<&'static Self, String> {
        let version = Version::parse(text).ok_or_else(|| format!("{} is not MAJOR.MINOR or latest", quoted(text)))?;
        let found =
            RELEASES.iter().find(|release| release.version == version && (is_linked || !release.only_when_linked));
        found.ok_or_else(|| format!("version {version} is not supported"))
    }

    /// The fix for a version that was not found.
    pub fn choices() -> String {
        let supported = RELEASES.iter().filter(|release| !release.only_when_linked);
        let names: Vec<String> = supported.map(|release| release.version.to_string()).collect();
        format!("supported versions are {}", names.join(", "))
    }
}
