//! What the controller keeps of each host: a few hundred bytes, where the objects have tens of thousands.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::{
    cluster::{Condition, Key},
    firmware::api::{Annotations, Current, Wanted},
    json::{Text, null_as_default},
};

/// A BareMetalHost.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WholeHost")]
pub struct Host {
    /// Its node in Ironic. `None` while it is unregistered, unmanaged, detached or paused: then it is left alone.
    pub node: Option<String>,
    pub vendor: String,
    pub model: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WholeHost {
    metadata: HostMetadata,
    status: HostStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostMetadata {
    annotations: HostAnnotations,
}

#[derive(Default, Deserialize)]
struct HostAnnotations {
    #[serde(rename = "baremetalhost.metal3.io/detached")]
    detached: Option<IgnoredAny>,
    #[serde(rename = "baremetalhost.metal3.io/paused")]
    paused: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HostStatus {
    operational_status: String,
    provisioning: Provisioning,
    hardware: Option<Hardware>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Provisioning {
    #[serde(rename = "ID")]
    id: String,
    state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hardware {
    system_vendor: SystemVendor,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SystemVendor {
    manufacturer: String,
    product_name: String,
}

impl From<WholeHost> for Host {
    fn from(WholeHost { metadata, status }: WholeHost) -> Self {
        let is_left_alone = metadata.annotations.detached.or(metadata.annotations.paused).is_some()
            || status.operational_status == "detached"
            || matches!(&*status.provisioning.state, "" | "unmanaged");
        let SystemVendor { manufacturer, product_name } = status.hardware.unwrap_or_default().system_vendor;
        let node = Some(status.provisioning.id).filter(|id| !id.is_empty() && !is_left_alone);
        Self { node, vendor: manufacturer, model: product_name }
    }
}

/// A HostFirmwareSettings.
#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub generation: i64,
    pub wanted: Wanted<'static>,
    pub allow_booleans: bool,
    /// The schema that its annotation names.
    pub reference: Option<String>,
    pub status: Option<Status>,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Status {
    pub conditions: Vec<Condition>,
    pub schema: Option<Key>,
    /// The current values of the wanted settings only.
    pub current: Current<'static>,
    /// Stands for all the current values. `None` if there are none.
    pub digest: Option<Digest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digest(u64);

impl Digest {
    /// Leaves out `passwords`, a sorted list of names.
    pub fn of(current: &Current, passwords: &[String]) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        for (name, value) in current.iter() {
            if passwords.binary_search_by(|password| password.as_str().cmp(name)).is_err() {
                (name, value).hash(&mut hasher);
            }
        }
        (!current.is_empty()).then(|| Self(hasher.finish()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct WholeSettings<'a> {
    metadata: SettingsMetadata<'a>,
    spec: SettingsSpec<'a>,
    pub status: Option<WholeStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct SettingsMetadata<'a> {
    generation: i64,
    annotations: Annotations<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct SettingsSpec<'a> {
    settings: Wanted<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct WholeStatus<'a> {
    #[serde(deserialize_with = "null_as_default")]
    conditions: Vec<Condition>,
    schema: Option<Key>,
    pub settings: Current<'a>,
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let WholeSettings { metadata, spec, status } = WholeSettings::deserialize(deserializer)?;
        let status = status.map(|WholeStatus { conditions, schema, settings }| {
            let current_of =
                |(name, _): (&str, _)| Some((name.to_owned(), Text(settings.get(name)?.to_string().into())));
            let current = spec.settings.iter().filter_map(current_of).collect();
            Status { conditions, schema, current, digest: Digest::of(&settings, &[]) }
        });
        Ok(Self {
            generation: metadata.generation,
            wanted: spec.settings.iter().map(|(name, value)| (name.to_owned(), value.to_static())).collect(),
            allow_booleans: metadata.annotations.allow_booleans(),
            reference: metadata.annotations.schema.map(|name| name.to_string()),
            status,
        })
    }
}

impl Settings {
    pub fn schema(&self) -> Option<&Key> {
        self.status.as_ref()?.schema.as_ref()
    }

    pub fn digest(&self) -> Option<Digest> {
        self.status.as_ref()?.digest
    }
}
