//! The fields of machines and records that we read or write.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Deserializer};

use crate::{
    cluster::{Kind, MetadataWith},
    digest::digest,
    json::{SortedMap, Text, null_as_default},
    names::{is_dns_subdomain, is_label_value},
    text::excerpt,
};

pub const RECORD: Kind = Kind::new("csi-baremetal.dell.com", "v1", "Node", "nodes").cluster_scoped();
pub const RECORD_PREFIX: &str = "csibmnode-";
pub const FINALIZER: &str = "dell.emc.csi/csibmnode-cleanup";
/// As an annotation it is ours to write. As a label it is the kubelet's, and volumes are pinned to it.
pub const ID: &str = "nodes.csi-baremetal.dell.com/uuid";
/// On a machine whose record was deleted, so that it gets no new one.
pub const RELEASED: &str = "portcullis/node-id-released";

pub const HOSTNAME: &str = "Hostname";
pub const INTERNAL_IP: &str = "InternalIP";
pub const ADDRESS_TYPES: [&str; 5] = [HOSTNAME, INTERNAL_IP, "ExternalIP", "InternalDNS", "ExternalDNS"];

pub const ID_SHAPE: &str = "up to 63 lower-case letters, digits, and inner dashes or dots";

/// Whether it fits both in a record's name and in the topology label.
pub fn is_usable_id(id: &str) -> bool {
    is_dns_subdomain(id) && is_label_value(id)
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(deserialize_with = "address_type")]
    pub r#type: Cow<'static, str>,
    pub address: Box<str>,
}

fn address_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cow<'static, str>, D::Error> {
    Text::deserialize(deserializer).map(|name| shared_type(&name))
}

fn shared_type(name: &str) -> Cow<'static, str> {
    ADDRESS_TYPES.into_iter().find(|known| *known == name).map_or_else(|| name.to_owned().into(), Cow::from)
}

impl Address {
    pub fn is(&self, r#type: &str) -> bool {
        *self.r#type == *r#type
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", excerpt(&self.r#type), excerpt(&self.address))
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WholeRecord")]
pub struct Record {
    pub name: Arc<str>,
    pub is_terminating: bool,
    /// What its finalizers should be, if they are not: ours belongs there until the record is deleted.
    pub due_finalizers: Option<Box<[String]>>,
    pub spec: RecordSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WholeRecord {
    metadata: MetadataWith,
    #[serde(deserialize_with = "null_as_default")]
    spec: RecordSpec,
}

impl From<WholeRecord> for Record {
    fn from(WholeRecord { metadata, spec }: WholeRecord) -> Self {
        let is_terminating = metadata.is_terminating();
        let due_finalizers = metadata.finalizers_with(FINALIZER, !is_terminating).map(Into::into);
        Self { name: metadata.name.into(), is_terminating, due_finalizers, spec }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RecordSpec {
    #[serde(rename = "UUID", deserialize_with = "null_as_default")]
    pub id: Arc<str>,
    /// One of each type, in order of type.
    #[serde(rename = "Addresses", deserialize_with = "by_type")]
    pub addresses: Box<[Arc<Address>]>,
}

fn by_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<[Arc<Address>]>, D::Error> {
    let entries = null_as_default::<_, SortedMap<Option<Box<str>>>>(deserializer)?.into_entries();
    Ok(entries
        .filter_map(|(r#type, address)| Some(Arc::new(Address { r#type: shared_type(&r#type), address: address? })))
        .collect())
}

impl RecordSpec {
    pub fn address(&self, r#type: &str) -> Option<&Arc<Address>> {
        self.addresses.iter().find(|address| address.is(r#type))
    }

    /// The address that others are least likely to share. Whatever holds all the addresses holds this one.
    pub fn anchor(&self) -> Option<&Arc<Address>> {
        self.address(HOSTNAME).or(self.address(INTERNAL_IP)).or(self.addresses.first())
    }

    /// A full match: it has addresses, and each is among `others`.
    pub fn is_within(&self, others: &[Arc<Address>]) -> bool {
        !self.addresses.is_empty() && self.addresses.iter().all(|address| others.contains(address))
    }
}

/// A few hundred bytes of a Node's tens of thousands. A heartbeat changes none of them.
#[derive(Debug, PartialEq)]
pub struct Machine {
    pub addresses: Box<[Arc<Address>]>,
    pub topology_label: Option<Arc<str>>,
    pub id: Option<Arc<str>>,
    pub is_released: bool,
    /// Digests of key and value, since they are only compared with the selector.
    labels: Box<[u64]>,
    /// The annotations that could hold an external ID, each as a line: the key's digest, and the value.
    annotations: Box<str>,
}

impl Machine {
    pub fn has_label(&self, key: &str, value: &str) -> bool {
        self.labels.contains(&digest((key, value)))
    }

    pub fn external_id(&self, key: &str) -> Option<Arc<str>> {
        let start = line_start(key);
        self.annotations.lines().find_map(|line| line.strip_prefix(&start)).map(Arc::from)
    }
}

fn line_start(key: &str) -> String {
    format!("{:016x}", digest(key))
}

impl<'de> Deserialize<'de> for Machine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        type Texts<'a> = SortedMap<'a, Text<'a>>;

        #[derive(Deserialize)]
        struct Node<'a> {
            #[serde(borrow)]
            metadata: MetadataWith<Texts<'a>, Texts<'a>>,
            #[serde(default, deserialize_with = "null_as_default")]
            status: Status,
        }

        #[derive(Default, Deserialize)]
        struct Status {
            #[serde(default, deserialize_with = "null_as_default")]
            addresses: Box<[Arc<Address>]>,
        }

        let Node { metadata: MetadataWith { labels, annotations, .. }, status } = Node::deserialize(deserializer)?;
        let ids = annotations.iter().filter(|(_, value)| is_dns_subdomain(value) || is_label_value(value));
        Ok(Self {
            addresses: status.addresses,
            topology_label: labels.get(ID).map(|id| Arc::from(&**id)),
            id: annotations.get(ID).map(|id| Arc::from(&**id)),
            is_released: annotations.get(RELEASED).is_some(),
            labels: labels.iter().map(|(key, value)| digest((key, &**value))).collect(),
            annotations: ids.map(|(key, value)| line_start(key) + value + "\n").collect(),
        })
    }
}
