//! Reads one level of a tree. Each level is one more scan of its text, so an object's `spec` is opened on the way.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{Fields, Tree};
use crate::json::Text;

pub fn level(json: &str) -> Option<Tree<'_>> {
    Level.deserialize(&mut serde_json::Deserializer::from_str(json)).ok()
}

/// Reads a Kubernetes object, which must be a map.
impl<'de: 'a, 'a> Deserialize<'de> for Tree<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Root)
    }
}

fn fields<'de, A: MapAccess<'de>>(mut map: A, opened: Option<&str>) -> Result<Tree<'de>, A::Error> {
    let mut fields = Fields::new();
    while let Some(Text(name)) = map.next_key()? {
        let value =
            if opened == Some(&name) { map.next_value_seed(Level)? } else { map.next_value::<&RawValue>()?.into() };
        fields.insert(name, value);
    }
    Ok(Tree::Map(fields))
}

struct Root;

impl<'de> Visitor<'de> for Root {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        fields(map, Some("spec"))
    }
}

/// Takes any value, since an odd `spec` must not fail its batch.
struct Level;

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Tree<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Tree::from(&Value::from(value)))
        }
    )*};
}

impl<'de> Visitor<'de> for Level {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        fields(map, None)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| list.next_element::<&RawValue>().transpose());
        items.map(|item| item.map(Tree::from)).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Tree::from(&Value::Null))
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
}
