//! Brings one dependent object to its wanted state by server-side apply, if it is ours to change.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Pass, Planned, Step, fail, metadata, take};
use crate::{
    cluster::{FIELD_MANAGER, Kind, OwnerReference, Write},
    ironic::{
        api::Verbatim,
        credentials::fnv,
        render::{IRONIC_LABEL, Labels, Wanted, is_empty},
    },
    json::items,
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
            let mut managers = items(&live["metadata"]["managedFields"]).iter();
            let ours = managers.find(|entry| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply");
            let is_intact = ours.is_some_and(|entry| holds_all(&entry["fieldsV1"], &body));
            if (is_intact && last_applied(live) == last_applied(&body)) || self.seen.applied.contains(&target) {
                return Ok(live);
            }
            if ours.is_none()
                && last_applied(live).is_none()
                && let Some(managers) = inherited_managers(live)
            {
                return self.patch(wanted.kind, live, json!({"metadata": {"managedFields": managers}}));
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

/// Makes the fields of whoever created the object ours. Otherwise nothing that the operator set could be removed.
fn inherited_managers(live: &Value) -> Option<Vec<Value>> {
    let mut managers = items(&live["metadata"]["managedFields"]).to_vec();
    let wrote_spec =
        |entry: &&mut Value| entry["manager"] != FIELD_MANAGER && entry["fieldsV1"].get("f:spec").is_some();
    let set_no_owner = |entry: &&mut Value| entry["fieldsV1"]["f:metadata"].get("f:ownerReferences").is_none();
    let creator = managers.iter_mut().filter(wrote_spec).min_by_key(set_no_owner)?;
    json_patch::merge(creator, &json!({"manager": FIELD_MANAGER, "operation": "Apply"}));
    Some(managers)
}

/// Whether a `FieldsV1` set still holds every field that was applied. Whoever changes or removes one takes it out of
/// our set, while defaults and the API server's respellings do not: comparing values could not tell these apart.
fn holds_all(fields: &Value, applied: &Value) -> bool {
    const UNTRACKED: [&str; 3] = ["apiVersion", "kind", "name"];
    let Some(fields) = fields.as_object().filter(|fields| fields.keys().any(|key| key != ".")) else { return true };
    match applied {
        Value::Object(entries) => entries.iter().all(|(name, value)| match fields.get(&format!("f:{name}")) {
            Some(inner) => holds_all(inner, value),
            None => is_empty(value) || UNTRACKED.contains(&name.as_str()),
        }),
        Value::Array(list) => {
            let key = |(key, inner): (&String, _)| {
                Some((serde_json::from_str::<Verbatim>(key.strip_prefix("k:")?).ok()?, inner))
            };
            let keyed: HashMap<Verbatim, &Value> = fields.iter().filter_map(key).collect();
            let parts: Vec<&String> = keyed.keys().next().into_iter().flat_map(Verbatim::keys).collect();
            // The only part of a key that may be left out is a port's protocol.
            let part = |item: &Value, name: &String| (name.clone(), item.get(name).cloned().unwrap_or("TCP".into()));
            list.iter().all(|item| {
                let key: Verbatim = parts.iter().map(|name| part(item, name)).collect();
                keyed.get(&key).is_some_and(|inner| holds_all(inner, item))
            })
        }
        _ => true,
    }
}
