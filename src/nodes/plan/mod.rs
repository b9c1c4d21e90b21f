//! What to write for a machine or a record. It follows from the objects alone, so a restart changes nothing.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Map, Value, json};

use super::{
    api::{FINALIZER, ID, ID_SHAPE, Machine, RECORD, RECORD_PREFIX, RELEASED, Record, is_usable_id},
    fleet::{Fleet, Name},
};
use crate::{
    cluster::{Event, finalizer_patch},
    text::{excerpt, quoted},
};

#[derive(Debug, Default, PartialEq)]
pub struct MachinePlan {
    pub create: Option<Value>,
    pub patch: Option<Value>,
    pub report: Option<Event>,
}

#[derive(Debug, Default, PartialEq)]
pub struct RecordPlan {
    /// Patches to machines. They come first: the finalizer is what makes sure of them.
    pub releases: Vec<(Name, Value)>,
    pub patch: Option<Value>,
}

/// `uid` is the machine's `metadata.uid`.
pub fn for_machine(fleet: &Fleet, name: &str, uid: &str) -> MachinePlan {
    let Some(machine) = fleet.machine(name).filter(|machine| fleet.settings.selects(machine)) else {
        return MachinePlan::default();
    };
    let plan = own_record(fleet, name, machine).and_then(|record| match record {
        Some(record) => Ok(annotate(fleet, machine, record)),
        // A record that still matches is on its way out.
        None if machine.is_released || fleet.records_matching(machine).next().is_some() => Ok(MachinePlan::default()),
        None => enrol(fleet, machine, uid),
    });
    plan.unwrap_or_else(|report| MachinePlan { report: Some(report), ..MachinePlan::default() })
}

pub fn for_record(fleet: &Fleet, record: &Record) -> RecordPlan {
    let patch = record.due_finalizers.as_deref().map(finalizer_patch);
    if !record.is_terminating {
        return RecordPlan { releases: Vec::new(), patch };
    }
    let is_external = fleet.settings.external.is_some();
    // A machine that has another record would only have the release undone.
    let needs_release = |(name, machine): &(&Name, &Arc<Machine>)| match own_record(fleet, name, machine) {
        Ok(Some(other)) if is_external || other.spec.id == record.spec.id => false,
        _ => !(is_external && machine.is_released),
    };
    let mut annotations = Map::from_iter([(RELEASED.to_owned(), json!(record.spec.id))]);
    annotations.extend((!is_external).then(|| (ID.to_owned(), Value::Null)));
    let release = json!({"metadata": {"annotations": annotations}});
    let holders = fleet.holders(&record.spec.id).filter(needs_release);
    RecordPlan { releases: holders.map(|(name, _)| (name.clone(), release.clone())).collect(), patch }
}

/// The one living record that fully matches this machine and no other.
fn own_record<'f>(fleet: &'f Fleet, name: &str, machine: &'f Machine) -> Result<Option<&'f Arc<Record>>, Event> {
    let mut living = fleet.records_matching(machine).filter(|record| !record.is_terminating);
    let Some(record) = living.next() else { return Ok(None) };
    let own = &record.name;
    if let Some(second) = living.next() {
        let note = format!("records {own} and {} both match this Node; delete the wrong one", second.name);
        return Err(Event::warning("SeveralRecords", note));
    }
    if let Some(rival) = fleet.machines_matching(&record.spec).find(|other| ***other != *name) {
        let note = format!("record {own} also matches Node {rival}; give its spec.Addresses one that tells them apart");
        return Err(Event::warning("SeveralMachines", note));
    }
    if record.spec.id.is_empty() {
        return Err(Event::warning("UnusableID", format!("record {own} has no spec.UUID; set it")));
    }
    Ok(Some(record))
}

fn annotate(fleet: &Fleet, machine: &Machine, record: &Record) -> MachinePlan {
    let (own, id) = (&record.name, &record.spec.id);
    let mut annotations = Map::new();
    if fleet.settings.external.is_none() && machine.id.as_ref() != Some(id) {
        annotations.insert(ID.to_owned(), json!(id));
    }
    if machine.is_released {
        annotations.insert(RELEASED.to_owned(), Value::Null);
    }
    let twin = fleet.records_with_id(id).find(|other| *other != own);
    let report = twin.map(|twin| {
        let note =
            format!("records {own} and {twin} have one UUID, so removing either Node deletes the volumes of both");
        Event::warning("DuplicateID", note)
    });
    let patch = (!annotations.is_empty()).then(|| json!({"metadata": {"annotations": annotations}}));
    MachinePlan { create: None, patch, report }
}

fn enrol(fleet: &Fleet, machine: &Machine, uid: &str) -> Result<MachinePlan, Event> {
    let known = machine.addresses.iter().filter(|entry| !entry.address.is_empty());
    let last_of_each_type: BTreeMap<_, _> = known.map(|entry| (&entry.r#type, &entry.address)).collect();
    if last_of_each_type.is_empty() {
        return Ok(MachinePlan::default());
    }
    if let Some((record, shared)) = fleet.likely_record(machine) {
        let note = format!(
            "record {record} has this Node's {shared} but not all its addresses match; \
             correct its spec.Addresses if it is this Node's, or else delete it"
        );
        return Err(Event::warning("PartialMatch", note));
    }
    let id = choose_id(fleet, machine, uid)?;
    let record = json!({
        "apiVersion": RECORD.api_version(),
        "kind": RECORD.name,
        "metadata": {
            "name": format!("{RECORD_PREFIX}{id}"),
            "labels": {"app": "csi-baremetal", "app.kubernetes.io/name": "csi-baremetal"},
            "finalizers": [FINALIZER],
        },
        "spec": {"UUID": id, "Addresses": last_of_each_type},
    });
    Ok(MachinePlan { create: Some(record), ..MachinePlan::default() })
}

fn choose_id(fleet: &Fleet, machine: &Machine, uid: &str) -> Result<String, Event> {
    let owner = |id: &str| {
        let by_name = || Some(fleet.record(&format!("{RECORD_PREFIX}{id}"))?.name.clone());
        fleet.records_with_id(id).next().cloned().or_else(by_name)
    };
    let label = machine.topology_label.clone().filter(|_| fleet.settings.external.is_none());
    let Some(id) = label.into_iter().chain(fleet.settings.shown_id(machine)).find(|id| is_usable_id(id)) else {
        if let Some(key) = &fleet.settings.external {
            let note = format!("waiting for annotation {} to hold an ID of {ID_SHAPE}", excerpt(key));
            return Err(Event::warning("UnusableID", note));
        }
        return Ok((0..).map(|attempt| fresh_id(uid, attempt)).find(|id| owner(id).is_none()).unwrap_or_default());
    };
    let Some(record) = owner(&id) else { return Ok(id.to_string()) };
    let note = format!(
        "this Node's ID {} belongs to record {record}, whose addresses do not match; \
         correct its spec.Addresses if it is this Node's, or else give this Node another ID",
        quoted(&id)
    );
    Err(Event::warning("IDInUse", note))
}

/// Draws on the Node's own random uid. A create that is repeated, after a lost answer or by a second replica, then
/// meets its own name instead of making a second record.
fn fresh_id(uid: &str, attempt: u64) -> String {
    let hash = digest(&SHA256, format!("{RECORD_PREFIX}{attempt}-{uid}").as_bytes());
    uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash.as_ref()[index])).into_uuid().to_string()
}
