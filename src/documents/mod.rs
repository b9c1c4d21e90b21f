//! Manifests on disk, read as kubectl reads them, with the place of every value.

mod node;
mod parse;
mod scalar;
mod source;

pub use node::{Content, Entry, Node};
pub use parse::SyntaxError;
pub use source::{Source, find};
