//! JSON that is parsed only where it is touched. The rest stays text, so it costs one copy and is never respelled.

mod read;

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

pub type Fields<'a> = BTreeMap<Cow<'a, str>, Tree<'a>>;

/// A path is field names joined by dots.
#[derive(Debug, Clone)]
pub enum Tree<'a> {
    /// Valid JSON, with no space around it.
    Unread(Cow<'a, str>),
    Map(Fields<'a>),
    List(Vec<Tree<'a>>),
}

impl<'a> Tree<'a> {
    /// Opens a map, or returns `None` if this is something else.
    pub fn fields(&mut self) -> Option<&mut Fields<'a>> {
        self.open('{');
        if let Self::Map(fields) = self { Some(fields) } else { None }
    }

    /// Opens a list, or returns `None` if this is something else.
    pub fn items(&mut self) -> Option<&mut Vec<Self>> {
        self.open('[');
        if let Self::List(items) = self { Some(items) } else { None }
    }

    fn open(&mut self, bracket: char) {
        let opened = match self {
            Self::Unread(Cow::Borrowed(json)) if json.starts_with(bracket) => read::level(json),
            Self::Unread(Cow::Owned(json)) if json.starts_with(bracket) => read::level(json).map(Tree::into_owned),
            _ => None,
        };
        if let Some(opened) = opened {
            *self = opened;
        }
    }

    pub fn get(&mut self, path: &str) -> Option<&mut Self> {
        path.split('.').try_fold(self, |parent, name| parent.fields()?.get_mut(name))
    }

    /// Removes a field, and leaves its parent even if that is now empty.
    pub fn take(&mut self, path: &str) -> Option<Self> {
        match path.rsplit_once('.') {
            Some((parent, name)) => self.get(parent)?.fields()?.remove(name),
            None => self.fields()?.remove(path),
        }
    }

    /// Sets a field, making a map of each parent that is missing or is no map.
    pub fn put(&mut self, path: &'a str, value: impl Into<Self>) {
        let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
        if self.fields().is_none() {
            *self = Self::default();
        }
        let Self::Map(fields) = self else { return };
        match rest {
            Some(rest) => fields.entry(name.into()).or_default().put(rest, value),
            None => drop(fields.insert(name.into(), value.into())),
        }
    }

    /// Adds what `other` has and this lacks, at any depth of maps.
    pub fn fill_from(&mut self, mut other: Self) {
        let (Some(fields), Some(others)) = (self.fields(), other.fields()) else { return };
        for (name, value) in std::mem::take(others) {
            match fields.get_mut(&name) {
                Some(field) => field.fill_from(value),
                None => drop(fields.insert(name, value)),
            }
        }
    }

    /// A string, number or boolean, if it is a `T`.
    pub fn scalar<'t, T: Deserialize<'t>>(&'t self) -> Option<T> {
        if let Self::Unread(json) = self { serde_json::from_str(json).ok() } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Unread(json) if json == "null")
    }

    /// Whether it is `null` or `{}`.
    pub fn is_empty(&mut self) -> bool {
        self.is_null() || self.fields().is_some_and(|fields| fields.is_empty())
    }

    /// As compact JSON with sorted keys.
    pub fn canonical(&mut self) -> String {
        self.open_all();
        self.to_string()
    }

    fn open_all(&mut self) {
        if let Some(fields) = self.fields() {
            fields.values_mut().for_each(Self::open_all);
        } else if let Some(items) = self.items() {
            items.iter_mut().for_each(Self::open_all);
        }
    }

    pub fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.to_string())
    }

    pub fn write(&self, out: &mut String) {
        match self {
            Self::Unread(json) => out.push_str(json),
            Self::List(items) => write_all(['[', ']'], items, out, Self::write),
            Self::Map(fields) => write_all(['{', '}'], fields, out, |(name, value), out| {
                if name.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
                    out.push_str(&Value::from(&**name).to_string());
                } else {
                    out.extend(["\"", name, "\""]);
                }
                out.push(':');
                value.write(out);
            }),
        }
    }

    pub fn into_owned(self) -> Tree<'static> {
        match self {
            Self::Unread(json) => Tree::Unread(json.into_owned().into()),
            Self::List(items) => Tree::List(items.into_iter().map(Self::into_owned).collect()),
            Self::Map(fields) => Tree::Map(
                fields.into_iter().map(|(name, value)| (name.into_owned().into(), value.into_owned())).collect(),
            ),
        }
    }
}

fn write_all<I: IntoIterator>([open, close]: [char; 2], all: I, out: &mut String, one: fn(I::Item, &mut String)) {
    out.push(open);
    for (index, item) in all.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        one(item, out);
    }
    out.push(close);
}

impl Default for Tree<'_> {
    fn default() -> Self {
        Self::Map(Fields::new())
    }
}

impl fmt::Display for Tree<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut json = String::new();
        self.write(&mut json);
        f.write_str(&json)
    }
}

impl<'a> From<&'a RawValue> for Tree<'a> {
    fn from(json: &'a RawValue) -> Self {
        Self::Unread(json.get().into())
    }
}

impl From<&Value> for Tree<'_> {
    fn from(value: &Value) -> Self {
        Self::Unread(value.to_string().into())
    }
}

impl From<String> for Tree<'_> {
    fn from(text: String) -> Self {
        Self::from(&Value::String(text))
    }
}

impl From<bool> for Tree<'_> {
    fn from(flag: bool) -> Self {
        Self::Unread(if flag { "true" } else { "false" }.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_field_respells_nothing() {
        let json = r#"{"a":{"n":1.50,"s":"\u003c"},"q\"":[1e3, 18446744073709551616]}"#;
        let mut tree: Tree = serde_json::from_str(json).unwrap();
        let number = tree.take("a.n").unwrap();
        tree.put("b.c", number);
        assert_eq!(tree.to_string(), r#"{"a":{"s":"\u003c"},"b":{"c":1.50},"q\"":[1e3, 18446744073709551616]}"#);
    }

    #[test]
    fn a_spec_may_be_anything() {
        for spec in ["null", "true", "-1", "1", "0.5", r#""a""#, "[1.50]", r#"{"a":{"spec":1.50}}"#] {
            let json = format!(r#"{{"spec":{spec}}}"#);
            assert_eq!(serde_json::from_str::<Tree>(&json).unwrap().canonical(), json);
        }
    }

    #[test]
    fn the_canonical_form_is_compact_and_sorted_at_every_depth() {
        let mut tree: Tree = serde_json::from_str(r#"{"b": [ {"y": 1.0, "x": " "} ], "a": {}}"#).unwrap();
        assert_eq!(tree.canonical(), r#"{"a":{},"b":[{"x":" ","y":1.0}]}"#);
    }
}
