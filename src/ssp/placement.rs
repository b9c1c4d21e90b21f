//! Where pods may run: the scheduling fields of a pod, as both kinds embed them.

use serde::Deserialize;

use super::api::{Labels, List, Part};
use crate::json::{Object, Text};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Placement<'a> {
    pub node_selector: Labels<'a>,
    pub tolerations: List<Object<Toleration<'a>>>,
    pub affinity: Part<Affinity<'a>>,
}

impl<'a> Placement<'a> {
    pub fn required_nodes(&self) -> Option<&NodeSelector<'a>> {
        self.affinity.as_ref()?.node_affinity.as_ref()?.required.as_deref()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Toleration<'a> {
    pub key: Option<Text<'a>>,
    pub operator: Option<Text<'a>>,
    pub value: Option<Text<'a>>,
    pub effect: Option<Text<'a>>,
    pub toleration_seconds: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Affinity<'a> {
    pub node_affinity: Part<Wishes<Object<NodeSelector<'a>>, PreferredNodes<'a>>>,
    pub pod_affinity: Part<PodAffinity<'a>>,
    pub pod_anti_affinity: Part<PodAffinity<'a>>,
}

pub type PodAffinity<'a> = Wishes<Vec<Object<PodTerm<'a>>>, PreferredPods<'a>>;

#[derive(Deserialize)]
pub struct Wishes<Required, Preferred> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<Required>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: List<Object<Preferred>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct NodeSelector<'a> {
    pub node_selector_terms: List<Object<NodeTerm<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct PreferredNodes<'a> {
    pub weight: Option<i32>,
    pub preference: Part<NodeTerm<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct NodeTerm<'a> {
    pub match_expressions: List<Object<Requirement<'a>>>,
    pub match_fields: List<Object<Requirement<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Requirement<'a> {
    pub key: Option<Text<'a>>,
    pub operator: Option<Text<'a>>,
    pub values: List<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct PreferredPods<'a> {
    pub weight: Option<i32>,
    pub pod_affinity_term: Part<PodTerm<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct PodTerm<'a> {
    pub topology_key: Option<Text<'a>>,
    pub namespaces: List<Text<'a>>,
    pub label_selector: Part<LabelSelector<'a>>,
    pub namespace_selector: Part<LabelSelector<'a>>,
    pub match_label_keys: List<Text<'a>>,
    pub mismatch_label_keys: List<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct LabelSelector<'a> {
    pub match_labels: Labels<'a>,
    pub match_expressions: List<Object<Requirement<'a>>>,
}
