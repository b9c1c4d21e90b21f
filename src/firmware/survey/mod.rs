//! What stored objects say of a host and of a fleet, for `settings`, `fleet` and the provisioning gate. Pure.

mod drift;
mod rows;

pub use drift::{Disagreement, Drift, Model};
pub use rows::Row;
use serde::Serialize;

use super::{
    api::{HostSettings, Status},
    catalogue::{machine, places},
    controller::{self, Assessment},
    nature,
    schema::Schema,
};
use crate::cluster::{Condition, Key};

/// A stored HostFirmwareSettings.
pub struct Host<'a>(HostSettings<'a, Observed<'a>>);

type Observed<'a> = Status<'a, Option<Vec<Condition>>>;

/// In the order in which they call for attention.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Invalid,
    Pending,
    #[default]
    Unread,
    Applied,
}

#[derive(Debug, Default, Serialize)]
pub struct Standing {
    pub state: State,
    /// Each with its fix.
    pub faults: Vec<String>,
    /// The settings that a machine which has been read does not have yet.
    pub pending: Vec<String>,
}

impl<'a> Host<'a> {
    pub fn parse(json: &'a [u8]) -> serde_json::Result<Self> {
        // Checking the encoding once is quicker than checking it in every string.
        serde_json::from_str(str::from_utf8(json).map_err(serde::de::Error::custom)?).map(Self)
    }

    pub fn is_read(&self) -> bool {
        self.0.reading().is_some()
    }

    /// Where its schema may be, in order.
    pub fn places(&self, namespace: &str, catalogue: &str) -> Vec<Key> {
        places(&self.0, self.0.reading(), namespace, catalogue)
    }

    /// Judged afresh, since the conditions may be stale, and name no setting where BMO wrote them.
    pub fn assess(&self, schema: Option<&Schema>) -> Standing {
        let machine = machine(&self.0, self.0.reading(), schema);
        let mut faults = Assessment::of(&machine, self.0.wanted()).faults;
        if faults.is_empty() && self.is_marked_invalid() {
            faults.push(
                "its condition Valid is False, so baremetal-operator ignores the settings; see its events".into(),
            );
        }
        let differing = self.0.wanted().iter().filter(|(name, value)| !controller::is_applied(&machine, name, value));
        let pending: Vec<_> = differing.filter(|_| self.is_read()).map(|(name, _)| name.to_owned()).collect();
        let state = if !faults.is_empty() {
            State::Invalid
        } else if !self.is_read() {
            State::Unread
        } else if !pending.is_empty() {
            State::Pending
        } else {
            State::Applied
        };
        Standing { state, faults, pending }
    }

    /// BMO also calls settings invalid while it has nothing to check them against, which means nothing.
    fn is_marked_invalid(&self) -> bool {
        let valid = self.0.reading().and_then(|status| Condition::find(status.conditions.as_ref()?, "Valid"));
        let is_current =
            |valid: &Condition| valid.observed_generation.is_some_and(|seen| Some(seen) == self.0.generation());
        valid.is_some_and(|valid| valid.status == "False" && is_current(valid))
    }
}

/// Only a schema tells a password-typed setting from the others, by leaving it out.
fn is_secret(name: &str, schema: Option<&Schema>) -> bool {
    schema.and_then(|schema| schema.get(name)).is_none_or(|rule| nature::suggests_secret(name, &rule.attribute_type))
}
