//! Turns the outcome of a pass into status and events, in the shape and the words of the subject's group.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Subject, metadata};
use crate::{
    cluster::{Condition, Event},
    ironic::api::{Group, given},
    text::{printable, shortened},
};

const READY: &str = "Ready";
pub(super) const FAILED: &str = "DeploymentFailed";
pub(super) const AWAITING_DATABASE: &str = "database is not ready yet";
const LONGEST_MESSAGE: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Ready,
    Waiting(String),
    Failed {
        event: Option<&'static str>,
        message: String,
    },
    /// Deleted, or being deleted with nothing left for us to do.
    Gone,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Versions {
    pub requested: Option<String>,
    pub installed: Option<String>,
}

impl Versions {
    pub(super) fn of(object: &Value) -> Self {
        let (status, text) = (&object["status"], |value: &Value| value.as_str().and_then(given).map(str::to_owned));
        let installed = &status["installedVersion"];
        Self { requested: text(&status["requestedVersion"]), installed: text(installed).or(text(&installed["branch"])) }
    }
}

fn conditions(object: &Value) -> Vec<Condition> {
    Vec::deserialize(&object["status"]["conditions"]).unwrap_or_default()
}

pub(super) fn ready_condition(object: &Value) -> Option<Condition> {
    Condition::find(&conditions(object), READY).cloned()
}

pub struct Report {
    /// A guarded merge patch.
    pub patch: Value,
    pub events: Vec<Event>,
}

/// `None` if status already says all this.
pub fn report(
    subject: &Subject,
    object: &Value,
    outcome: &Outcome,
    versions: &Versions,
    now: Timestamp,
) -> Option<Report> {
    let noun = if subject.is_database { "database" } else { "ironic" };
    let (reason, message) = match (outcome, subject.group) {
        (Outcome::Gone, _) => return None,
        (Outcome::Ready, Group::Current) => ("DeploymentAvailable", format!("{noun}: resources are available")),
        (Outcome::Ready, Group::Older) => ("DeploymentAvailable", format!("{noun} is available")),
        (Outcome::Waiting(what), Group::Current) if what == AWAITING_DATABASE => ("DeploymentInProgress", what.clone()),
        (Outcome::Waiting(what), Group::Current) => ("DeploymentInProgress", format!("{noun}: {what}")),
        (Outcome::Waiting(_), Group::Older) => ("DeploymentInProgress", "deployment is not ready yet".to_owned()),
        (Outcome::Failed { message, .. }, _) => {
            (FAILED, format!("{noun}: {}", printable(&shortened(message, LONGEST_MESSAGE))))
        }
    };
    let is_ready = *outcome == Outcome::Ready;
    let mut all = conditions(object);
    Condition::new(READY, is_ready, reason, &message, metadata(object).generation).set_in(&mut all, now);

    let before = Versions::of(object);
    let requested = versions.requested.as_ref().filter(|_| subject.group == Group::Current);
    let is_new_request = requested.is_some() && requested != before.requested.as_ref();
    if all == conditions(object) && versions.installed == before.installed && !is_new_request {
        return None;
    }
    let mut status = json!({"conditions": all});
    if versions.installed != before.installed {
        let installed = &versions.installed;
        status["installedVersion"] =
            if subject.group == Group::Older { json!({"branch": installed}) } else { json!(installed) };
    }
    let mut events = Vec::new();
    if let Some(requested) = requested.filter(|_| is_new_request) {
        status["requestedVersion"] = json!(requested);
        let installed = before.installed.as_deref().unwrap_or("none");
        events.push(Event::normal(
            "VersionChange",
            format!("version {requested} was requested; installed is {installed}"),
        ));
    }
    if let Outcome::Failed { event: Some(reason), .. } = outcome {
        events.push(Event::warning(reason, &message));
    }
    match (ready_condition(object).is_some_and(|ready| ready.holds()), is_ready) {
        _ if subject.is_database => {}
        (false, true) => events.push(Event::normal("IronicReady", "Ironic is ready")),
        (true, false) => events.push(Event::warning("IronicNotReady", message)),
        _ => {}
    }
    let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "status": status});
    Some(Report { patch, events })
}
