//! Manifests on disk, read as kubectl reads them, with the place of every value.

mod json;
mod node;
mod position;
mod quote;
mod scalar;
mod source;
mod write;
mod yaml;

pub use node::{Content, Entry, Node};
pub use position::{Cursor, Position, SyntaxError};
pub use quote::{MASK, Quote, Quoter};
pub use source::{Source, find};
pub use write::{to_yaml, yaml_word};

/// Leaves room for a review's envelope inside the 128 levels of its JSON.
const DEEPEST: usize = 100;

fn too_deep() -> String {
    format!("nesting is deeper than {DEEPEST} levels")
}
