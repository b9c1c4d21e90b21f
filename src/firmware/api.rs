//! The fields of Metal3's objects that the rules read.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::schema::Schema;
use crate::{
    cluster::{Key, Kind, OwnerReference},
    json::{Object, SortedMap, Text, null_as_default},
};

pub const HOST: Kind = Kind::new("metal3.io", "v1alpha1", "BareMetalHost", "baremetalhosts");
pub const SETTINGS: Kind = Kind::new("metal3.io", "v1alpha1", "HostFirmwareSettings", "hostfirmwaresettings");
pub const SCHEMA: Kind = Kind::new("metal3.io", "v1alpha1", "FirmwareSchema", "firmwareschemas");

pub const SCHEMA_ANNOTATION: &str = "portcullis/schema";
pub const BOOLEANS_ANNOTATION: &str = "portcullis/allow-booleans";

/// `spec.settings`.
pub type Wanted<'a> = SortedMap<'a, Value<'a>>;
/// `status.settings`.
pub type Current<'a> = SortedMap<'a, Text<'a>>;

/// A HostFirmwareSettings. A submitted one's status is never believed, so by default it is skipped.
#[derive(Debug, Deserialize)]
#[serde(bound = "'de: 'a, S: Deserialize<'de> + Default")]
pub struct HostSettings<'a, S = IgnoredAny> {
    #[serde(default, deserialize_with = "null_as_default")]
    metadata: Object<Metadata<'a>>,
    spec: Option<Object<Spec<'a>>>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: Object<S>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Metadata<'a> {
    generation: Option<i64>,
    #[serde(deserialize_with = "null_as_default")]
    annotations: Object<Annotations<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Annotations<'a> {
    #[serde(rename = "portcullis/schema")]
    pub schema: Option<Text<'a>>,
    #[serde(rename = "portcullis/allow-booleans")]
    allow_booleans: Option<Text<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Spec<'a> {
    #[serde(deserialize_with = "null_as_default")]
    settings: Wanted<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "'de: 'a, C: Deserialize<'de> + Default")]
pub struct Status<'a, C = IgnoredAny> {
    /// Admission has no use for them.
    pub conditions: C,
    #[serde(deserialize_with = "null_as_default")]
    pub settings: Current<'a>,
    pub schema: Option<Key>,
}

impl<'a, S> HostSettings<'a, S> {
    pub fn wanted(&self) -> &Wanted<'a> {
        static NOTHING: Wanted = SortedMap::new();
        self.spec.as_ref().map_or(&NOTHING, |spec| &spec.settings)
    }

    pub fn generation(&self) -> Option<i64> {
        self.metadata.generation
    }

    pub fn annotations(&self) -> &Annotations<'a> {
        &self.metadata.annotations
    }
}

impl<'a, C> HostSettings<'a, Status<'a, C>> {
    /// Its status, if the machine has been read.
    pub fn reading(&self) -> Option<&Status<'a, C>> {
        Some(&*self.status).filter(|status| !status.settings.is_empty())
    }
}

impl Annotations<'_> {
    pub fn allow_booleans(&self) -> bool {
        self.allow_booleans.as_deref() == Some("true")
    }
}

/// A FirmwareSchema.
#[derive(Debug, PartialEq, Deserialize)]
pub struct FirmwareSchema {
    #[serde(default)]
    pub metadata: SchemaMetadata,
    #[serde(default)]
    pub spec: SchemaSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchemaMetadata {
    #[serde(deserialize_with = "null_as_default")]
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchemaSpec {
    pub schema: Schema,
    #[serde(deserialize_with = "null_as_default")]
    pub hardware_vendor: String,
    #[serde(deserialize_with = "null_as_default")]
    pub hardware_model: String,
}

/// A wanted value. BMO passes numbers and strings to Ironic as they are, so the difference matters.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    Number(i128),
    /// Something that the API server does not store.
    Unfit(Unfit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unfit {
    Null,
    Boolean,
    Float,
    Collection,
}

impl Value<'_> {
    pub fn to_static(&self) -> Value<'static> {
        match self {
            Self::Text(text) => Value::Text(text.to_string().into()),
            Self::Number(number) => Value::Number(*number),
            Self::Unfit(unfit) => Value::Unfit(*unfit),
        }
    }

    /// As it is compared with status.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Number(number) => number.to_string().into(),
            Self::Unfit(_) => Cow::Borrowed(""),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Value<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or an integer")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Value::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Value::Number(number.into()))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(Value::Unfit(Unfit::Float))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(Value::Unfit(Unfit::Boolean))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Value::Unfit(Unfit::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Value::Unfit(Unfit::Collection))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Value::Unfit(Unfit::Collection))
    }
}
