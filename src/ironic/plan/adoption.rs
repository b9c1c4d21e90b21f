//! Leaves the pods that the operator made running, since a restart wipes an Ironic that has no database.
//!
//! Our templates differ from the operator's in small ways. So an adopted workload keeps its template, and the subject
//! records the one that we would have written. Once that one changes, it is applied. The record is not on the
//! Deployment, where an annotation would raise the generation and make it look unready.

use serde_json::{Value, json};

use super::{
    Pass, Planned, Versions, fail,
    likeness::{covers, has_all},
    managers::have_written_status,
    metadata,
    objects::{fingerprint, last_applied},
    status::ready_condition,
};
use crate::{
    cluster::Kind,
    ironic::{
        api::Spec,
        render::{
            DAEMON_SET, DEPLOYMENT, VERSION_LABEL, Wanted, database, digest_in, is_digest_annotation, named, switching,
            workload,
        },
        settings::Policy,
        version::Release,
    },
    json::items,
};

const PREFIX: &str = "portcullis/adopted";
/// The last generation that the operator is known to have rolled out, or 0.
const GENERATION: &str = "portcullis/adopted-generation";

impl<'a> Pass<'a> {
    /// Whether status still holds a `Ready` that someone else wrote.
    pub(super) fn has_operators_word(&self) -> bool {
        ready_condition(self.object).is_some_and(|ready| ready.holds()) && !have_written_status(self.object)
    }

    /// Must come before our first write to status, which erases the operator's word on how far it got.
    pub(super) fn note_adoption(&self) -> Planned {
        if self.metadata.annotations.contains_key(GENERATION) || self.metadata.is_terminating() {
            return Ok(());
        }
        for (kind, name) in self.workloads() {
            let is_foreign = |live| last_applied(live).is_none() || metadata(live).controller().is_none();
            if self.get(kind, &name)?.is_some_and(is_foreign) {
                // The operator also stamps a generation that it has refused, or has yet to roll out.
                let ready = ready_condition(self.object).filter(|ready| ready.holds());
                let rolled_out = ready.map_or(0, |ready| ready.observed_generation.unwrap_or(i64::MAX));
                return self.annotate(GENERATION, &rolled_out.min(self.metadata.generation).to_string());
            }
        }
        Ok(())
    }

    fn workloads(&self) -> Vec<(Kind, String)> {
        if self.subject.is_database {
            return vec![(DEPLOYMENT, database::name(self.name()))];
        }
        let name = workload::name(self.name());
        vec![(DEPLOYMENT, name.clone()), (DAEMON_SET, name), (DEPLOYMENT, switching::deployment_name(self.name()))]
    }

    /// Each release of the operator has its own default version. So unless one is named, an adopted Ironic keeps what
    /// it runs: the installed version, or the next one if its pods have already moved on.
    pub(super) fn policy_keeping_version(
        &self,
        spec: &Spec,
        running: Option<&Value>,
        versions: &Versions,
    ) -> Planned<Policy> {
        let policy = self.settings.policy;
        let is_kept =
            spec.version.is_empty() && !policy.names_a_version && self.metadata.annotations.contains_key(GENERATION);
        let label = running.and_then(|live| live["spec"]["template"]["metadata"]["labels"][VERSION_LABEL].as_str());
        let version = label.or(versions.installed.as_deref()).or(versions.requested.as_deref());
        match version.filter(|_| is_kept).map(|version| Release::find(version, !spec.database_name.is_empty())) {
            None => Ok(policy),
            Some(Ok(default_release)) => Ok(Policy { default_release, ..policy }),
            Some(Err(problem)) => {
                let fix = format!("set spec.version to upgrade it; {}", Release::choices());
                fail(Some("VersionError"), format!("left as it runs, because {problem}; {fix}"))
            }
        }
    }

    /// Like [`Self::apply`], for a Deployment or a DaemonSet. The operator may have chosen `other_image` where we would not.
    pub(super) fn apply_workload(&self, wanted: &Wanted, other_image: Option<&str>) -> Planned<&'a Value> {
        let Some(live) = self.claim(wanted)?.filter(|live| last_applied(live).is_none()) else {
            return self.apply(wanted);
        };
        let (ours, theirs) = (wanted.template(), &live["spec"]["template"]);
        if is_outdated(theirs, ours, other_image) {
            return self.apply(wanted);
        }
        let record = format!("{PREFIX}{}", wanted.name.strip_prefix(self.name()).unwrap_or_default());
        let is_rolled_out = self.metadata.annotations.get(GENERATION) == Some(&self.metadata.generation.to_string());
        match self.metadata.annotations.get(&record) {
            Some(recorded) if *recorded == fingerprint(ours) => self.mend(wanted, live),
            None if is_rolled_out || has_all(theirs, ours) => self.annotate(&record, &fingerprint(ours)),
            _ => self.apply(wanted),
        }
    }

    fn annotate<T>(&self, key: &str, value: &str) -> Planned<T> {
        self.patch_subject(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Sets what can be set without a restart.
    fn mend(&self, wanted: &Wanted, live: &'a Value) -> Planned<&'a Value> {
        let (labels, replicas) = (&wanted.body["metadata"]["labels"], &wanted.body["spec"]["replicas"]);
        let is_owned = metadata(live).controller().is_some_and(|owner| owner.uid == self.metadata.uid);
        if is_owned && covers(&live["metadata"]["labels"], labels) && live["spec"]["replicas"] == *replicas {
            return Ok(live);
        }
        let metadata = json!({"labels": labels, "ownerReferences": self.owners_with_subject(live)});
        self.patch(wanted.kind, live, json!({"metadata": metadata, "spec": {"replicas": replicas}}))
    }
}

/// Whether the operator, of whatever age, would have restarted this pod too: for its version, a Secret, a volume or an
/// image. These can change while the spec does not.
fn is_outdated(theirs: &Value, ours: &Value, other_image: Option<&str>) -> bool {
    let version = |template: &Value| template["metadata"]["labels"][VERSION_LABEL].clone();
    let has_other_version = !version(theirs).is_null() && version(theirs) != version(ours);
    let annotations = ours["metadata"]["annotations"].as_object().into_iter().flatten();
    let mut digests = annotations.filter(|(key, _)| is_digest_annotation(key));
    let has_other_secret = digests.any(|(key, digest)| digest_in(theirs, key).is_some_and(|old| digest != old));
    let counterpart = |list: &str, item: &Value| named(&theirs["spec"][list], &item["name"]);
    let has_other_volume = items(&ours["spec"]["volumes"]).iter().any(|volume| {
        counterpart("volumes", volume).is_none_or(|old| old["secret"]["secretName"] != volume["secret"]["secretName"])
    });
    let has_other_image = ["containers", "initContainers"].into_iter().any(|list| {
        items(&ours["spec"][list]).iter().any(|container| match counterpart(list, container) {
            Some(old) => old["image"] != container["image"] && old["image"].as_str() != other_image,
            // The downloader has been renamed.
            None => list == "containers",
        })
    });
    has_other_version || has_other_secret || has_other_volume || has_other_image
}
