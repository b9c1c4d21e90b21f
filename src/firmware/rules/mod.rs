//! Whether BIOS settings will work, and if not, how to fix them. Pure.

mod explain;
mod fault;

pub use fault::Fault;

use super::{
    api::{Current, Value, Wanted},
    schema::Schema,
};
use crate::webhook::{Field, Finding, MOST_FINDINGS, Severity, Verdict};

/// What is known of the machine. With neither status nor schema, only the rules that need none apply.
#[derive(Debug, Clone, Copy, Default)]
pub struct Machine<'a> {
    /// Absent until the machine has been read.
    pub current: Option<&'a Current<'a>>,
    /// Without `current`, this describes a machine of the same model, not this one.
    pub schema: Option<&'a Schema>,
    /// This cluster's BMO compares booleans by meaning.
    pub allow_booleans: bool,
}

pub fn setting_field(name: &str) -> Field {
    Field::new("spec.settings").key(name)
}

impl Machine<'_> {
    fn current_value(&self, name: &str) -> Option<&str> {
        self.current?.get(name).map(|text| &**text)
    }

    pub(super) fn already_has(&self, name: &str, value: &Value) -> bool {
        self.current_value(name) == Some(&*value.text())
    }

    /// BMO's test for having anything to do. It validates nothing otherwise.
    pub fn would_change(&self, wanted: &Wanted) -> bool {
        wanted.iter().any(|(name, value)| !self.already_has(name, value))
    }

    /// BMO's own verdict: if not, it ignores every setting.
    pub fn is_valid_for_bmo(&self, wanted: &Wanted) -> bool {
        !self.would_change(wanted)
            || wanted.iter().all(|(name, value)| fault::rejected_by_bmo(self, name, value).is_none())
    }

    /// At most one fault per setting, in name order.
    pub fn faults<'w>(&self, wanted: &'w Wanted) -> impl Iterator<Item = (&'w str, &'w Value<'w>, Fault, Severity)> {
        let is_validated = self.would_change(wanted);
        wanted.iter().filter_map(move |(name, value)| {
            let (fault, severity) = fault::worst(self, name, value, is_validated)?;
            Some((name, value, fault, severity))
        })
    }

    /// Explains the first [`MOST_FINDINGS`] of each severity, and counts the other denials.
    pub fn judge(&self, wanted: &Wanted) -> Verdict {
        let (mut findings, mut denials, mut warnings) = (Vec::<Finding>::new(), 0, 0);
        for (name, value, fault, severity) in self.faults(wanted) {
            let count = if severity == Severity::Deny { &mut denials } else { &mut warnings };
            *count += 1;
            if *count <= MOST_FINDINGS {
                findings.push(explain::finding(self, name, value, fault, severity));
            }
        }
        Verdict { findings, unlisted: denials.saturating_sub(MOST_FINDINGS), ..Verdict::default() }
    }
}

#[cfg(test)]
mod tests;
