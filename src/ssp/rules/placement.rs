//! Whether a placement would be valid on a pod, by the API server's rules but without a call to it.

use std::collections::HashSet;

use super::report::{At, LABEL_KEY, LABEL_VALUE, NAMESPACE, OBJECT_NAME, Report};
use crate::{
    ssp::{
        api::{Labels, each, text},
        placement::{LabelSelector, NodeTerm, Placement, PodAffinity, PodTerm, Requirement, Toleration},
    },
    text::quoted,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const LABEL_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];

impl Report {
    pub fn placement(&mut self, at: At, placement: &Placement) {
        self.labels(at.child("nodeSelector"), &placement.node_selector);
        for (at, toleration) in at.child("tolerations").items(each(&placement.tolerations)) {
            self.toleration(at, toleration);
        }
        let Some(affinity) = &placement.affinity else { return };
        let nodes = at.child("affinity.nodeAffinity");
        if let Some(required) = placement.required_nodes() {
            let at = nodes.child(REQUIRED);
            let (at, terms) = (at.child("nodeSelectorTerms"), each(&required.node_selector_terms));
            if terms.is_empty() {
                self.deny(at, "Required", "with no term, no node matches", "add one, or remove the whole block");
            }
            at.items(terms).for_each(|(at, term)| self.node_term(at, term, true));
        }
        let preferred = affinity.node_affinity.as_ref().map_or(&[][..], |affinity| each(&affinity.preferred));
        for (at, preferred) in nodes.child(PREFERRED).items(preferred) {
            self.weight(at, preferred.weight);
            preferred.preference.iter().for_each(|term| self.node_term(at.child("preference"), term, false));
        }
        affinity.pod_affinity.iter().for_each(|pods| self.pod_affinity(at.child("affinity.podAffinity"), pods));
        affinity
            .pod_anti_affinity
            .iter()
            .for_each(|pods| self.pod_affinity(at.child("affinity.podAntiAffinity"), pods));
    }

    fn labels(&mut self, at: At, labels: &Labels) {
        for (key, value) in labels.iter().flat_map(|labels| labels.iter()) {
            self.name(at.key(key), key, &LABEL_KEY);
            self.name(at.key(key), value, &LABEL_VALUE);
        }
    }

    fn toleration(&mut self, at: At, toleration: &Toleration) {
        let (key, operator) = (text(&toleration.key), text(&toleration.operator));
        let (value, effect) = (text(&toleration.value), text(&toleration.effect));
        if !key.is_empty() {
            self.name(at.child("key"), key, &LABEL_KEY);
        } else if operator != "Exists" {
            let fix = "name a key, or use Exists to tolerate every taint";
            self.deny(at.child("operator"), "KeyRequired", "a toleration with no key needs the operator Exists", fix);
        }
        match operator {
            "" | "Equal" => self.name(at.child("value"), value, &LABEL_VALUE),
            "Exists" if !value.is_empty() => {
                let problem = format!("the operator Exists takes no value, but has {}", quoted(value));
                self.deny(at.child("value"), "Forbidden", problem, "remove it, or use Equal");
            }
            _ => _ = self.choice(at.child("operator"), "operator", operator, &["Equal", "Exists"]),
        }
        if !effect.is_empty() {
            self.choice(at.child("effect"), "effect", effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        }
        if toleration.toleration_seconds.is_some() && effect != "NoExecute" {
            let (problem, fix) = ("this needs the effect NoExecute", "remove it, or change the effect");
            self.deny(at.child("tolerationSeconds"), "Forbidden", problem, fix);
        }
    }

    fn weight(&mut self, at: At, weight: Option<i32>) {
        let weight = weight.unwrap_or(0);
        if !(1..=100).contains(&weight) {
            self.deny(at.child("weight"), "OutOfRange", format!("{weight} is out of range"), "use 1 to 100");
        }
    }

    fn node_term(&mut self, at: At, term: &NodeTerm, is_required: bool) {
        for (at, requirement) in at.child("matchExpressions").items(each(&term.match_expressions)) {
            // The API server lets a mere preference ask for a value that no label can have.
            self.requirement(at, requirement, NODE_OPERATORS, is_required);
        }
        for (at, requirement) in at.child("matchFields").items(each(&term.match_fields)) {
            let (values, operator) = (each(&requirement.values), text(&requirement.operator));
            if self.choice(at.child("operator"), "operator", operator, &["In", "NotIn"]) && values.len() != 1 {
                let problem = format!("a field is matched against one value, not {}", values.len());
                self.deny(at.child("values"), "ValueCount", problem, "give each node a term of its own");
            }
            if self.choice(at.child("key"), "field", text(&requirement.key), &["metadata.name"]) {
                at.child("values").items(values).for_each(|(at, name)| self.name(at, name, &OBJECT_NAME));
            }
        }
    }

    fn requirement(&mut self, at: At, requirement: &Requirement, operators: &[&str], values_are_labels: bool) {
        let (values, operator) = (each(&requirement.values), text(&requirement.operator));
        self.name(at.child("key"), text(&requirement.key), &LABEL_KEY);
        let is_known = self.choice(at.child("operator"), "operator", operator, operators);
        let wanted = match (operator, values.len()) {
            ("In" | "NotIn", 0) => Some("at least one value"),
            ("Exists" | "DoesNotExist", 1..) => Some("no values"),
            ("Gt" | "Lt", 0 | 2..) => Some("exactly one value"),
            _ => None,
        };
        if let Some(wanted) = wanted.filter(|_| is_known) {
            let problem = format!("the operator {operator} takes {wanted}");
            self.deny(at.child("values"), "ValueCount", problem, "change the values or the operator");
        }
        if values_are_labels {
            at.child("values").items(values).for_each(|(at, value)| self.name(at, value, &LABEL_VALUE));
        }
    }

    fn pod_affinity(&mut self, at: At, affinity: &PodAffinity) {
        at.child(REQUIRED).items(each(&affinity.required)).for_each(|(at, term)| self.pod_term(at, term));
        for (at, preferred) in at.child(PREFERRED).items(each(&affinity.preferred)) {
            self.weight(at, preferred.weight);
            let term = preferred.pod_affinity_term.as_deref();
            self.pod_term(at.child("podAffinityTerm"), term.unwrap_or(&PodTerm::default()));
        }
    }

    fn pod_term(&mut self, at: At, term: &PodTerm) {
        match text(&term.topology_key) {
            "" => {
                let fix = "name a node label, such as kubernetes.io/hostname";
                self.deny(at.child("topologyKey"), "Required", "a pod affinity term needs one", fix);
            }
            key => self.name(at.child("topologyKey"), key, &LABEL_KEY),
        }
        at.child("namespaces").items(each(&term.namespaces)).for_each(|(at, name)| self.name(at, name, &NAMESPACE));
        term.label_selector.iter().for_each(|selector| self.selector(at.child("labelSelector"), selector));
        term.namespace_selector.iter().for_each(|selector| self.selector(at.child("namespaceSelector"), selector));
        if term.match_label_keys.is_some() || term.mismatch_label_keys.is_some() {
            self.label_keys(at, term);
        }
    }

    fn selector(&mut self, at: At, selector: &LabelSelector) {
        self.labels(at.child("matchLabels"), &selector.match_labels);
        for (at, requirement) in at.child("matchExpressions").items(each(&selector.match_expressions)) {
            self.requirement(at, requirement, LABEL_OPERATORS, true);
        }
    }

    /// The keys whose values the scheduler takes from the pod itself.
    fn label_keys(&mut self, at: At, term: &PodTerm) {
        let (matched, mismatched) = (each(&term.match_label_keys), each(&term.mismatch_label_keys));
        for (at, keys) in [(at.child("matchLabelKeys"), matched), (at.child("mismatchLabelKeys"), mismatched)] {
            if !keys.is_empty() && term.label_selector.is_none() {
                self.deny(at, "Forbidden", "these need a labelSelector", "add one; it may be empty");
            }
            at.items(keys).for_each(|(at, key)| self.name(at, key, &LABEL_KEY));
        }
        let mut taken: HashSet<&str> = mismatched.iter().map(|key| &**key).collect();
        if let Some(selector) = &term.label_selector {
            // A pod that exists has one expression for each of these keys, so only a second mention is refused.
            let labels = selector.match_labels.iter().flat_map(|labels| labels.iter());
            let mut mentioned: HashSet<&str> = labels.map(|(key, _)| key).collect();
            let keys = each(&selector.match_expressions).iter().map(|requirement| text(&requirement.key));
            taken.extend(keys.filter(|key| !mentioned.insert(key)));
        }
        for (at, key) in at.child("matchLabelKeys").items(matched).filter(|(_, key)| taken.contains(&***key)) {
            let problem = format!("{} is also in mismatchLabelKeys or in the labelSelector", quoted(key));
            self.deny(at, "Duplicate", problem, "keep it in one place");
        }
    }
}
