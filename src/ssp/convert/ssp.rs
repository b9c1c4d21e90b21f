//! SSP. No field is renamed between versions; each only lacks some.

use super::saved::{
    PRESERVED, Saved,
    Shape::{self, Flag, Map, Placement, Text},
    TEXTS, preserve,
};
use crate::{text::excerpt, webhook::Tree};

const V1: &str = "v1beta1";
const V2: &str = "v1beta2";
const V3: &str = "v1beta3";

const GATES: Shape =
    Map(&[("deployTektonTaskResources", Flag), ("deployVmConsoleProxy", Flag), ("deployCommonInstancetypes", Flag)]);

/// The fields of `spec` that not every version has, with those that do. A parent comes before its children.
const FIELDS: &[(&str, &[&str], Shape)] = &[
    ("nodeLabeller", &[V1], Map(&[("placement", Placement)])),
    ("commonInstancetypes", &[V1, V2], Map(&[("url", Text)])),
    ("tektonPipelines", &[V1, V2], Map(&[("namespace", Text)])),
    ("tektonTasks", &[V1, V2], Map(&[("namespace", Text)])),
    ("featureGates", &[V1, V2], GATES),
    ("featureGates.deployVmConsoleProxy", &[V2], Flag),
    ("featureGates.deployCommonInstancetypes", &[V2], Flag),
    ("tokenGenerationService", &[V2, V3], Map(&[("enabled", Flag)])),
    ("enableMultipleArchitectures", &[V3], Flag),
    ("cluster", &[V3], Map(&[("workloadArchitectures", TEXTS), ("controlPlaneArchitectures", TEXTS)])),
];

fn lacked_by(version: &str) -> impl Iterator<Item = (&'static str, &'static Shape)> {
    FIELDS.iter().filter(move |(_, versions, _)| !versions.contains(&version)).map(|(path, _, shape)| (*path, shape))
}

pub fn rearrange(object: &mut Tree<'_>, from: &str, to: &str) {
    let mut restored = restorable(&mut Saved::detach(object, PRESERVED), from);
    if !restored.is_empty() {
        match object.get("spec").filter(|spec| !spec.is_null()) {
            Some(spec) => spec.fill_from(restored),
            None => object.put("spec", restored),
        }
    }
    let mut homeless = Tree::default();
    for (path, _) in lacked_by(to) {
        if let Some(field) = object.get("spec").and_then(|spec| spec.take(path)) {
            homeless.put(path, field);
        }
    }
    preserve(object, homeless);
}

/// Only what `version` lacks comes back. For any other field the live value, or its absence, wins.
fn restorable(saved: &mut Saved, version: &str) -> Tree<'static> {
    let mut restored = Tree::default();
    for (path, shape) in lacked_by(version) {
        if let Some(field) = saved.take(path, shape) {
            restored.put(path, field);
        }
    }
    restored
}

/// What conversion would put back from this annotation of an object of `version`, and what is wrong with it.
pub fn inspect(annotation: &str, version: &str) -> Saved {
    let mut saved = Saved::parse(annotation);
    let restored = restorable(&mut saved, version);
    let is_shared = |name: &str| ["commonTemplates", "templateValidator", "tlsSecurityProfile"].contains(&name);
    let mut rest = saved.fields.fields().into_iter().flat_map(|fields| fields.keys());
    if let Some(name) = rest.find(|name| !is_shared(name) && FIELDS.iter().all(|(path, ..)| path != name)) {
        saved.faults.push(format!("no version of SSP has the field {}", excerpt(name)));
    }
    Saved { fields: restored, faults: saved.faults }
}
