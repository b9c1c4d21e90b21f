//! One row of the webhook table: what it is called for, and under which path.

use super::Operation;
use crate::cluster::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Mutate,
    Validate,
}

/// A CEL expression that must hold for the API server to call the webhook at all.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct MatchCondition {
    pub name: &'static str,
    pub expression: &'static str,
}

impl MatchCondition {
    pub const CHANGES_SPEC: Self =
        Self { name: "changes-spec", expression: "oldObject == null || object.?spec != oldObject.?spec" };
}

#[derive(Debug, Clone, Copy)]
pub struct Route {
    pub phase: Phase,
    pub kind: Kind,
    /// Each gets its own path and is judged as it was written, so admission never waits for conversion.
    pub versions: &'static [&'static str],
    pub operations: &'static [Operation],
    /// Further operations that can only be warned of, and so go ahead while portcullis is down.
    pub advises_on: &'static [Operation],
    /// Admit when portcullis cannot be reached, or cannot reach what it needs.
    pub fails_open: bool,
    pub match_conditions: &'static [MatchCondition],
}

impl Route {
    /// Fails closed, for CREATE and UPDATE.
    pub const fn new(phase: Phase, kind: Kind, versions: &'static [&'static str]) -> Self {
        let operations = &[Operation::Create, Operation::Update];
        Self { phase, kind, versions, operations, advises_on: &[], fails_open: false, match_conditions: &[] }
    }

    /// The path that controller-runtime would serve.
    pub fn path(&self, version: &str) -> String {
        let verb = match self.phase {
            Phase::Mutate => "mutate",
            Phase::Validate => "validate",
        };
        format!("/{verb}-{}-{version}-{}", self.kind.group.replace('.', "-"), self.kind.name.to_lowercase())
    }
}
