//! The ConversionReview envelope. It needs no cache, no Lease and no API server.
//!
//! Each object is converted and written as soon as it is read, so a batch costs the memory of its body and its answer.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use async_trait::async_trait;
use prometheus::IntCounter;
use serde::{
    Deserializer as _,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{json, value::RawValue};
use tracing::warn;

use super::{Converter, Tree, answer::Refusal, nesting, review::salvage_uid, router::Responder};
use crate::{
    json::Text,
    telemetry::Metrics,
    text::{excerpt, json_fault},
};

/// Far more than an API server stores. An object's tree can take a dozen times its size.
const LARGEST_OBJECT: usize = 8 << 20;

pub struct Conversion {
    converters: Vec<Converter>,
    panics: IntCounter,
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
        Self { converters, panics: metrics.unlabelled_counter(name, "Conversions that panicked.") }
    }

    fn convert_all(&self, body: &[u8]) -> Result<Vec<u8>, String> {
        let unreadable = |problem| format!("cannot read the review: {problem}");
        let json = nesting::readable(body).map_err(unreadable)?;
        let mut out = String::with_capacity(body.len() + body.len() / 8 + 512);
        out.extend([OPENING, r#"{"result":{"status":"Success"},"convertedObjects":["#]);
        let needs_vetting = json.len() > LARGEST_OBJECT || has_surrogate(json);
        let mut batch = Batch {
            needs_vetting,
            converters: &self.converters,
            out,
            uid: None,
            desired: None,
            converted: 0,
            fault: None,
        };
        let mut reader = serde_json::Deserializer::from_str(json);
        if let Err(error) = Part::Review(&mut batch).deserialize(&mut reader).and_then(|()| reader.end()) {
            return Err(batch.fault.unwrap_or_else(|| unreadable(json_fault(&error))));
        }
        let uid = batch.uid.ok_or_else(|| unreadable("request.uid is missing".into()))?;
        batch.out.extend([r#"],"uid":"#, &json!(&*uid).to_string(), "}}"]);
        Ok(batch.out.into_bytes())
    }
}

/// Whether an escape may be half of a UTF-16 pair. The API server writes none.
fn has_surrogate(json: &str) -> bool {
    memchr::memmem::find_iter(json.as_bytes(), br"\u")
        .any(|at| matches!(json.as_bytes().get(at + 2), Some(b'd' | b'D')))
}

fn vetted(object: &RawValue) -> Result<Tree<'_>, String> {
    let json = object.get();
    if json.len() > LARGEST_OBJECT {
        return Err(format!("the object is larger than the limit of {} MiB", LARGEST_OBJECT >> 20));
    }
    // Skipping lets half a pair through, and a map with one in a key could then not be opened.
    if has_surrogate(json) {
        serde_json::from_str::<serde_json::Value>(json).map_err(|error| json_fault(&error))?;
    }
    serde_json::from_str(json).map_err(|error| json_fault(&error))
}

struct Batch<'a> {
    converters: &'a [Converter],
    out: String,
    uid: Option<Text<'a>>,
    desired: Option<Text<'a>>,
    converted: usize,
    /// Whether an object might be one that [`vetted`] refuses. Finding out costs a scan of each.
    needs_vetting: bool,
    /// Why an object that could be read could not be converted.
    fault: Option<String>,
}

impl Batch<'_> {
    fn convert(&mut self, mut object: Tree<'_>) -> Result<(), String> {
        let desired = self.desired.as_deref().ok_or("request.desiredAPIVersion is missing")?;
        let mut text = |name| object.get(name).and_then(|field| field.scalar::<String>()).ok_or(name);
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let missing = |name| format!("{name} is missing");
        let (api_version, kind) = (api_version.map_err(missing)?, kind.map_err(missing)?);
        if api_version != desired {
            let mut of_kind = self.converters.iter().filter(|converter| converter.kind.name == kind);
            let found = of_kind.find_map(|it| Some((it, it.version_in(&api_version)?, it.version_in(desired)?)));
            let (converter, from, to) = found.ok_or_else(|| {
                format!("no conversion of {} from {} to {}", excerpt(&kind), excerpt(&api_version), excerpt(desired))
            })?;
            converter.convert(&mut object, from, to);
            // Server-side apply sends objects that it has pruned of all metadata, yet demands some in the answer.
            if object.get("metadata").is_none_or(|metadata| metadata.is_null()) {
                object.put("metadata", Tree::default());
            }
        }
        if self.converted > 0 {
            self.out.push(',');
        }
        object.write(&mut self.out);
        self.converted += 1;
        Ok(())
    }
}

/// Where in the review the reader is.
enum Part<'b, 'a> {
    Review(&'b mut Batch<'a>),
    Request(&'b mut Batch<'a>),
}

struct Objects<'b, 'a>(&'b mut Batch<'a>);

impl<'a> DeserializeSeed<'a> for Part<'_, 'a> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Part<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        // The API server names the version first. Objects that come before it wait as text.
        let mut early: Option<&RawValue> = None;
        while let Some(key) = map.next_key::<Text>()? {
            match (&mut self, &*key) {
                (Self::Review(batch), "request") => map.next_value_seed(Part::Request(batch))?,
                (Self::Request(batch), "uid") => batch.uid = map.next_value()?,
                (Self::Request(batch), "desiredAPIVersion") => batch.desired = map.next_value()?,
                (Self::Request(batch), "objects") if batch.desired.is_some() => map.next_value_seed(Objects(batch))?,
                (Self::Request(_), "objects") => early = map.next_value()?,
                _ => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        match (self, early) {
            (Self::Request(batch), Some(objects)) => {
                objects.deserialize_seq(Objects(batch)).map_err(|error| A::Error::custom(json_fault(&error)))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> DeserializeSeed<'a> for Objects<'_, 'a> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'a> Visitor<'a> for Objects<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut objects: A) -> Result<(), A::Error> {
        loop {
            let next = match self.0.needs_vetting {
                true => objects.next_element()?.map(vetted),
                false => objects.next_element()?.map(Ok),
            };
            let Some(object) = next else { return Ok(()) };
            if let Err(problem) = object.and_then(|object| self.0.convert(object)) {
                let fault = self.0.fault.insert(format!("request.objects[{}]: {problem}", self.0.converted));
                return Err(A::Error::custom(fault));
            }
        }
    }
}
