//! Objects from files, standing where a cluster would.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use anyhow::Context;
use bytes::Bytes;
use serde_json::Value;

use super::{Key, Kind, Watch};
use crate::documents;

/// Of two objects with one name, the later counts.
#[derive(Default)]
pub struct StoredObjects(HashMap<(String, String), BTreeMap<Key, StoredObject>>);

pub(super) struct StoredObject {
    pub json: Bytes,
    labels: Value,
}

impl StoredObjects {
    /// Reads files and folders of YAML or JSON, `List`s included.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut objects = Self::default();
        for path in documents::find(paths)? {
            let source = documents::Source::read(&path)?;
            source.for_each_object(|object| objects.insert(&object)).with_context(|| source.name().to_owned())?;
        }
        Ok(objects)
    }

    /// Passes over anything that is no Kubernetes object.
    pub fn insert(&mut self, object: &Value) {
        let metadata = &object["metadata"];
        let (Some(api_version), Some(kind), Some(name)) =
            (object["apiVersion"].as_str(), object["kind"].as_str(), metadata["name"].as_str())
        else {
            return;
        };
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let key = Key::new(metadata["namespace"].as_str().unwrap_or_default(), name);
        let stored = StoredObject { json: object.to_string().into(), labels: metadata["labels"].clone() };
        self.0.entry((group.to_owned(), kind.to_owned())).or_default().insert(key, stored);
    }

    pub(super) fn get(&self, kind: &Kind, key: &Key) -> Option<&StoredObject> {
        let objects = self.of_kind(kind)?;
        objects.get(key).or_else(|| objects.get(&Key::cluster_scoped(&key.name)).filter(|_| key.namespace == "default"))
    }

    /// An object that names no namespace is in `default`, where kubectl would put it.
    pub(super) fn matching<'s>(&'s self, watch: &'s Watch) -> impl Iterator<Item = (Key, &'s StoredObject)> {
        let placed = self.of_kind(&watch.kind).into_iter().flatten().map(|(key, object)| {
            let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
            (Key::new(if watch.kind.namespaced { namespace } else { "" }, &key.name), object)
        });
        placed.filter(|(key, object)| {
            watch.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
                && watch.name.as_ref().is_none_or(|name| *name == key.name)
                && watch.label.as_ref().is_none_or(|label| match label.split_once('=') {
                    Some((label, value)) => object.labels[label] == value,
                    None => object.labels.get(label).is_some(),
                })
        })
    }

    fn of_kind(&self, kind: &Kind) -> Option<&BTreeMap<Key, StoredObject>> {
        self.0.get(&(kind.group.to_owned(), kind.name.to_owned()))
    }
}
