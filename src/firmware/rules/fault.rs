//! Finds the fault of one setting. Nothing here builds a message, so passing costs almost nothing.

use super::Machine;
use crate::{
    firmware::{
        api::{Unfit, Value},
        schema::{Rule, Type},
    },
    webhook::Severity,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The API server refuses or drops the value.
    Unfit(Unfit),

    // BMO calls the whole object invalid.
    Password,
    UnknownName,
    NotInSchema,
    ReadOnly,
    NotAllowed,
    NotAnInteger,
    OutOfRange,
    WrongLength,
    NotABoolean,
    UnknownType,

    // BMO accepts these, and then fails.
    /// BMO cannot decode the object, and stops handling every host.
    Beyond32Bits,
    /// Ironic takes `2` and `"2"` for different values, and puts the host in error.
    NumberForEnumeration,
    /// `"012"` never equals the `12` that is read back, so the host is prepared for ever.
    OddSpelling,
    /// Nor does `true` ever equal the `1` that is read back.
    EndlessBoolean,
}

/// The fault to report. `is_validated` is whether BMO looks at this object at all.
pub fn worst(machine: &Machine, name: &str, value: &Value, is_validated: bool) -> Option<(Fault, Severity)> {
    let deny = |fault| (fault, Severity::Deny);
    let warn = |fault| (fault, Severity::Warn);
    let rejection = rejected_by_bmo(machine, name, value);
    let trap = || tripping_bmo(machine, name, value);
    let rule = machine.schema.and_then(|schema| schema.get(name));
    match (rejection, value) {
        (Some(fault @ (Fault::Password | Fault::UnknownName)), _) if is_validated => Some(deny(fault)),
        (_, Value::Unfit(unfit)) => Some(deny(Fault::Unfit(*unfit))),
        // What is locked differs from one machine of a model to the next.
        (Some(Fault::ReadOnly), _) if machine.current.is_none() => {
            rule.and_then(|rule| breaks(rule, value)).or_else(trap).map(deny).or(Some(warn(Fault::ReadOnly)))
        }
        (Some(fault), _) if is_validated => Some(deny(fault)),
        (Some(fault), _) => trap().map(deny).or(Some(warn(fault))),
        (None, _) => trap().map(deny).or_else(|| {
            let is_boolean = rule.is_some_and(|rule| rule.attribute_type == Type::Boolean);
            (is_boolean && machine.current.is_none() && !machine.allow_booleans).then_some(warn(Fault::EndlessBoolean))
        }),
    }
}

/// BMO's own tests, in its order.
pub fn rejected_by_bmo(machine: &Machine, name: &str, value: &Value) -> Option<Fault> {
    if name.contains("Password") {
        return Some(Fault::Password);
    }
    if machine.current.is_some_and(|current| current.get(name).is_none()) {
        return Some(Fault::UnknownName);
    }
    match machine.schema?.get(name) {
        None if machine.current.is_some() => Some(Fault::NotInSchema),
        None => Some(Fault::UnknownName),
        Some(rule) if rule.is_read_only() => Some(Fault::ReadOnly),
        Some(rule) => breaks(rule, value),
    }
}

pub fn breaks(rule: &Rule, value: &Value) -> Option<Fault> {
    let text = value.text();
    let outside = |number: i64, low: Option<i64>, high: Option<i64>| {
        low.is_some_and(|low| number < low) || high.is_some_and(|high| number > high)
    };
    match &rule.attribute_type {
        Type::Untyped => None,
        Type::Enumeration => {
            rule.allowable_values.iter().all(|allowed| **allowed != *text).then_some(Fault::NotAllowed)
        }
        Type::Integer => match text.parse() {
            Ok(number) => outside(number, rule.lower_bound, rule.upper_bound).then_some(Fault::OutOfRange),
            Err(_) => Some(Fault::NotAnInteger),
        },
        Type::String => outside(text.len() as i64, rule.min_length, rule.max_length).then_some(Fault::WrongLength),
        Type::Boolean => (text != "true" && text != "false").then_some(Fault::NotABoolean),
        Type::Password => Some(Fault::Password),
        Type::Other(_) => Some(Fault::UnknownType),
    }
}

fn tripping_bmo(machine: &Machine, name: &str, value: &Value) -> Option<Fault> {
    if matches!(value, Value::Number(number) if i32::try_from(*number).is_err()) {
        return Some(Fault::Beyond32Bits);
    }
    let fault = match (&machine.schema?.get(name)?.attribute_type, value) {
        (Type::Enumeration, Value::Number(_)) => Fault::NumberForEnumeration,
        (Type::Integer, Value::Text(text)) if text.parse::<i64>().is_ok_and(|number| number.to_string() != *text) => {
            Fault::OddSpelling
        }
        (Type::Boolean, _) if reads_back_as_digit(machine, name) => Fault::EndlessBoolean,
        _ => return None,
    };
    // BMO sends only what differs.
    (!machine.already_has(name, value)).then_some(fault)
}

pub fn reads_back_as_digit(machine: &Machine, name: &str) -> bool {
    !machine.allow_booleans && matches!(machine.current_value(name), Some("0" | "1"))
}
