//! A machine's BIOS as Ironic reports it, turned into what Metal3 stores. Pure.

use std::{borrow::Cow, hash::Hash, sync::LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use serde::Deserialize;

use super::{
    api::Current,
    interned::Recent,
    nature,
    schema::{Rule, Schema, Type},
};
use crate::json::{SortedMap, Text, null_as_default};

/// Each with its name.
static SCHEMAS: LazyLock<Recent<(Schema, String)>> = LazyLock::new(Recent::default);

#[derive(Debug, Clone, PartialEq)]
pub struct Reading<'a> {
    /// For `status.settings`. A password-typed entry keeps its name and loses its value.
    pub current: Current<'a>,
    /// The names of those entries, in order.
    pub passwords: Vec<String>,
    pub schema: Schema,
    /// What BMO calls this schema.
    pub schema_name: String,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    bios: Vec<Setting<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Setting<'a> {
    name: Text<'a>,
    value: Option<Text<'a>>,
    attribute_type: Option<Text<'a>>,
    #[serde(default, deserialize_with = "null_as_default")]
    allowable_values: Vec<Text<'a>>,
    lower_bound: Option<i64>,
    upper_bound: Option<i64>,
    min_length: Option<i64>,
    max_length: Option<i64>,
    read_only: Option<bool>,
    unique: Option<bool>,
}

impl<'a> Reading<'a> {
    /// From the reply to `GET /v1/nodes/{id}/bios?detail=True`.
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        let reply: Reply = serde_json::from_str(json)?;
        let settings: SortedMap<Setting> =
            reply.bios.into_iter().map(|setting| (setting.name.0.clone(), setting)).collect();
        let descriptions: Vec<_> = settings.iter().map(|(_, setting)| setting.description()).collect();
        let (schema, schema_name) = SCHEMAS.get_or_make(descriptions, || (schema(&settings), schema_name(&settings)));
        let mut passwords = Vec::new();
        let shown = settings.into_entries().filter(|(name, _)| !nature::is_named_password(name));
        let current = shown.map(|(Text(name), setting)| {
            let is_password = setting.attribute_type.as_deref() == Some("Password");
            passwords.extend(is_password.then(|| name.to_string()));
            (name, setting.value.filter(|_| !is_password).unwrap_or_default())
        });
        Ok(Self { current: current.collect(), passwords, schema, schema_name })
    }
}

fn schema(settings: &SortedMap<Setting>) -> Schema {
    let shown = settings.iter().filter(|(name, _)| !nature::is_named_password(name));
    SortedMap::from_iter(shown.filter_map(|(name, setting)| Some((name, setting.rule()?)))).into()
}

impl Setting<'_> {
    /// All but the value.
    fn description(&self) -> impl Hash {
        let Self {
            name,
            value: _,
            attribute_type,
            allowable_values,
            lower_bound,
            upper_bound,
            min_length,
            max_length,
            read_only,
            unique,
        } = self;
        (name, attribute_type, allowable_values, [lower_bound, upper_bound, min_length, max_length], read_only, unique)
    }

    /// `None` for a password, and for a type that the CRD does not take. BMO would refuse to set either.
    fn rule(&self) -> Option<Rule> {
        let attribute_type = match self.attribute_type.as_deref().unwrap_or_default() {
            "" => Type::Untyped,
            "Enumeration" => Type::Enumeration,
            "String" => Type::String,
            "Integer" => Type::Integer,
            "Boolean" => Type::Boolean,
            _ => return None,
        };
        let allowable_values = self.allowable_values.iter().map(|value| Box::from(&**value)).collect();
        let Self { lower_bound, upper_bound, min_length, max_length, read_only, unique, .. } = *self;
        Some(Rule {
            allowable_values,
            attribute_type,
            lower_bound,
            upper_bound,
            min_length,
            max_length,
            read_only,
            unique,
        })
    }
}

/// A hash of the sorted words of every setting, passwords included. Different schemas can share one.
fn schema_name(settings: &SortedMap<Setting>) -> String {
    let mut words: Vec<Cow<str>> = Vec::new();
    for (name, setting) in settings.iter() {
        words.extend([name, setting.attribute_type.as_deref().unwrap_or_default()].map(Cow::from));
        words.extend(setting.allowable_values.iter().map(|value| Cow::from(&**value)));
        let numbers = [setting.lower_bound, setting.upper_bound, setting.min_length, setting.max_length];
        words.extend(numbers.into_iter().flatten().map(|number| as_bmo_reads(number).to_string().into()));
        words.extend(setting.read_only.map(|read_only| Cow::from(if read_only { "true" } else { "false" })));
    }
    words.sort_unstable();
    let hash = digest(&SHA256, format!("[{}]", words.join(" ")).as_bytes());
    format!("schema-{:08x}", hash.as_ref().iter().take(4).fold(0, |start, byte| start << 8 | u32::from(*byte)))
}

/// BMO passes numbers through a float. Where that overflows it reads nothing at all, and the exact number stands.
fn as_bmo_reads(number: i64) -> i64 {
    if number.unsigned_abs() <= 1 << 53 { number } else { (number as f64).to_string().parse().unwrap_or(number) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn name_with_bound(bound: i64) -> String {
        let reply = json!({"bios": [{"name": "N", "upper_bound": bound}]}).to_string();
        let reading = Reading::parse(&reply).unwrap();
        assert_eq!(reading.schema.get("N").unwrap().upper_bound, Some(bound));
        reading.schema_name
    }

    #[test]
    fn bounds_are_exact_in_the_schema_and_rounded_in_its_name() {
        assert_eq!(name_with_bound((1 << 53) + 1), name_with_bound(1 << 53));
        assert_ne!(name_with_bound(i64::MAX), name_with_bound(i64::MAX - 1));
    }

    #[test]
    fn no_password_is_kept_under_any_name() {
        let reply = json!({"bios": [
            {"name": "Setup001", "value": "hunter2", "attribute_type": "Password"},
            {"name": "AdminPassword", "value": "hunter2", "attribute_type": "String"},
            {"name": "Banner", "value": null, "allowable_values": null},
        ]})
        .to_string();
        let reading = Reading::parse(&reply).unwrap();
        let current: Vec<_> = reading.current.iter().map(|(name, value)| (name, &**value)).collect();
        assert_eq!(current, [("Banner", ""), ("Setup001", "")]);
        assert_eq!(json!(reading.schema), json!({"Banner": {}}));
    }
}
