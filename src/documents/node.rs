//! A YAML or JSON value that remembers where it was written.

use std::ops::Range;

use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub content: Content,
    /// Bytes of the source text.
    pub span: Range<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    /// In written order, repeated keys included. The last of them counts.
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
    /// It came through `<<`, so overriding it is no mistake.
    pub is_merged: bool,
}

impl Node {
    pub fn into_json(self) -> Value {
        match self.content {
            Content::Scalar(value) => value,
            Content::List(items) => items.into_iter().map(Self::into_json).collect(),
            Content::Map(entries) => entries.into_iter().map(|entry| (entry.key, entry.value.into_json())).collect(),
        }
    }
}
