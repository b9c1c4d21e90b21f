//! What a HyperConverged `v1beta1` keeps in the operator's own annotation: the list of feature gates, and the fields
//! that only `v1` has. Gates are a map of booleans in `v1beta1`, and a list of names and states in `v1`.

use super::saved::{
    Saved,
    Shape::{self, Flag, Gate, List, Map},
    TEXTS,
};
use crate::{json::Text, webhook::Tree};

pub const GATES: &str = "featureGates";

/// The gates of both versions, with their defaults, in the order in which they join a list.
const SHARED: [(&str, bool); 8] = [
    ("decentralizedLiveMigration", true),
    ("declarativeHotplugVolumes", true),
    ("alignCPUs", false),
    ("containerPathVolumes", false),
    ("deployKubeSecondaryDNS", false),
    ("downwardMetrics", false),
    ("incrementalBackup", false),
    ("objectGraph", false),
];

/// A field of `v1` that is saved in the annotation.
struct V1Only {
    key: &'static str,
    path: &'static str,
    shape: Shape,
    /// The `v1beta1` gate that it grew out of, and whether that says the opposite.
    gate: Option<(&'static str, bool)>,
}

const fn only(key: &'static str, path: &'static str, shape: Shape) -> V1Only {
    V1Only { key, path, shape, gate: None }
}

const fn former_gate(key: &'static str, path: &'static str, gate: &'static str, is_negated: bool) -> V1Only {
    V1Only { key, path, shape: Flag, gate: Some((gate, is_negated)) }
}

/// In the annotation's order.
const V1_ONLY: &[V1Only] = &[
    only("deployNetworkResourcesInjector", "deployment.deployNetworkResourcesInjector", Flag),
    former_gate(
        "mdevConfigEnable",
        "virtualization.mediatedDevicesConfiguration.enabled",
        "disableMDevConfiguration",
        true,
    ),
    former_gate(
        "persistentReservationEnabled",
        "storage.persistentReservationConfiguration.enabled",
        "persistentReservation",
        false,
    ),
    former_gate(
        "multiArchEnabled",
        "workloadSources.enableMultiArchBootImageImport",
        "enableMultiArchBootImageImport",
        false,
    ),
    only(GATES, GATES, List(&Gate)),
    only(
        "observability",
        "observability",
        Map(&[
            ("allowedAlerts", TEXTS),
            ("allowedRecordingRules", TEXTS),
            ("workloads", Map(&[("allowedMetrics", TEXTS)])),
        ]),
    ),
];

/// Moves gates and the fields above out of a `v1` spec. Returns the annotation, if one is needed.
pub fn to_v1beta1<'a>(v1: &mut Tree<'a>, v1beta1: &mut Tree<'a>) -> Option<String> {
    // An object that was stored while the CRD had no conversion has `v1beta1`'s map here.
    let is_map = v1.get(GATES).and_then(Tree::fields).is_some();
    let mut gates = is_map.then(|| v1.take(GATES)).flatten().unwrap_or_default();
    let mut no_list = Vec::new();
    let list = v1.get(GATES).and_then(Tree::items).unwrap_or(&mut no_list);
    for entry in list.iter_mut() {
        if entry.fields().is_some_and(|fields| fields.get("state").is_none_or(Tree::is_null)) {
            set_state(entry, true);
        }
    }
    for (name, default) in SHARED {
        if gates.get(name).is_none() {
            gates.put(name, listed(list, name).map_or(default, is_enabled));
        }
    }
    if list.is_empty() {
        v1.take(GATES);
    }

    let mut saved = Vec::new();
    for row in V1_ONLY {
        let Some(mut field) = v1.take(row.path).filter(|field| !field.is_null()) else { continue };
        if let (Some((gate, is_negated)), Some(flag)) = (row.gate, field.scalar::<bool>()) {
            gates.put(gate, flag != is_negated);
        }
        saved.push(format!("\"{}\":{}", row.key, field.canonical()));
    }
    v1beta1.put(GATES, gates);
    (!saved.is_empty()).then(|| format!("{{{}}}", saved.join(",")))
}

/// Puts the annotation's content into a `v1` spec, and then moves the gates of a `v1beta1` spec over it.
pub fn to_v1<'a>(v1beta1: &mut Tree<'a>, v1: &mut Tree<'a>, saved: &mut Saved) {
    for row in V1_ONLY {
        if let Some(field) = saved.take(row.key, &row.shape).filter(|field| !field.is_null()) {
            v1.put(row.path, field);
        }
    }
    let mut list = v1.take(GATES).and_then(|mut list| list.items().map(std::mem::take)).unwrap_or_default();
    let mut take_gate = |name| v1beta1.get(GATES)?.take(name)?.scalar::<bool>();
    for (name, default) in SHARED {
        match (take_gate(name), listed(&mut list, name)) {
            (None, _) => list.retain_mut(|entry| !is_named(entry, name)),
            (Some(enabled), Some(entry)) => set_state(entry, enabled),
            (Some(enabled), None) if enabled != default => {
                let mut entry = Tree::default();
                entry.put("name", name.to_owned());
                set_state(&mut entry, enabled);
                list.push(entry);
            }
            (Some(_), None) => {}
        }
    }
    for (path, (gate, is_negated)) in V1_ONLY.iter().filter_map(|row| Some((row.path, row.gate?))) {
        let Some(enabled) = take_gate(gate) else { continue };
        // A list entry that disagrees with its field stays so, unless the client has changed the gate.
        if v1.get(path).and_then(|field| field.scalar()) != Some(enabled != is_negated) {
            v1.put(path, enabled != is_negated);
            listed(&mut list, gate).into_iter().for_each(|entry| set_state(entry, enabled));
        }
    }
    if !list.is_empty() {
        v1.put(GATES, Tree::List(list));
    }
}

/// The paths in a `v1` spec that this module fills.
pub fn v1_paths() -> impl Iterator<Item = &'static str> {
    V1_ONLY.iter().map(|row| row.path)
}

/// The gates of `v1beta1` that `v1` has a place for.
pub fn carried() -> impl Iterator<Item = &'static str> {
    SHARED.iter().map(|(name, _)| *name).chain(V1_ONLY.iter().filter_map(|row| Some(row.gate?.0)))
}

fn listed<'l, 'a>(list: &'l mut [Tree<'a>], name: &str) -> Option<&'l mut Tree<'a>> {
    list.iter_mut().find_map(|entry| is_named(entry, name).then_some(entry))
}

fn is_named(entry: &mut Tree, name: &str) -> bool {
    entry.get("name").and_then(|found| found.scalar::<Text>()).is_some_and(|found| found.eq_ignore_ascii_case(name))
}

fn is_enabled(entry: &mut Tree) -> bool {
    entry.get("state").and_then(|state| state.scalar::<Text>()).is_none_or(|state| &*state == "Enabled")
}

fn set_state(entry: &mut Tree, enabled: bool) {
    entry.put("state", Tree::Unread(if enabled { r#""Enabled""# } else { r#""Disabled""# }.into()));
}
