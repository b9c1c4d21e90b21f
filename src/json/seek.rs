//! Reads one value out of JSON, and nothing after it.

use std::fmt;

use serde::{
    Deserializer,
    de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};

use super::Text;

/// The value under these keys, if the bytes are readable up to its end. What follows may be broken or cut off.
pub fn seek<T: DeserializeOwned>(json: &[u8], path: &[&str]) -> Option<T> {
    let mut found = None;
    // Leaving a map early is an error to serde_json.
    let _ = Seek { path, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_slice(json));
    found
}

struct Seek<'s, T> {
    path: &'s [&'s str],
    found: &'s mut Option<T>,
}

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for Seek<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            return T::deserialize(deserializer).map(|value| *self.found = Some(value));
        }
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Seek<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<Text>()? {
            if let Some((_, path)) = self.path.split_first().filter(|(wanted, _)| **wanted == &*key) {
                return map.next_value_seed(Seek { path, found: self.found });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
