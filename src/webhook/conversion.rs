//! The ConversionReview envelope. It needs no cache, no Lease and no API server.

use std::panic::{AssertUnwindSafe, catch_unwind};

use async_trait::async_trait;
use prometheus::IntCounter;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tracing::warn;

use super::{answer::Refusal, nesting, review::salvage_uid, router::Responder};
use crate::{
    cluster::Kind,
    json::{Object, Text},
    telemetry::Metrics,
    text::{excerpt, json_fault},
};

/// Converts one kind between its versions.
#[derive(Clone, Copy)]
pub struct Converter {
    pub kind: Kind,
    /// Appends the JSON of `object` in version `to`. Versions come without their group, and differ.
    pub convert: fn(object: &str, from: &str, to: &str, out: &mut Vec<u8>) -> Result<(), String>,
}

pub struct Conversion {
    converters: Vec<Converter>,
    panics: IntCounter,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    request: Object<Request<'a>>,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    uid: Text<'a>,
    #[serde(borrow, rename = "desiredAPIVersion")]
    desired: Text<'a>,
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
struct TypeMeta<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
}

#[async_trait]
impl Responder for Conversion {
    async fn respond(&self, body: &[u8]) -> Vec<u8> {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.convert_all(body))).unwrap_or_else(|_panic| {
            self.panics.inc();
            Err("portcullis failed on this object; please report it".to_owned())
        });
        outcome.unwrap_or_else(|message| self.refuse(body, Refusal::BadRequest, message))
    }

    fn refuse(&self, start: &[u8], _: Refusal, message: String) -> Vec<u8> {
        let uid = salvage_uid(start);
        warn!(requestID = uid, error = message, "could not convert");
        let response = json!({"uid": uid, "result": {"status": "Failure", "message": message}});
        format!("{OPENING}{response}}}").into_bytes()
    }
}

const OPENING: &str = r#"{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":"#;

impl Conversion {
    pub fn new(converters: Vec<Converter>, metrics: &Metrics) -> Self {
        let name = "controller_runtime_conversion_webhook_panics_total";
        let panics = metrics.counter(name, "Conversions that panicked.", &[]).with_label_values(&[""; 0]);
        Self { converters, panics }
    }

    fn convert_all(&self, body: &[u8]) -> Result<Vec<u8>, String> {
        let unreadable = |problem| format!("cannot read the review: {problem}");
        let json = nesting::readable(body).map_err(unreadable)?;
        let envelope: Object<Envelope> = serde_json::from_str(json).map_err(|error| unreadable(json_fault(&error)))?;
        let request = &envelope.request;
        let mut out = Vec::with_capacity(body.len() + body.len() / 4);
        let uid = json!(&*request.uid);
        out.extend(format!(r#"{OPENING}{{"uid":{uid},"result":{{"status":"Success"}},"convertedObjects":["#).bytes());
        for (index, object) in request.objects.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.convert_one(object.get(), &request.desired, &mut out)
                .map_err(|problem| format!("request.objects[{index}]: {problem}"))?;
        }
        out.extend(b"]}}");
        Ok(out)
    }

    fn convert_one(&self, object: &str, desired: &str, out: &mut Vec<u8>) -> Result<(), String> {
        let meta: Object<TypeMeta> = serde_json::from_str(object).map_err(|error| json_fault(&error))?;
        if *meta.api_version == *desired {
            out.extend(object.as_bytes());
            return Ok(());
        }
        let found =
            self.converters.iter().filter(|converter| converter.kind.name == &*meta.kind).find_map(|converter| {
                Some((converter, converter.kind.version_in(&meta.api_version)?, converter.kind.version_in(desired)?))
            });
        let Some((converter, from, to)) = found else {
            let (kind, from, to) = (excerpt(&meta.kind), excerpt(&meta.api_version), excerpt(desired));
            return Err(format!("no conversion of {kind} from {from} to {to}"));
        };
        (converter.convert)(object, from, to, out)
    }
}
