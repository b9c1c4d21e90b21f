//! The JSON patch with which a HyperConverged overrides its SSP.

use json_patch::{CopyOperation, MoveOperation, Patch, PatchOperation};
use serde_json::Value;

use super::{Obstacle, with_defaults};
use crate::text::{json_fault, quoted};

/// Each copy can double the document, and each move can deepen it. No SSP that can be stored comes near these.
const MOST_CARRIED_BYTES: usize = 2 << 20;
const DEEPEST: usize = 64;

pub fn parse(annotation: &str) -> Result<Patch, Obstacle> {
    if annotation.trim().is_empty() {
        return Ok(Patch::default());
    }
    let unreadable = |error| Obstacle::Invalid(format!("the JSON patch is unreadable: {}", json_fault(&error)));
    let patch: Patch = serde_json::from_str(annotation).map_err(unreadable)?;
    let mut changed = patch.iter().flat_map(|operation| match operation {
        PatchOperation::Move(MoveOperation { from, path }) => [from.as_str(), path.as_str()],
        other => [other.path().as_str(); 2],
    });
    if let Some(path) = changed.find(|path| !path.starts_with("/spec/")) {
        return Err(Obstacle::Invalid(format!("the JSON patch can only modify spec fields, not {}", quoted(path))));
    }
    drop(changed);
    Ok(patch)
}

/// After an error, `ssp` is half patched.
pub fn apply(patch: &Patch, ssp: &mut Value) -> Result<(), Obstacle> {
    let mut carried = 0;
    for (number, operation) in (1..).zip(patch.iter()) {
        let value = match operation {
            PatchOperation::Copy(CopyOperation { from, .. }) | PatchOperation::Move(MoveOperation { from, .. }) => {
                ssp.pointer(from.as_str())
            }
            PatchOperation::Add(add) => Some(&add.value),
            PatchOperation::Replace(replace) => Some(&replace.value),
            PatchOperation::Remove(_) | PatchOperation::Test(_) => None,
        };
        carried += value.map_or(0, |value| value.to_string().len());
        if carried > MOST_CARRIED_BYTES || operation.path().count() + value.map_or(0, depth) > DEEPEST {
            let limits =
                format!("write more than {} MiB, or nest deeper than {DEEPEST} levels", MOST_CARRIED_BYTES >> 20);
            return Err(Obstacle::Invalid(format!("the JSON patch may not {limits}")));
        }
        json_patch::patch_unsafe(ssp, std::slice::from_ref(operation)).map_err(|error| Obstacle::PatchFails {
            number,
            path: operation.path().to_string(),
            problem: error.kind.to_string(),
        })?;
    }
    if patch.is_empty() { Ok(()) } else { with_defaults(ssp).map_err(|error| Obstacle::Invalid(error.to_string())) }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
