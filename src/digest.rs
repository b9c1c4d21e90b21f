//! Short stand-ins for values that are only ever compared.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Another build may give another number, so never store one outside the process.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
