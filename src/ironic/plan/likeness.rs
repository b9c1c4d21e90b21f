//! Whether a pod template of the operator already has what a spec asks, whatever else sets it apart from ours.

use std::net::Ipv4Addr;

use serde_json::{Map, Value, json};

use crate::{
    ironic::{
        api::Networking,
        render::{IRONIC_LABEL, VERSION_LABEL, is_digest_annotation},
    },
    json::items,
};

/// These tell the age of whoever wrote the template. What they say of the spec, other variables say too.
const INCIDENTAL_VARIABLES: [&str; 4] =
    ["IRONIC_ACCESS_PORT", "IRONIC_SKIP_DBSYNC", "RESTART_CONTAINER_CERTIFICATE_UPDATED", "USE_IRONIC_INSPECTOR"];

/// Of an override's other fields, and of its probes' timings, the operator writes none.
const WRITTEN_FIELDS: [&str; 7] = ["name", "image", "command", "ports", "envFrom", "volumeMounts", "securityContext"];
const PROBE_HANDLERS: [&str; 4] = ["exec", "httpGet", "tcpSocket", "grpc"];

/// Versions, digests and the containers' images are not compared: they can change while the spec does not.
pub fn has_all(theirs: &Value, ours: &Value) -> bool {
    covers(&essence(theirs), &essence(ours)) && theirs["spec"]["nodeSelector"] == ours["spec"]["nodeSelector"]
}

/// Equal, except that `live` may have more fields.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, field)| covers(&live[name], field)),
        Value::Array(list) => {
            list.len() == items(live).len() && items(live).iter().zip(list).all(|(a, b)| covers(a, b))
        }
        scalar => live == scalar,
    }
}

/// The part of a template that the spec decides. Empty lists are written out, so that a removal shows.
fn essence(template: &Value) -> Value {
    let (mut essence, pod) = (template.clone(), &template["spec"]);
    let containers = |list: &str, ignored: &str| -> Value {
        items(&pod[list]).iter().map(|container| container_essence(container, ignored)).collect()
    };
    let pod = json!({
        "automountServiceAccountToken": null,
        "containers": containers("containers", "image"),
        // The downloader has been renamed.
        "initContainers": containers("initContainers", "name"),
        "volumes": items(&pod["volumes"]),
    });
    let metadata = json!({"labels": {IRONIC_LABEL: null, VERSION_LABEL: null}});
    json_patch::merge(&mut essence, &json!({"metadata": metadata, "spec": pod}));
    if let Some(Value::Object(annotations)) = essence.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !is_digest_annotation(key));
    }
    essence
}

fn container_essence(container: &Value, ignored: &str) -> Value {
    let mut variables: Vec<Value> = items(&container["env"]).iter().filter_map(variable_essence).collect();
    variables.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    let mut fields = only(container, &WRITTEN_FIELDS);
    fields.remove(ignored);
    fields.insert("env".into(), variables.into());
    for probe in ["livenessProbe", "readinessProbe"] {
        // The built-in probes have been reworded, and follow from the variables.
        let mut command = items(&container[probe]["exec"]["command"]).iter().filter_map(Value::as_str);
        if command.any(|word| word.starts_with("curl") || word.starts_with("ss -lun")) {
            fields.insert(probe.into(), "built-in".into());
        } else {
            fields.insert(probe.into(), only(&container[probe], &PROBE_HANDLERS).into());
        }
    }
    fields.into()
}

fn only(object: &Value, names: &[&str]) -> Map<String, Value> {
    names.iter().filter_map(|name| Some(((*name).to_owned(), object.get(name)?.clone()))).collect()
}

fn variable_essence(variable: &Value) -> Option<Value> {
    match (variable["name"].as_str()?, variable["value"].as_str()) {
        (name, _) if INCIDENTAL_VARIABLES.contains(&name) => None,
        ("IRONIC_JSON_RPC_PORT", Some(port)) if port.parse() == Ok(Networking::default().ports().rpc.number) => None,
        ("IRONIC_INSPECTOR_VLAN_INTERFACES", list) => {
            Some(json!({"name": "IRONIC_ENABLE_VLAN_INTERFACES", "value": list}))
        }
        (name @ "DHCP_RANGE", Some(ranges)) => Some(json!({"name": name, "value": with_prefix_length(ranges)})),
        _ => Some(variable.clone()),
    }
}

/// The earliest operator, which had one range, ended it with a prefix length and not a dotted mask.
fn with_prefix_length(ranges: &str) -> String {
    let respelled = ranges.rsplit_once(',').and_then(|(start, mask)| {
        let length = ipnet::ipv4_mask_to_prefix(mask.parse::<Ipv4Addr>().ok()?).ok()?;
        Some(format!("{start},{length}"))
    });
    respelled.unwrap_or_else(|| ranges.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_compared_under_its_former_name_too() {
        let template = |name, value| json!({"spec": {"containers": [{"env": [{"name": name, "value": value}]}]}});
        let ours = template("IRONIC_ENABLE_VLAN_INTERFACES", "eth0");
        assert!(has_all(&template("IRONIC_INSPECTOR_VLAN_INTERFACES", "eth0"), &ours));
        assert!(!has_all(&template("IRONIC_INSPECTOR_VLAN_INTERFACES", "all"), &ours));
    }
}
