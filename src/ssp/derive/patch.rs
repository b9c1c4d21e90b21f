//! The JSON patch with which a HyperConverged overrides its SSP.

use json_patch::{
    AddOperation, CopyOperation, MoveOperation, Patch, PatchErrorKind, PatchOperation, RemoveOperation,
    jsonptr::{Pointer, PointerBuf},
};
use serde_json::Value;

use super::{Obstacle, with_defaults};
use crate::text::{json_fault, quoted};

/// Each copy can double the document, and each move can deepen it. No SSP that can be stored comes near these.
const MOST_CARRIED_BYTES: usize = 2 << 20;
const DEEPEST: usize = 64;

pub fn parse(annotation: &str) -> Result<Patch, Obstacle> {
    if matches!(annotation.trim(), "" | "null") {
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
                ssp.pointer(absolute(from, ssp, false).as_str())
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
        perform(operation, value.cloned(), ssp).map_err(|problem| Obstacle::PatchFails {
            number,
            path: operation.path().to_string(),
            problem: problem.to_string(),
        })?;
    }
    if patch.is_empty() { Ok(()) } else { with_defaults(ssp).map_err(|error| Obstacle::Invalid(error.to_string())) }
}

/// In the dialect of the HyperConverged operator's library. `value` is what the operation writes, if that exists.
fn perform(operation: &PatchOperation, value: Option<Value>, ssp: &mut Value) -> Result<(), PatchErrorKind> {
    let run = |ssp: &mut Value, operation| json_patch::patch_unsafe(ssp, &[operation]).map_err(|error| error.kind);
    let remove = |ssp: &mut Value, path| {
        let path = absolute(path, ssp, false);
        run(ssp, PatchOperation::Remove(RemoveOperation { path }))
    };
    if let PatchOperation::Test(test) = operation {
        // An absent field equals null.
        let path = absolute(&test.path, ssp, false);
        let has_parent = || path.parent().and_then(|parent| ssp.pointer(parent.as_str())).is_some_and(Value::is_object);
        let found = ssp.pointer(path.as_str()).or_else(|| has_parent().then_some(&Value::Null));
        let found = found.ok_or(PatchErrorKind::InvalidPointer)?;
        return if *found == test.value { Ok(()) } else { Err(PatchErrorKind::TestFailed) };
    }
    let value = match (operation, value) {
        (PatchOperation::Remove(_), _) => return remove(ssp, operation.path()),
        (_, value) => value.ok_or(PatchErrorKind::InvalidFromPointer)?,
    };
    match operation {
        PatchOperation::Move(MoveOperation { from, .. }) => remove(ssp, from)?,
        PatchOperation::Replace(_) => remove(ssp, operation.path())?,
        _ => {}
    }
    let path = absolute(operation.path(), ssp, true);
    run(ssp, PatchOperation::Add(AddOperation { path, value }))
}

/// `path` with its indices counted from the start: -1 is a list's last item, or for an insertion the place after it.
fn absolute(path: &Pointer, document: &Value, inserts: bool) -> PointerBuf {
    let mut found = PointerBuf::new();
    let count = path.count();
    for (position, token) in (1..).zip(path.tokens()) {
        let index = token.encoded().parse::<isize>().ok().and_then(|index| {
            let length = document.pointer(found.as_str())?.as_array()?.len();
            let end = length + usize::from(inserts && position == count);
            usize::try_from(index).ok().or(end.checked_add_signed(index))
        });
        found.push_back(index.map_or(token.into_owned(), Into::into));
    }
    found
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
