//! The flags and variables of this family, under ironic-standalone-operator's names.

use std::collections::BTreeMap;

use anyhow::{Context as _, anyhow, bail};

use super::{
    api::{DatabaseSpec, Spec, given},
    version::{DOWNLOADER_IMAGE, KEEPALIVED_IMAGE, MARIADB_IMAGE, Release},
};
use crate::text::quoted;

const GATES: [&str; 4] = ["HighAvailability", "Overrides", "AllAlpha", "AllBeta"];

/// Our variables, and their names in the ramdisk downloader.
const DOWNLOADER_VARIABLES: [(&str, &str); 6] = [
    ("IPA_BASEURI", "IPA_BASEURI"),
    ("IPA_FLAVOR", "IPA_FLAVOR"),
    ("IPA_ARCH", "IPA_ARCH"),
    ("IPA_HTTPS_PROXY", "HTTPS_PROXY"),
    ("IPA_HTTP_PROXY", "HTTP_PROXY"),
    ("IPA_NO_PROXY", "NO_PROXY"),
];

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Ironic", about = None, long_about = None)]
#[group(skip)]
pub struct RuleFlags {
    /// Name=true or Name=false, for HighAvailability, Overrides or AllBeta. Merged over $FEATURE_GATES [default: all off]
    #[arg(long, value_name = "LIST")]
    pub feature_gates: Vec<String>,
    /// The version of an Ironic that names none [default: latest, or what an adopted one runs]
    #[arg(long, value_name = "VERSION", env = "IRONIC_VERSION")]
    pub ironic_version: Option<String>,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Ironic", about = None, long_about = None)]
#[group(skip)]
pub struct ControllerFlags {
    /// The image for the version of --ironic-version
    #[arg(long, value_name = "IMAGE", env = "IRONIC_IMAGE")]
    pub ironic_image: Option<String>,
    /// The image that downloads the agent
    #[arg(long, value_name = "IMAGE", env = "RAMDISK_DOWNLOADER_IMAGE")]
    pub ramdisk_downloader_image: Option<String>,
    /// The image of keepalived
    #[arg(long, value_name = "IMAGE", env = "KEEPALIVED_IMAGE")]
    pub keepalived_image: Option<String>,
    /// The image of an IronicDatabase that names none
    #[arg(long, value_name = "IMAGE", env = "MARIADB_IMAGE")]
    pub mariadb_image: Option<String>,
    /// Appended after .svc in the names of Services
    #[arg(long, value_name = "DOMAIN", env = "CLUSTER_DOMAIN")]
    pub cluster_domain: Option<String>,
}

/// What changes a verdict.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub allows_high_availability: bool,
    pub allows_overrides: bool,
    pub default_release: &'static Release,
    /// Whether `--ironic-version` was given.
    pub names_a_version: bool,
}

impl Policy {
    pub fn new(flags: RuleFlags) -> anyhow::Result<Self> {
        let lists: Vec<String> = std::env::var("FEATURE_GATES").into_iter().chain(flags.feature_gates).collect();
        let entries = lists.iter().flat_map(|list| list.split(',')).filter(|entry| !entry.trim().is_empty());
        let gates: BTreeMap<&str, bool> =
            entries.map(gate).collect::<anyhow::Result<_>>().context("--feature-gates")?;
        let is_on = |name| gates.get(name).or(gates.get("AllBeta")) == Some(&true);
        let default_release = Release::find(first_given("", &flags.ironic_version, "latest"), false)
            .map_err(|problem| anyhow!("--ironic-version: {problem}; {}", Release::choices()))?;
        Ok(Self {
            allows_high_availability: is_on("HighAvailability"),
            allows_overrides: is_on("Overrides"),
            default_release,
            names_a_version: flags.ironic_version.as_deref().and_then(given).is_some(),
        })
    }

    pub fn release(&self, spec: &Spec) -> Result<&'static Release, String> {
        given(&spec.version)
            .map_or(Ok(self.default_release), |text| Release::find(text, !spec.database_name.is_empty()))
    }
}

fn gate(entry: &str) -> anyhow::Result<(&str, bool)> {
    let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
    let name = name.trim();
    if !GATES.contains(&name) {
        bail!("there is no gate {}; possible gates: {}", quoted(name), GATES.join(", "));
    }
    match value.trim() {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok((name, true)),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok((name, false)),
        _ => bail!("write {name}=true or {name}=false"),
    }
}

/// What the controllers are told.
pub struct Settings {
    pub policy: Policy,
    flags: ControllerFlags,
    pub downloader_variables: Vec<(&'static str, String)>,
}

impl Settings {
    pub fn new(policy: Policy, flags: ControllerFlags) -> Self {
        let read = |(ours, theirs): (&str, &'static str)| Some((theirs, std::env::var(ours).ok()?));
        Self { policy, flags, downloader_variables: DOWNLOADER_VARIABLES.into_iter().filter_map(read).collect() }
    }

    /// The flag's image serves a spec that names no version, or the default one.
    pub fn ironic_image<'a>(&'a self, spec: &'a Spec, release: &Release) -> &'a str {
        let flag = if spec.version.is_empty() || release == self.policy.default_release {
            &self.flags.ironic_image
        } else {
            &None
        };
        first_given(&spec.images.ironic, flag, release.image)
    }

    pub fn downloader_image<'a>(&'a self, spec: &'a Spec) -> &'a str {
        first_given(&spec.images.deploy_ramdisk_downloader, &self.flags.ramdisk_downloader_image, DOWNLOADER_IMAGE)
    }

    pub fn keepalived_image<'a>(&'a self, spec: &'a Spec) -> &'a str {
        first_given(&spec.images.keepalived, &self.flags.keepalived_image, KEEPALIVED_IMAGE)
    }

    pub fn mariadb_image<'a>(&'a self, spec: &'a DatabaseSpec) -> &'a str {
        first_given(&spec.image, &self.flags.mariadb_image, MARIADB_IMAGE)
    }

    pub fn service_host(&self, service: &str, namespace: &str) -> String {
        let domain = first_given("", &self.flags.cluster_domain, "");
        let dot = if domain.is_empty() || domain.starts_with('.') { "" } else { "." };
        format!("{service}.{namespace}.svc{dot}{domain}")
    }
}

fn first_given<'a>(field: &'a str, flag: &'a Option<String>, default: &'a str) -> &'a str {
    given(field).or(flag.as_deref().and_then(given)).unwrap_or(default)
}
