//! What to write, given what is stored. A settled world gives nothing.

mod compare;
mod conditions;
mod served;
mod status;

use std::collections::BTreeMap;

pub use compare::equivalent;
use serde::Deserialize;
use serde_json::{Value, json};
pub use served::{Definition, Schema};
pub use status::{Pass, Status};

use super::derive::HyperConverged;
use crate::json::null_as_default;

/// A stored SSP.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Operand {
    pub api_version: String,
    pub metadata: OperandMetadata,
    pub spec: Value,
    pub status: Value,
}

/// The version is here because the HyperConverged's status repeats it.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperandMetadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    pub deletion_timestamp: Option<String>,
}

/// The versions that this installation stands for.
#[derive(Debug, Clone, Default)]
pub struct Release {
    pub operator: Option<String>,
    pub ssp: Option<String>,
}

impl Release {
    /// With none configured, the recorded one stands: a new portcullis is no upgrade of the cluster.
    pub fn operator<'r>(&'r self, hyperconverged: &'r HyperConverged) -> &'r str {
        self.operator.as_deref().or(status::recorded_version(hyperconverged)).unwrap_or(env!("CARGO_PKG_VERSION"))
    }
}

/// The parts of an SSP that we own.
#[derive(Debug, Clone, PartialEq)]
pub struct Wanted {
    pub labels: BTreeMap<String, String>,
    pub spec: Value,
}

/// How the last pass left the SSP.
#[derive(Debug)]
pub struct Reached {
    pub wanted: Wanted,
    /// Another webhook may have made it differ from what was wanted.
    pub stored_spec: Value,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Create,
    /// What is wanted has changed, or this is the first pass.
    Update,
    /// Someone else has edited the SSP.
    Overwrite,
}

impl Wanted {
    pub fn new(hyperconverged: &HyperConverged, spec: Value, release: &Release) -> Self {
        let labels = [
            ("app", &*hyperconverged.metadata.name),
            ("app.kubernetes.io/component", "schedule"),
            ("app.kubernetes.io/managed-by", "hco-operator"),
            ("app.kubernetes.io/part-of", "hyperconverged-cluster"),
            ("app.kubernetes.io/version", release.operator(hyperconverged)),
        ];
        Self { labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(), spec }
    }

    pub fn change(&self, stored: Option<&Operand>, last: Option<&Reached>) -> Option<Change> {
        let Some(stored) = stored else { return Some(Change::Create) };
        let last = last.filter(|last| last.wanted == *self);
        let has_labels = self.labels.iter().all(|(key, value)| stored.metadata.labels.get(key) == Some(value));
        let has_spec = equivalent(&self.spec, &stored.spec) || last.is_some_and(|last| last.stored_spec == stored.spec);
        (!has_labels || !has_spec).then_some(if last.is_some() { Change::Overwrite } else { Change::Update })
    }

    /// A JSON patch that replaces the spec, adds our labels to the others, and fails if `stored` is stale.
    pub fn patch_for(&self, stored: &Operand) -> Value {
        let labels: BTreeMap<_, _> = stored.metadata.labels.iter().chain(&self.labels).collect();
        json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": stored.metadata.resource_version},
            {"op": "add", "path": "/metadata/labels", "value": labels},
            {"op": "add", "path": "/spec", "value": self.spec},
        ])
    }
}
