//! What a rule has to say about an object.

use std::{fmt, hash::Hash};

use super::Field;
use crate::digest::digest;

/// The most denials that one answer lists. The rest are counted.
pub const MOST_FINDINGS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Deny,
    Warn,
}

/// One fault: where it is, what is wrong and how to fix it.
///
/// Put a user's text into `problem` or `fix` only through [`crate::text::quoted`] or [`crate::text::excerpt`].
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    pub field: Field,
    /// The rule's name in CamelCase: the cause's reason, and a metric label.
    pub reason: &'static str,
    pub problem: String,
    pub fix: String,
    /// The field's value may be a secret, so a quoted source line must mask it.
    pub secret: bool,
    /// Stands for the offending value when the ratchet compares findings.
    pub(super) value: u64,
}

impl Finding {
    pub fn deny(field: impl Into<Field>, reason: &'static str, problem: impl Into<String>) -> Self {
        let (field, problem) = (field.into(), problem.into());
        let value = digest(&problem);
        Self { severity: Severity::Deny, field, reason, problem, fix: String::new(), secret: false, value }
    }

    pub fn warn(field: impl Into<Field>, reason: &'static str, problem: impl Into<String>) -> Self {
        Self { severity: Severity::Warn, ..Self::deny(field, reason, problem) }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// Tells the ratchet the offending value, where `problem` does not spell it out or says more than that.
    pub fn about(self, value: impl Hash) -> Self {
        Self { value: digest(&value), ..self }
    }

    pub fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    pub fn denies(&self) -> bool {
        self.severity == Severity::Deny
    }

    /// The problem and its fix, without the field.
    pub fn message(&self) -> String {
        if self.fix.is_empty() { self.problem.clone() } else { format!("{}; {}", self.problem, self.fix) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message())
    }
}
