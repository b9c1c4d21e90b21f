//! A schema from a file, which stands for machines that have not been read.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{api::SCHEMA, reading::Reading, registry::Registry, schema::Schema};
use crate::{documents::Source, json::items, text::json_fault};

#[derive(Default)]
pub struct Reference {
    pub name: String,
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub schema: Schema,
    pub registry: Option<Registry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DescribedSchema {
    pub hardware_vendor: Option<String>,
    pub hardware_model: Option<String>,
    pub schema: Schema,
}

impl Reference {
    /// Takes a FirmwareSchema, Ironic's reply to `/bios?detail=True`, or a Redfish attribute registry.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let source = Source::read(path)?;
        let read = || {
            let mut documents = Vec::new();
            source.for_each_object(|document| documents.push(document))?;
            let reference = Self::of_documents(documents, path)?;
            ensure!(!reference.schema.is_empty(), "it lists no settings; has the machine been read?");
            Ok(reference)
        };
        read().with_context(|| source.name().to_owned())
    }

    fn of_documents(mut documents: Vec<Value>, path: &Path) -> anyhow::Result<Self> {
        documents.retain(|document| {
            document["kind"] == SCHEMA.name || ["bios", "RegistryEntries"].iter().any(|key| document.get(key).is_some())
        });
        let document = match documents.as_slice() {
            [one] => one,
            [] => bail!("expected a FirmwareSchema, an Ironic /bios?detail=True reply or a Redfish attribute registry"),
            many => bail!("it holds {} schemas, and one is needed; for several, use --objects", many.len()),
        };
        if let Some(settings) = document.get("bios") {
            let is_detailed = |setting: &Value| setting.get("attribute_type").is_some();
            let settings = items(settings);
            ensure!(
                settings.is_empty() || settings.iter().any(is_detailed),
                "this reply has no types; ask Ironic for /bios?detail=True, at API version 1.74 or later"
            );
            let json = document.to_string();
            let Reading { schema, schema_name, .. } =
                Reading::parse(&json).map_err(|error| locate(settings, &error))?;
            return Ok(Self { name: schema_name, schema, ..Self::default() });
        }
        let text = |pointer| document.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        if document.get("RegistryEntries").is_some() {
            let (schema, registry) = Registry::of(decode(document)?);
            let model = text("/SupportedSystems/0/ProductName");
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let name = object_name(model.as_deref().unwrap_or(&stem));
            return Ok(Self { name, vendor: text("/OwningEntity"), model, schema, registry: Some(registry) });
        }
        let DescribedSchema { hardware_vendor: vendor, hardware_model: model, schema } = decode(&document["spec"])?;
        Ok(Self { name: text("/metadata/name").unwrap_or(object_name("")), vendor, model, schema, registry: None })
    }

    /// It has no owner, so it outlives the host that it was read from.
    pub fn manifest(&self, namespace: Option<&str>) -> Value {
        let mut manifest = json!({
            "apiVersion": SCHEMA.api_version(),
            "kind": SCHEMA.name,
            "metadata": {"name": self.name},
            "spec": {"schema": self.schema},
        });
        for (parent, field, value) in [
            ("metadata", "namespace", namespace),
            ("spec", "hardwareVendor", self.vendor.as_deref()),
            ("spec", "hardwareModel", self.model.as_deref()),
        ] {
            if let Some(value) = value {
                manifest[parent][field] = json!(value);
            }
        }
        manifest
    }
}

fn locate(settings: &[Value], error: &serde_json::Error) -> anyhow::Error {
    let index = settings.iter().position(|setting| Reading::parse(&json!({"bios": [setting]}).to_string()).is_err());
    anyhow!("bios{}: {}", index.map(|index| format!("[{index}]")).unwrap_or_default(), json_fault(error))
}

fn decode<'v, T: Deserialize<'v>>(value: &'v Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| anyhow!("{}: {}", error.path(), json_fault(error.inner())))
}

/// `PowerEdge R750` gives `poweredge-r750`.
fn object_name(words: &str) -> String {
    let words: Vec<_> = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").to_lowercase().chars().take(63).collect();
    if name.is_empty() { "reference".to_owned() } else { name.trim_end_matches('-').to_owned() }
}
