//! The fields of a HyperConverged's status that we own. Other conditions, related objects and versions stay.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Operand, Release, Schema,
    conditions::{self, COMPLETE, TAINTED},
    equivalent,
};
use crate::{
    cluster::Condition,
    json::items,
    ssp::{
        api::{PATCH_ANNOTATION, SSP},
        derive::{Architectures, HyperConverged, Listed, present},
    },
};

/// Our entry in `status.versions`.
const OPERATOR: &str = "operator";

/// What a pass that succeeded has found.
pub struct Pass<'p> {
    /// As it is stored now.
    pub ssp: &'p Operand,
    pub wrote_ssp: bool,
    pub templates: &'p [Listed],
    pub architectures: &'p Architectures,
}

/// A status in the making.
pub struct Status<'s> {
    of: &'s HyperConverged,
    now: Timestamp,
    conditions: Vec<Condition>,
    fields: Map<String, Value>,
}

pub fn recorded_version(hyperconverged: &HyperConverged) -> Option<&str> {
    let entry = items(&hyperconverged.status["versions"]).iter().find(|entry| entry["name"] == OPERATOR)?;
    entry["version"].as_str().filter(|version| !version.is_empty())
}

impl<'s> Status<'s> {
    fn new(of: &'s HyperConverged, now: Timestamp) -> Self {
        let conditions = Vec::deserialize(&of.status["conditions"]).unwrap_or_default();
        Self { of, now, conditions, fields: Map::new() }
    }

    /// For a HyperConverged other than the one that counts.
    pub fn ignored(of: &'s HyperConverged, why: String, now: Timestamp) -> Self {
        let mut status = Self::new(of, now);
        status.set_condition(COMPLETE, false, "InvalidRequest", why);
        status
    }

    pub fn failed(of: &'s HyperConverged, error: &str, release: &Release, now: Timestamp) -> Self {
        let mut status = Self::new(of, now);
        status.set_condition(COMPLETE, false, "ReconcileFailed", format!("Error while reconciling: {error}"));
        status.set_version(recorded_version(of).unwrap_or(release.operator(of)));
        status.note_patch();
        status
    }

    pub fn after(of: &'s HyperConverged, pass: &Pass, release: &Release, now: Timestamp) -> Self {
        let (mut status, running, ssp) = (Self::new(of, now), release.operator(of), pass.ssp);
        let has_caught_up = !pass.wrote_ssp
            && conditions::is_ready(&ssp.status)
            && release.ssp.as_ref().is_some_and(|version| ssp.status["observedVersion"] == *version);
        let leaving = recorded_version(of).filter(|recorded| *recorded != running && !has_caught_up);
        status.set_version(leaving.unwrap_or(running));
        for condition in conditions::of(&ssp.status, leaving.map(|_| running), of.metadata.generation) {
            condition.set_in(&mut status.conditions, now);
        }
        status.note_patch();

        let reference = json!({
            "apiVersion": ssp.api_version, "kind": SSP.name, "namespace": ssp.metadata.namespace,
            "name": ssp.metadata.name, "uid": ssp.metadata.uid, "resourceVersion": ssp.metadata.resource_version,
        });
        status.set_entry("relatedObjects", "kind", reference);
        let templates = pass.templates.iter().map(|listed| status.template(listed)).collect();
        status.fields.insert("dataImportCronTemplates".into(), templates);
        let mut nodes = of.status["nodeInfo"].as_object().cloned().unwrap_or_default();
        nodes.insert("workloadsArchitectures".into(), json!(pass.architectures.workloads));
        nodes.insert("controlPlaneArchitectures".into(), json!(pass.architectures.control_plane));
        status.fields.insert("nodeInfo".into(), nodes.into());
        status
    }

    /// A merge patch for `status` with the fields that differ, or `None` if none does.
    pub fn changes(mut self, schema: &Schema) -> Option<Value> {
        self.fields.insert("conditions".into(), json!(self.conditions));
        self.fields.insert("observedGeneration".into(), self.of.metadata.generation.into());
        let mut status = Value::Object(self.fields);
        schema.prune_field("status", &mut status);
        let fields = status.as_object_mut()?;
        fields.retain(|name, value| !equivalent(value, &self.of.status[name]));
        (!fields.is_empty()).then_some(status)
    }

    fn set_condition(&mut self, r#type: &str, holds: bool, reason: &str, message: String) {
        Condition::new(r#type, holds, reason, message, self.of.metadata.generation)
            .set_in(&mut self.conditions, self.now);
    }

    fn set_version(&mut self, version: &str) {
        self.set_entry("versions", "name", json!({"name": OPERATOR, "version": version}));
    }

    /// Replaces the entry of a list that has the same `key`, or appends it.
    fn set_entry(&mut self, list: &str, key: &str, entry: Value) {
        let mut entries = items(&self.of.status[list]).to_vec();
        match entries.iter_mut().find(|old| old[key] == entry[key]) {
            Some(old) => *old = entry,
            None => entries.push(entry),
        }
        self.fields.insert(list.into(), entries.into());
    }

    fn note_patch(&mut self) {
        if self.of.patch().is_ok_and(|patch| patch.is_empty()) {
            return self.conditions.retain(|condition| condition.r#type != TAINTED);
        }
        let message = format!("the annotation {PATCH_ANNOTATION} overrides the SSP, which is not supported");
        self.set_condition(TAINTED, true, "UnsupportedFeatureAnnotation", message);
    }

    fn template(&self, listed: &Listed) -> Value {
        let mut conditions = Vec::new();
        if listed.is_unsupported {
            let mut old = items(&self.of.status["dataImportCronTemplates"]).iter();
            let old = old.find(|old| old["metadata"]["name"] == listed.template.name()).unwrap_or(&Value::Null);
            conditions = Vec::deserialize(&old["status"]["conditions"]).unwrap_or_default();
            let message = "DataImportCronTemplate has no supported architectures for the current cluster";
            let condition = Condition::new("Deployed", false, "UnsupportedArchitectures", message, 0);
            Condition { observed_generation: None, ..condition }.set_in(&mut conditions, self.now);
        }
        let mut entry = json!(listed.template);
        entry["status"] = present(json!({
            "commonTemplate": listed.is_common.then_some(true),
            "modified": listed.is_modified.then_some(true),
            "originalSupportedArchitectures": listed.original_architectures,
            "conditions": conditions,
        }));
        entry
    }
}
