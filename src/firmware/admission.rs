//! The validating webhook for HostFirmwareSettings: finds what is known of the machine, and asks the rules.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

use super::{
    api::{FirmwareSchema, HostSettings, SCHEMA, SCHEMA_ANNOTATION, SETTINGS, Status},
    rules::Machine,
    schema::{Schema, Type},
};
use crate::{
    cluster::{Cache, Key, Unavailable, Watch, World},
    family::Context,
    text::{excerpt, nearest, quoted},
    webhook::{Failure, Field, Finding, Handler, Review, Severity, Verdict, forgive},
};

/// Where the shipped manifests put portcullis.
const USUAL_NAMESPACE: &str = "portcullis-system";

#[derive(clap::Args)]
#[command(next_help_heading = "Firmware", about = None, long_about = None)]
#[group(skip)]
pub struct Flags {
    /// Deny firmware settings that there is nothing to check against
    #[arg(long)]
    require_schema: bool,
    /// The catalogue of reference FirmwareSchemas [default: portcullis's own namespace, or portcullis-system]
    #[arg(long, value_name = "NS")]
    schema_namespace: Option<String>,
}

pub fn build(context: &Context) -> anyhow::Result<Box<dyn Handler>> {
    let flags: Flags = context.flags()?;
    let schemas = context.world.cache(Watch::all(SCHEMA));
    context.world.need_for_readiness(&schemas);
    let catalogue = flags.schema_namespace.or(context.own_namespace.clone()).unwrap_or(USUAL_NAMESPACE.into());
    Ok(Box::new(SettingsWebhook {
        world: context.world.clone(),
        schemas,
        catalogue,
        require_schema: flags.require_schema,
    }))
}

struct SettingsWebhook {
    world: Arc<World>,
    schemas: Arc<Cache<FirmwareSchema>>,
    catalogue: String,
    require_schema: bool,
}

/// The stored object's status, if the machine has been read.
type Reading<'a> = Option<&'a Status<'a>>;

#[async_trait]
impl Handler for SettingsWebhook {
    async fn review(&self, review: &Review<'_>) -> Result<Verdict, Failure> {
        let request = review.decode_pair::<HostSettings, HostSettings<Status>>()?;
        let Some(object) = &request.object else { return Ok(Verdict::default()) };
        let reading = request.old_object.as_ref().map(|old| &*old.status).filter(|status| !status.settings.is_empty());
        let namespace = &*request.namespace;
        let only_removes = |old: &&HostSettings<Status>| {
            object.wanted().iter().all(|(name, value)| old.wanted().get(name) == Some(value))
        };
        let Some(old) = request.baseline().filter(only_removes) else {
            // One fault voids the whole object, so a write that asks for more must leave no old fault behind.
            let mut verdict = self.judge(namespace, object, reading).await?;
            request.baseline().inspect(|old| mark_inherited(&mut verdict.findings, object, old));
            return Ok(verdict);
        };

        let reference = &object.annotations().schema;
        if reading.is_none() && reference.is_some() && *reference != old.annotations().schema {
            let mut verdict = self.judge(namespace, object, None).await?;
            forgive(&mut verdict.findings, &self.judge(namespace, old, None).await?.findings);
            return Ok(verdict);
        }
        // Repair and bookkeeping always pass, and wait for no look-up.
        let cached = self.places(namespace, object, reading).iter().find_map(|key| self.schemas.get(key));
        let schema = cached.as_ref().map(|found| &found.spec.schema);
        let mut findings = machine(object, reading, schema).judge(object.wanted()).findings;
        findings.iter_mut().for_each(|finding| finding.severity = Severity::Warn);
        Ok(findings.into())
    }

    fn example(&self) -> Option<serde_json::Value> {
        self.schemas.all().iter().find_map(|stored| {
            let rules = stored.spec.schema.iter();
            let mut choices = rules.filter(|(_, rule)| rule.attribute_type == Type::Enumeration && !rule.is_read_only());
            let ((misspelled, first), (misvalued, second)) = (choices.next()?, choices.next()?);
            let settings = json!({
                format!("{misspelled}s"): first.allowable_values.first()?,
                misvalued: format!("{}x", second.allowable_values.last()?),
            });
            let annotations = json!({SCHEMA_ANNOTATION: stored.key.name});
            let metadata = json!({"namespace": stored.key.namespace, "name": "new-host", "annotations": annotations});
            Some(json!({"apiVersion": SETTINGS.api_version(), "kind": SETTINGS.name, "metadata": metadata, "spec": {"settings": settings}}))
        })
    }
}

impl SettingsWebhook {
    async fn judge<S: Sync>(
        &self,
        namespace: &str,
        object: &HostSettings<'_, S>,
        reading: Reading<'_>,
    ) -> Result<Verdict, Unavailable> {
        let places = self.places(namespace, object, reading);
        let schema = self.find(&places).await?;
        let mut verdict = machine(object, reading, schema.as_ref()).judge(object.wanted());
        if schema.is_none_or(|schema| schema.is_empty()) {
            verdict.findings.extend(self.unchecked(object, reading, &places));
        }
        Ok(verdict)
    }

    /// Where the schema may be, in order: the one in status, or else the one that the annotation names.
    fn places<S>(&self, namespace: &str, object: &HostSettings<S>, reading: Reading) -> Vec<Key> {
        let mut places = match (reading, &object.annotations().schema) {
            (Some(status), _) => status.schema.iter().cloned().collect(),
            (None, Some(name)) => vec![Key::new(namespace, &**name), Key::new(&self.catalogue, &**name)],
            (None, None) => Vec::new(),
        };
        places.dedup();
        places
    }

    /// Caches are tried first, so that a catalogue schema costs no call to rule out the host's own namespace.
    async fn find(&self, places: &[Key]) -> Result<Option<Schema>, Unavailable> {
        let mut found = places.iter().find_map(|key| self.schemas.get(key));
        for key in places {
            if found.is_none() {
                found = self.world.lookup(&self.schemas, key).await?;
            }
        }
        Ok(found.map(|found| found.spec.schema.clone()))
    }

    /// Says why values could not be checked.
    fn unchecked<S>(&self, object: &HostSettings<S>, reading: Reading, places: &[Key]) -> Option<Finding> {
        if let (None, [first, ..]) = (reading, places) {
            return Some(self.no_reference(&first.name, places));
        }
        if object.wanted().is_empty() {
            return None;
        }
        let mut finding = match places.first() {
            _ if reading.is_none() => Finding::warn(
                "spec.settings",
                "Unchecked",
                "this machine has not been read yet, so there is nothing to check these against",
            )
            .fix(format!("name a FirmwareSchema of its model in the annotation {SCHEMA_ANNOTATION}")),
            Some(key) => Finding::warn(
                "spec.settings",
                "SchemaGone",
                format!("FirmwareSchema {key} is gone or empty, so only the names were checked"),
            ),
            None => Finding::warn(
                "spec.settings",
                "SchemaGone",
                "status names no FirmwareSchema, so only the names were checked",
            ),
        };
        if self.require_schema && reading.is_none() {
            finding.severity = Severity::Deny;
        }
        Some(finding)
    }

    fn no_reference(&self, name: &str, places: &[Key]) -> Finding {
        let nearby: Vec<_> = places.iter().flat_map(|key| self.schemas.in_namespace(&key.namespace)).collect();
        let usable = nearby.iter().filter(|schema| !schema.spec.schema.is_empty()).map(|schema| &*schema.key.name);
        let fix = match nearest(name, usable) {
            Some(other) => format!("did you mean {}?", excerpt(other)),
            None => "create it, or name another".to_owned(),
        };
        let namespaces: Vec<String> = places.iter().map(|key| excerpt(&key.namespace)).collect();
        let problem =
            format!("no FirmwareSchema {} with any settings is in namespace {}", quoted(name), namespaces.join(" or "));
        Finding::deny(Field::new("metadata.annotations").key(SCHEMA_ANNOTATION), "SchemaNotFound", problem).fix(fix)
    }
}

/// An empty schema means "not known yet", never "no such setting".
fn machine<'a, S>(object: &HostSettings<S>, reading: Reading<'a>, schema: Option<&'a Schema>) -> Machine<'a> {
    Machine {
        current: reading.map(|status| &status.settings),
        schema: schema.filter(|schema| !schema.is_empty()),
        allow_booleans: object.annotations().allow_booleans(),
    }
}

/// Someone who edits one line should learn why another is held against them.
fn mark_inherited(findings: &mut [Finding], object: &HostSettings, old: &HostSettings<Status>) {
    for finding in findings.iter_mut().filter(|finding| finding.denies()) {
        if let Some(crate::webhook::Step::Key(name)) = finding.field.steps().last()
            && old.wanted().get(name).is_some_and(|value| object.wanted().get(name) == Some(value))
        {
            finding.problem.insert_str(0, "(already stored) ");
        }
    }
}
