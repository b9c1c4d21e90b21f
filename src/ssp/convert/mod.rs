//! Lossless conversion. What a version has no place for travels in an annotation; see `docs/conversion.md`.

mod gates;
pub mod hyperconverged;
pub mod saved;
pub mod ssp;

use serde_json::Value;

use super::api;
use crate::webhook::Converter;

pub const SSP: Converter = Converter { kind: api::SSP, versions: api::SSP_VERSIONS, rearrange: ssp::rearrange };
pub const HYPERCONVERGED: Converter = Converter {
    kind: api::HYPERCONVERGED,
    versions: api::HYPERCONVERGED_VERSIONS,
    rearrange: hyperconverged::rearrange,
};

/// `object` in version `to`, for callers that hold it parsed.
pub fn converted(converter: &Converter, object: &Value, to: &str) -> serde_json::Result<Value> {
    let from = object["apiVersion"].as_str().and_then(|api_version| converter.kind.version_in(api_version));
    serde_json::from_str(&converter.convert_json(&object.to_string(), from.unwrap_or(to), to)?)
}
