//! Brings one dependent object to its wanted state by server-side apply, if it is ours to change.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Pass, Planned, Step, fail, managers, metadata, take};
use crate::{
    cluster::{Kind, OwnerReference, Write},
    ironic::{
        credentials::fnv,
        render::{IRONIC_LABEL, Labels, Wanted},
    },
    text::excerpt,
};

/// Holds the fingerprint of what we last applied. An object without it was made by the operator.
const APPLIED: &str = "portcullis/applied";

pub fn fingerprint(value: &Value) -> String {
    fnv([value.to_string().as_bytes()])
}

pub fn last_applied(live: &Value) -> Option<&str> {
    live["metadata"]["annotations"][APPLIED].as_str()
}

impl<'a> Pass<'a> {
    /// The object of that name, if the subject controls it.
    pub(super) fn ours(&self, kind: Kind, name: &str) -> Planned<Option<&'a Value>> {
        Ok(self.get(kind, name)?.filter(|live| metadata(live).controller().is_some_and(|owner| self.is_subject(owner))))
    }

    /// The same, or one that nothing controls, as after `kubectl delete --cascade=orphan`.
    pub(super) fn ours_or_orphan(&self, kind: Kind, name: &str) -> Planned<Option<&'a Value>> {
        Ok(self.get(kind, name)?.filter(|live| metadata(live).controller().is_none_or(|owner| self.is_subject(owner))))
    }

    /// Fails if something other than the subject controls `live`. Otherwise tells whether the subject does.
    pub(super) fn controls(&self, kind: Kind, live: &Value) -> Planned<bool> {
        let metadata = metadata(live);
        match metadata.controller() {
            Some(other) if !self.is_subject(other) => {
                let other = excerpt(&format!("{} {} of {}", other.kind, other.name, other.api_version));
                fail(None, format!("{} {} is already controlled by {other}", kind.name, metadata.name))
            }
            controller => Ok(controller.is_some()),
        }
    }

    /// The object that has the wanted one's name, unless it is someone else's. An orphan of ours is taken back.
    pub(super) fn claim(&self, wanted: &Wanted) -> Planned<Option<&'a Value>> {
        let Some(live) = self.get(wanted.kind, &wanted.name)? else { return Ok(None) };
        let selector = &wanted.body["spec"]["selector"];
        let looks_ours = live["metadata"]["labels"][IRONIC_LABEL] == self.name()
            || (!selector.is_null() && live["spec"]["selector"] == *selector);
        if self.controls(wanted.kind, live)? || looks_ours {
            return Ok(Some(live));
        }
        let Wanted { kind, name, .. } = wanted;
        fail(
            None,
            format!("{} {name} exists and was not made for this object; delete it, or use another name", kind.name),
        )
    }

    /// The owners of `live`, with the subject as its controller.
    pub(super) fn owners_with_subject(&self, live: &Value) -> Vec<OwnerReference> {
        let others = metadata(live).owner_references.into_iter().filter(|owner| !self.is_subject(owner));
        others.chain([self.as_controller()]).collect()
    }

    /// A selector cannot change, so that of an existing workload is kept.
    pub(super) fn selector(&self, workloads: &[Kind], name: &str, usual: Labels) -> Planned<Labels> {
        for kind in workloads {
            let live = self.ours(*kind, name)?;
            if let Some(Ok(selector)) = live.map(|live| Labels::deserialize(&live["spec"]["selector"]["matchLabels"])) {
                return Ok(selector);
            }
        }
        Ok(usual)
    }

    /// The whole of what we apply.
    pub(super) fn configuration(&self, wanted: &Wanted) -> Value {
        let mut body = wanted.body.clone();
        body["metadata"]["ownerReferences"] = json!([self.as_controller()]);
        body["metadata"]["annotations"][APPLIED] = fingerprint(&body).into();
        body
    }

    /// Returns the object once it is as wanted.
    pub(super) fn apply(&self, wanted: &Wanted) -> Planned<&'a Value> {
        let (target, mut body) = ((wanted.kind, wanted.name.clone()), self.configuration(wanted));
        if let Some(live) = self.claim(wanted)? {
            let (ours, is_current) = (managers::our_fields(live), last_applied(live) == last_applied(&body));
            let is_intact = ours.is_some_and(|fields| managers::holds_all(fields, &body));
            if (is_intact && is_current) || self.seen.applied.contains(&target) {
                return Ok(live);
            }
            let managers = match ours {
                None => managers::inherited(live),
                // This was accepted before, so an edit is in its way: say, our port under another number.
                Some(_) if is_current && self.seen.refused.contains(&target) => managers::reclaimed(live, &body),
                Some(_) => None,
            };
            if let Some(managers) = managers {
                // The fields become ours with their values, so the object must not pass for applied.
                let annotations = json!({APPLIED: last_applied(live).map(|_| "")});
                let metadata = json!({"managedFields": managers, "annotations": annotations});
                return self.patch(wanted.kind, live, json!({"metadata": metadata}));
            }
            body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        }
        take(Step::Write { target, how: Write::Apply, body })
    }

    /// An older operator's role lacks some kinds, and cannot have made one of them either.
    pub(super) fn remove(&self, kind: Kind, name: &str) -> Planned {
        let target = (kind, name.to_owned());
        if !self.seen.objects.contains_key(&target) {
            return take(Step::ReadIfAllowed(target));
        }
        self.ours(kind, name)?.map_or(Ok(()), |live| delete(kind, live))
    }
}

pub fn delete<T>(kind: Kind, live: &Value) -> Planned<T> {
    let metadata = metadata(live);
    take(Step::Delete { target: (kind, metadata.name), uid: metadata.uid })
}
