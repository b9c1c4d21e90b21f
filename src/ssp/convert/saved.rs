//! The annotations that carry fields through a version with no place for them.
//!
//! Anyone can edit an annotation, and the API server does not validate what conversion returns. So each saved field
//! is checked before it is put back.

use serde::Deserialize;
use serde_json::Value;

use crate::{json::Object, ssp::placement, text::json_fault, webhook::Tree};

/// Ours: a partial `spec`.
pub const PRESERVED: &str = "portcullis/preserved-fields";
/// The HyperConverged operator's, for what only `v1` has.
pub const V1_ONLY: &str = "hco.kubevirt.io/v1-only-fields";
/// The API server's limit on all the annotations of one object, keys included.
pub const ANNOTATION_BYTES: usize = 256 << 10;

/// The type of a saved field. `null` and unknown keys fit, since the API server drops them.
pub enum Shape {
    Flag,
    Text,
    List(&'static Shape),
    Map(&'static [(&'static str, Shape)]),
    Placement,
    Gate,
}

pub const TEXTS: Shape = Shape::List(&Shape::Text);

impl Shape {
    fn fits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Gate, _) => {
                let state = &value["state"];
                value["name"].is_string() && (state.is_null() || state == "Enabled" || state == "Disabled")
            }
            (_, Value::Null) | (Self::Flag, Value::Bool(_)) | (Self::Text, Value::String(_)) => true,
            (Self::List(shape), Value::Array(items)) => items.iter().all(|item| !item.is_null() && shape.fits(item)),
            (Self::Map(fields), Value::Object(_)) => fields.iter().all(|(name, shape)| shape.fits(&value[name])),
            (Self::Placement, _) => Object::<placement::Placement>::deserialize(value).is_ok(),
            _ => false,
        }
    }
}

/// The content of one annotation, and what was found wrong with it. Conversion skips faults; admission denies them.
#[derive(Default)]
pub struct Saved {
    pub fields: Tree<'static>,
    pub faults: Vec<String>,
}

impl Saved {
    pub fn parse(text: &str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        // Reading it whole first bounds its depth, which the limit on the review cannot see inside a string.
        match serde_json::from_str::<Object<Value>>(text).and_then(|_| serde_json::from_str::<Tree>(text)) {
            Ok(fields) => Self { fields: fields.into_owned(), faults: Vec::new() },
            Err(error) => {
                Self { faults: vec![format!("it is no JSON map: {}", json_fault(&error))], ..Self::default() }
            }
        }
    }

    /// Takes the annotation off `object`, and with it an `annotations` map that this leaves empty.
    pub fn detach(object: &mut Tree<'_>, key: &str) -> Self {
        let Some(annotations) = object.get("metadata.annotations").and_then(Tree::fields) else {
            return Self::default();
        };
        let Some(annotation) = annotations.remove(key) else { return Self::default() };
        if annotations.is_empty() {
            object.take("metadata.annotations");
        }
        Self::parse(&annotation.scalar::<String>().unwrap_or_default())
    }

    /// Removes a field, and returns it if it has the right type.
    pub fn take(&mut self, path: &str, shape: &Shape) -> Option<Tree<'static>> {
        let field = self.fields.take(path)?;
        if field.to_value().is_ok_and(|value| shape.fits(&value)) {
            return Some(field);
        }
        self.faults.push(format!("{path} has the wrong type"));
        None
    }
}

/// Adds an annotation that holds `json`.
pub fn attach(object: &mut Tree<'_>, key: &'static str, json: String) {
    let mut annotations = object.take("metadata.annotations").filter(|found| !found.is_null()).unwrap_or_default();
    annotations.fields().map(|fields| fields.insert(key.into(), json.into()));
    object.put("metadata.annotations", annotations);
}

/// Saves `fields` in our annotation, unless there are none.
pub fn preserve(object: &mut Tree<'_>, mut fields: Tree<'_>) {
    if !fields.is_empty() {
        attach(object, PRESERVED, fields.canonical());
    }
}
