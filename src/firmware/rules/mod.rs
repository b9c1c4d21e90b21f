//! Whether BIOS settings will work, and if not, how to fix them. Pure.

mod explain;
mod fault;

use fault::{Fault, Setting};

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
    fn would_change(&self, wanted: &Wanted) -> bool {
        wanted.iter().any(|(name, value)| !self.already_has(name, value))
    }

    /// BMO's own verdict: if not, it ignores every setting.
    pub fn is_valid_for_bmo(&self, wanted: &Wanted) -> bool {
        !self.would_change(wanted) || wanted.iter().all(|entry| Setting::of(self, entry).rejected_by_bmo().is_none())
    }

    /// One fault per setting at most, in name order. Explains the first [`MOST_FINDINGS`] of each severity, and counts
    /// the other denials.
    pub fn judge(&self, wanted: &Wanted) -> Verdict {
        let (mut findings, mut denials, mut warnings) = (Vec::<Finding>::new(), 0, 0);
        let is_validated = self.would_change(wanted);
        for setting in wanted.iter().map(|entry| Setting::of(self, entry)) {
            let Some((fault, severity)) = setting.worst(is_validated) else { continue };
            let count = if severity == Severity::Deny { &mut denials } else { &mut warnings };
            *count += 1;
            if *count <= MOST_FINDINGS {
                findings.push(setting.finding(fault, severity));
            }
        }
        Verdict { findings, unlisted: denials.saturating_sub(MOST_FINDINGS), ..Verdict::default() }
    }
}

#[cfg(test)]
mod tests;
