//! The list of templates: the common ones from the directory, as the user's own add to, modify or switch them off.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{HyperConverged, Obstacle, non_empty};
use crate::{
    json::null_as_default,
    ssp::{api::ENABLE_ANNOTATION, plan::equivalent},
    text::{json_fault, quoted},
};

/// A list, joined by commas, of the architectures that an image is built for.
const ARCHITECTURES_ANNOTATION: &str = "ssp.kubevirt.io/dict.architectures";
/// Without it, an import into storage that waits for a first consumer waits for ever.
const BIND_ANNOTATION: &str = "cdi.kubevirt.io/storage.bind.immediate.requested";

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Template {
    #[serde(deserialize_with = "null_as_default")]
    metadata: TemplateMetadata,
    spec: Option<Map<String, Value>>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct TemplateMetadata {
    name: String,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    namespace: String,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A template as the HyperConverged's status lists it.
#[derive(Debug, Default)]
pub struct Listed {
    pub template: Template,
    pub is_common: bool,
    pub is_modified: bool,
    /// Its annotation, before that was narrowed to the cluster's architectures.
    pub original_architectures: Option<String>,
    /// The cluster has none of those.
    pub is_unsupported: bool,
}

/// Sorted by name. `architectures` are those of the workloads, where import for several is on.
pub fn list(
    hyperconverged: &HyperConverged,
    common: &[Template],
    architectures: Option<&BTreeSet<String>>,
) -> Result<Vec<Listed>, Obstacle> {
    let mut own = own_templates(hyperconverged)?;
    let (imports_common, mut listed) = (hyperconverged.imports_common_images(), Vec::new());
    for template in common {
        // With common import off, an entry that modifies a common template goes with it.
        let change = own.remove(template.name());
        if !imports_common || change.as_ref().is_some_and(|change| !change.is_enabled()) {
            continue;
        }
        let mut template = template.clone();
        let spec = template.spec.get_or_insert_default();
        spec.extend(hyperconverged.schedule().map(|schedule| ("schedule".to_owned(), schedule.into())));
        // CDI would keep three old imports, and keep them after their template is gone.
        for (name, default) in
            [("retentionPolicy", json!("None")), ("importsToKeep", json!(1)), ("schedule", json!(""))]
        {
            if spec.get(name).is_none_or(Value::is_null) {
                spec.insert(name.to_owned(), default);
            }
        }
        let is_modified = change.is_some();
        match (change, non_empty(&hyperconverged.sources()["commonBootImageNamespace"])) {
            (Some(change), _) => template.modify(change, architectures.is_some()),
            (None, Some(namespace)) => namespace.clone_into(&mut template.metadata.namespace),
            (None, None) => {}
        }
        listed.push(Listed { template, is_common: true, is_modified, ..Listed::default() });
    }
    listed.extend(
        own.into_values().filter(Template::is_enabled).map(|template| Listed { template, ..Listed::default() }),
    );
    listed.sort_by(|a, b| a.template.name().cmp(b.template.name()));
    architectures.inspect(|architectures| listed.iter_mut().for_each(|listed| listed.narrow_to(architectures)));
    Ok(listed)
}

fn own_templates(hyperconverged: &HyperConverged) -> Result<BTreeMap<String, Template>, Obstacle> {
    let written = Option::<Vec<Template>>::deserialize(&hyperconverged.sources()["dataImportCronTemplates"])
        .map_err(|error| Obstacle::Invalid(format!("dataImportCronTemplates: {}", json_fault(&error))))?;
    let mut own = BTreeMap::new();
    for template in written.unwrap_or_default() {
        let invalid = |problem| Err(Obstacle::Invalid(format!("template {} {problem}", quoted(template.name()))));
        if own.contains_key(template.name()) {
            return invalid("is already defined");
        }
        if template.is_enabled() && template.spec.is_none() {
            return invalid("is switched on, but has no spec");
        }
        own.insert(template.name().to_owned(), template);
    }
    Ok(own)
}

impl Template {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    fn is_enabled(&self) -> bool {
        self.metadata.annotations.get(ENABLE_ANNOTATION).is_none_or(|word| word.eq_ignore_ascii_case("true"))
    }

    fn field(&self, name: &str) -> &Value {
        self.spec.as_ref().and_then(|spec| spec.get(name)).unwrap_or(&Value::Null)
    }

    fn registry(&self) -> &Value {
        &self.field("template")["spec"]["source"]["registry"]
    }

    fn modify(&mut self, mut change: Self, is_multi_architecture: bool) {
        if is_multi_architecture {
            // The list of architectures belongs to whoever chose the image.
            let is_other_image = !change.registry().is_null() && !equivalent(change.registry(), self.registry());
            let overruled = if is_other_image { &mut *self } else { &mut change };
            overruled.metadata.annotations.remove(ARCHITECTURES_ANNOTATION);
        }
        if non_empty(change.field("schedule")).is_none() {
            change.spec.get_or_insert_default().insert("schedule".to_owned(), self.field("schedule").clone());
        }
        self.spec = change.spec;
        self.metadata.namespace = change.metadata.namespace;
        self.metadata.annotations.extend(change.metadata.annotations);
        self.metadata.labels.extend(change.metadata.labels);
    }
}

impl Listed {
    fn narrow_to(&mut self, architectures: &BTreeSet<String>) {
        let Some(annotation) = self.template.metadata.annotations.get_mut(ARCHITECTURES_ANNOTATION) else { return };
        let kept: Vec<_> = annotation.split(',').map(str::trim).filter(|name| architectures.contains(*name)).collect();
        let kept = kept.join(",");
        self.is_unsupported = kept.is_empty();
        self.original_architectures = Some(std::mem::replace(annotation, kept)).filter(|list| !list.is_empty());
    }

    pub fn for_ssp(&self, is_multi_architecture: bool) -> Option<Template> {
        let mut template = Some(&self.template).filter(|_| !self.is_unsupported)?.clone();
        template.metadata.annotations.entry(BIND_ANNOTATION.to_owned()).or_insert("true".to_owned());
        if !is_multi_architecture {
            template.metadata.annotations.remove(ARCHITECTURES_ANNOTATION);
        }
        // Patches that were written for the HyperConverged operator count on this parent.
        if let Some(Value::Object(volume)) = template.spec.as_mut().and_then(|spec| spec.get_mut("template")) {
            volume.entry("metadata").or_insert(json!({}));
        }
        Some(template)
    }
}
