//! What a family provides for a kind that has several versions.

use super::Tree;
use crate::cluster::Kind;

/// Converts one kind between its versions.
#[derive(Clone, Copy)]
pub struct Converter {
    pub kind: Kind,
    /// Without their group, newest first.
    pub versions: &'static [&'static str],
    /// Rearranges an object, apart from its `apiVersion`. The versions are among those above, and differ.
    ///
    /// It cannot fail, since one failure would make every list of that kind unreadable.
    pub rearrange: fn(object: &mut Tree<'_>, from: &str, to: &str),
}

impl Converter {
    /// Takes versions without their group.
    pub fn convert(&self, object: &mut Tree<'_>, from: &str, to: &str) {
        if from != to {
            (self.rearrange)(object, from, to);
            object.put("apiVersion", format!("{}/{to}", self.kind.group));
        }
    }

    /// The same for an object that is held as text.
    pub fn convert_json(&self, json: &str, from: &str, to: &str) -> serde_json::Result<String> {
        let mut object: Tree = serde_json::from_str(json)?;
        self.convert(&mut object, from, to);
        Ok(object.to_string())
    }

    pub(super) fn version_in<'v>(&self, api_version: &'v str) -> Option<&'v str> {
        self.kind.version_in(api_version).filter(|version| self.versions.contains(version))
    }
}
