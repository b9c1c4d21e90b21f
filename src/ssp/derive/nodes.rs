//! Which architectures the cluster has.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    json::Object,
    ssp::{
        api::{ARCHITECTURES, each, text},
        placement::{NodeTerm, Placement, Requirement},
    },
};

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const WORKER: &str = "node-role.kubernetes.io/worker";

/// Holds nothing that a heartbeat changes.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Labelled,
    status: NodeStatus,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Labelled {
    name: String,
    labels: BTreeMap<Box<str>, Box<str>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    node_info: NodeInfo,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeInfo {
    architecture: String,
}

/// Named as in a HyperConverged's `status.nodeInfo`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Architectures {
    #[serde(rename = "workloadsArchitectures")]
    pub workloads: BTreeSet<String>,
    #[serde(rename = "controlPlaneArchitectures")]
    pub control_plane: BTreeSet<String>,
}

impl Architectures {
    /// Passes over nodes that the SSP operator cannot run on: naming their architecture would get the SSP refused.
    pub fn of<'n>(nodes: impl Iterator<Item = &'n Node>, workload_placement: &Value) -> Self {
        let placement = Object::<Placement>::deserialize(workload_placement).ok().filter(|placement| {
            placement.node_selector.as_ref().is_some_and(|labels| !labels.is_empty())
                || placement.required_nodes().is_some()
        });
        let mut found = Self::default();
        for node in nodes {
            let architecture = &node.status.node_info.architecture;
            let is_new =
                |known: &BTreeSet<_>| ARCHITECTURES.contains(&&**architecture) && !known.contains(architecture);
            if is_new(&found.control_plane) && CONTROL_PLANE.iter().any(|role| node.label(role).is_some()) {
                found.control_plane.insert(architecture.clone());
            }
            let is_workload = || placement.as_ref().map_or(node.label(WORKER).is_some(), |wanted| node.suits(wanted));
            if is_new(&found.workloads) && is_workload() {
                found.workloads.insert(architecture.clone());
            }
        }
        found
    }

    pub fn recorded_in(status: &Value) -> Self {
        Self::deserialize(&status["nodeInfo"]).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.control_plane.is_empty()
    }
}

impl Node {
    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(|value| &**value)
    }

    fn suits(&self, placement: &Placement) -> bool {
        let mut selected = placement.node_selector.iter().flat_map(|labels| labels.iter());
        selected.all(|(key, value)| self.label(key) == Some(value))
            && (placement.required_nodes())
                .is_none_or(|required| each(&required.node_selector_terms).iter().any(|term| self.matches(term)))
    }

    /// As for the scheduler, an empty term matches no node.
    fn matches(&self, term: &NodeTerm) -> bool {
        let (labels, fields) = (each(&term.match_expressions), each(&term.match_fields));
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|requirement| meets(self.label(text(&requirement.key)), requirement))
            && fields.iter().all(|requirement| meets(Some(&self.metadata.name), requirement))
    }
}

fn meets(value: Option<&str>, requirement: &Requirement) -> bool {
    let values = each(&requirement.values);
    let is_listed = || values.iter().any(|listed| Some(&**listed) == value);
    let order = || Some(value?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
    match text(&requirement.operator) {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}
