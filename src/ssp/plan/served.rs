//! What a CRD serves. Writing a field that it prunes would look, on every pass, like an edit to undo.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, PartialEq, Deserialize)]
pub struct Definition {
    spec: Versions,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Versions {
    versions: Vec<Version>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Version {
    name: String,
    served: bool,
    schema: Validation,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema,
}

/// The part of a structural schema that decides pruning.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    properties: BTreeMap<Box<str>, Schema>,
    items: Option<Box<Schema>>,
    additional_properties: Option<Additional>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
enum Additional {
    Like(Box<Schema>),
    Any(bool),
}

impl Definition {
    /// The first of `known` that is served.
    pub fn newest(&self, known: &[&'static str]) -> Option<&'static str> {
        known.iter().copied().find(|name| self.schema(name).is_some())
    }

    pub fn schema(&self, version: &str) -> Option<&Schema> {
        self.spec.versions.iter().find(|found| found.served && found.name == version).map(|found| &found.schema.root)
    }
}

impl Schema {
    /// Removes what the API server would from the top-level field `name`.
    pub fn prune_field(&self, name: &str, value: &mut Value) {
        self.properties.get(name).inspect(|schema| schema.prune(value));
    }

    fn prune(&self, value: &mut Value) {
        match (value, &self.items) {
            (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| schema.prune(item)),
            (Value::Object(fields), _) => fields.retain(|name, field| {
                let schema = match (self.properties.get(name.as_str()), &self.additional_properties) {
                    (Some(schema), _) => schema,
                    (None, Some(Additional::Like(schema))) => schema,
                    (None, additional) => return self.keeps_unknown || additional.is_some(),
                };
                schema.prune(field);
                true
            }),
            _ => {}
        }
    }
}
