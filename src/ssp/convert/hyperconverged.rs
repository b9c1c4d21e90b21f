//! HyperConverged. `v1` sorts the flat `spec` of `v1beta1` into groups.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::LazyLock,
};

use super::{
    gates::{self, GATES},
    saved::{
        PRESERVED, Saved,
        Shape::{self, Flag, List, Map, Text},
        TEXTS, V1_ONLY, attach, preserve,
    },
};
use crate::webhook::Tree;

const V1: &str = "v1";

/// Each path in `v1beta1`, with its path in `v1`. A subtree moves whole, and comes before what moves into it.
const MOVES: &[(&str, &str)] = &[
    ("infra.nodePlacement", "deployment.nodePlacements.infra"),
    ("workloads.nodePlacement", "deployment.nodePlacements.workload"),
    ("uninstallStrategy", "deployment.uninstallStrategy"),
    ("logVerbosityConfig", "deployment.logVerbosityConfig"),
    ("deployVmConsoleProxy", "deployment.deployVmConsoleProxy"),
    ("applicationAwareConfig", "deployment.applicationAwareConfig"),
    ("enableApplicationAwareQuota", "deployment.applicationAwareConfig.enable"),
    ("tuningPolicy", "virtualization.tuningPolicy"),
    ("liveMigrationConfig", "virtualization.liveMigrationConfig"),
    ("permittedHostDevices", "virtualization.permittedHostDevices"),
    (MDEV, "virtualization.mediatedDevicesConfiguration"),
    ("workloadUpdateStrategy", "virtualization.workloadUpdateStrategy"),
    ("evictionStrategy", "virtualization.evictionStrategy"),
    ("higherWorkloadDensity", "virtualization.higherWorkloadDensity"),
    ("liveUpdateConfiguration", "virtualization.liveUpdateConfiguration"),
    ("ksmConfiguration", "virtualization.ksmConfiguration"),
    ("changedBlockTrackingLabelSelectors", "virtualization.changedBlockTrackingLabelSelectors"),
    ("hypervisors", "virtualization.hypervisors"),
    ("roleAggregationStrategy", "virtualization.roleAggregationStrategy"),
    ("virtualMachineOptions", "virtualization.virtualMachineOptions"),
    ("defaultCPUModel", "virtualization.virtualMachineOptions.defaultCPUModel"),
    ("defaultRuntimeClass", "virtualization.virtualMachineOptions.defaultRuntimeClass"),
    ("obsoleteCPUs.cpuModels", "virtualization.obsoleteCPUModels"),
    ("resourceRequirements.vmiCPUAllocationRatio", "virtualization.vmiCPUAllocationRatio"),
    ("resourceRequirements.autoCPULimitNamespaceLabelSelector", "virtualization.autoCPULimitNamespaceLabelSelector"),
    ("resourceRequirements.storageWorkloads", "storage.workloadResourceRequirements"),
    ("vmStateStorageClass", "storage.vmStateStorageClass"),
    ("scratchSpaceStorageClass", "storage.scratchSpaceStorageClass"),
    ("storageImport", "storage.storageImport"),
    ("filesystemOverhead", "storage.filesystemOverhead"),
    ("certConfig", "security.certConfig"),
    ("tlsSecurityProfile", "security.tlsSecurityProfile"),
    ("networkBinding", "networking.networkBinding"),
    ("kubeMacPoolConfiguration", "networking.kubeMacPoolConfiguration"),
    ("kubeSecondaryDNSNameServerIP", "networking.kubeSecondaryDNSNameServerIP"),
    ("commonTemplatesNamespace", "workloadSources.commonTemplatesNamespace"),
    ("commonBootImageNamespace", "workloadSources.commonBootImageNamespace"),
    ("enableCommonBootImageImport", "workloadSources.enableCommonBootImageImport"),
    ("dataImportCronTemplates", "workloadSources.dataImportCronTemplates"),
    ("instancetypeConfig", "workloadSources.instancetypeConfig"),
    ("CommonInstancetypesDeployment", "workloadSources.commonInstancetypesDeployment"),
];

/// What only `v1beta1` has. Like any field that no table names it is preserved; this says what type it must have.
const RETIRED: &[(&str, Shape)] = &[
    ("localStorageClassName", Text),
    ("vddkInitImage", Text),
    ("tektonPipelinesNamespace", Text),
    ("tektonTasksNamespace", Text),
    ("obsoleteCPUs.minCPUModel", Text),
    ("featureGates.autoResourceLimits", Flag),
    ("featureGates.deployKubevirtIpamController", Flag),
    ("featureGates.deployTektonTaskResources", Flag),
    ("featureGates.deployVmConsoleProxy", Flag),
    ("featureGates.enableApplicationAwareQuota", Flag),
    ("featureGates.enableCommonBootImageImport", Flag),
    ("featureGates.enableManagedTenantQuota", Flag),
    ("featureGates.nonRoot", Flag),
    ("featureGates.primaryUserDefinedNetworkBinding", Flag),
    ("featureGates.videoConfig", Flag),
    ("featureGates.withHostPassthroughCPU", Flag),
];

/// The one subtree that moves, yet holds something that `v1` lacks: an older spelling, at its top and for each node.
const MDEV: &str = "mediatedDevicesConfiguration";
const OLD_TYPES: &str = "mediatedDevicesTypes";
const NODES: &str = "nodeMediatedDeviceTypes";
const SELECTOR: &str = "nodeSelector";
const OLD_SPELLINGS: Shape = Map(&[(OLD_TYPES, TEXTS), (NODES, List(&Map(&[(OLD_TYPES, TEXTS)])))]);

/// The subtrees of `v1beta1` that exist in `v1` to hold another field, and so may come back empty.
const HOSTS: [&str; 3] = ["applicationAwareConfig", "virtualMachineOptions", MDEV];

/// The maps that only group other fields, children first: those of `v1beta1`, and those of `v1`.
static GROUPS: LazyLock<[Vec<&str>; 2]> = LazyLock::new(|| {
    let parents = |path: &'static str| path.match_indices('.').map(|(dot, _)| &path[..dot]);
    let v1beta1: BTreeSet<_> = MOVES.iter().flat_map(|row| parents(row.0)).chain([GATES]).collect();
    let v1: BTreeSet<_> = MOVES.iter().map(|row| row.1).chain(gates::v1_paths()).flat_map(parents).collect();
    [v1beta1, v1].map(|groups| groups.into_iter().rev().collect())
});

fn groups(version: &str) -> &'static [&'static str] {
    &GROUPS[usize::from(version == V1)]
}

/// Where the field at `v1_path` of `spec` is in `version`.
pub fn path_in(version: &str, v1_path: &'static str) -> &'static str {
    MOVES.iter().find(|row| version != V1 && row.1 == v1_path).map_or(v1_path, |row| row.0)
}

pub fn rearrange(object: &mut Tree<'_>, from: &str, to: &str) {
    let (mut preserved, mut v1_only) = (Saved::detach(object, PRESERVED), Saved::detach(object, V1_ONLY));
    if object.get("spec").is_some_and(|spec| !spec.is_null() && spec.fields().is_none()) {
        return;
    }
    let source = object.take("spec");
    let had_spec = source.is_some();
    let (mut source, mut target) = (source.unwrap_or_default(), Tree::default());
    let old_spellings = sift(&mut preserved, to);
    if to == V1 {
        let old_spellings = source.get(MDEV).and_then(take_old_spellings);
        move_fields(MOVES.iter().copied(), &mut source, &mut target);
        gates::to_v1(&mut source, &mut target, &mut v1_only);
        old_spellings.into_iter().for_each(|found| source.put(MDEV, found));
    } else {
        gates::to_v1beta1(&mut source, &mut target).into_iter().for_each(|json| attach(object, V1_ONLY, json));
        move_fields(MOVES.iter().rev().map(|(v1beta1, v1)| (*v1, *v1beta1)), &mut source, &mut target);
        if let (Some(configuration), Some(saved)) = (target.get(MDEV), old_spellings) {
            restore_old_spellings(configuration, saved);
        }
        drop_empty(&mut target, &HOSTS);
    }
    target.fill_from(preserved.fields);
    drop_empty(&mut source, groups(from));
    preserve(object, source);
    if had_spec || !target.is_empty() {
        object.put("spec", target);
    }
}

fn move_fields<'a>(rows: impl Iterator<Item = (&'a str, &'a str)>, source: &mut Tree<'a>, target: &mut Tree<'a>) {
    for (from, to) in rows {
        if let Some(field) = source.take(from) {
            target.put(to, field);
        }
    }
}

fn drop_empty(spec: &mut Tree, paths: &[&str]) {
    for path in paths {
        if spec.get(path).is_some_and(Tree::is_empty) {
            spec.take(path);
        }
    }
}

/// Leaves in `saved` only what may go into a spec of `version`, and returns the old spellings, which go in differently.
fn sift(saved: &mut Saved, version: &str) -> Option<Tree<'static>> {
    if saved.fields.is_empty() {
        return None;
    }
    let mut old_spellings = None;
    // The other version has a place for these, so its value, or their absence, wins.
    if version == V1 {
        MOVES.iter().map(|row| row.1).chain(gates::v1_paths()).for_each(|path| drop(saved.fields.take(path)));
    } else {
        old_spellings = saved.take(MDEV, &OLD_SPELLINGS);
        MOVES.iter().for_each(|row| drop(saved.fields.take(row.0)));
        gates::carried().for_each(|name| drop(saved.fields.get(GATES).and_then(|gates| gates.take(name))));
    }
    let retired = RETIRED.iter().filter(|_| version != V1).map(|(path, shape)| (*path, shape));
    for (path, shape) in retired.chain(groups(version).iter().map(|path| (*path, &Map(&[])))) {
        saved.take(path, shape).into_iter().for_each(|field| saved.fields.put(path, field));
    }
    drop_empty(&mut saved.fields, groups(version));
    old_spellings
}

/// What is wrong with one of the two annotations on an object of `version`.
pub fn faults(key: &str, annotation: &str, version: &str) -> Vec<String> {
    let mut saved = Saved::parse(annotation);
    if key == V1_ONLY {
        gates::to_v1(&mut Tree::default(), &mut Tree::default(), &mut saved);
    } else {
        sift(&mut saved, if version == V1 { "v1beta1" } else { V1 });
    }
    saved.faults
}

/// Each node's entry is saved with its selector, so that it is found again in a list that has been edited.
fn take_old_spellings<'a>(configuration: &mut Tree<'a>) -> Option<Tree<'a>> {
    let mut found = Tree::default();
    configuration.take(OLD_TYPES).into_iter().for_each(|types| found.put(OLD_TYPES, types));
    if let Some(nodes) = configuration.get(NODES).and_then(Tree::items)
        && nodes.iter_mut().any(|node| node.get(OLD_TYPES).is_some())
    {
        let entries = nodes.iter_mut().map(|node| {
            let mut entry = Tree::default();
            node.get(SELECTOR).into_iter().for_each(|selector| entry.put(SELECTOR, selector.clone()));
            node.take(OLD_TYPES).into_iter().for_each(|types| entry.put(OLD_TYPES, types));
            entry
        });
        found.put(NODES, Tree::List(entries.collect()));
    }
    (!found.is_empty()).then_some(found)
}

fn restore_old_spellings<'a>(configuration: &mut Tree<'a>, mut saved: Tree<'a>) {
    saved.take(OLD_TYPES).into_iter().for_each(|types| configuration.put(OLD_TYPES, types));
    let selector = |node: &mut Tree| node.get(SELECTOR).and_then(|found| found.to_value().ok());
    let mut waiting = HashMap::<_, VecDeque<_>>::new();
    for entry in saved.get(NODES).and_then(Tree::items).into_iter().flatten() {
        waiting.entry(selector(entry)).or_default().push_back(entry.take(OLD_TYPES));
    }
    for node in configuration.get(NODES).and_then(Tree::items).into_iter().flatten() {
        if let Some(types) = waiting.get_mut(&selector(node)).and_then(VecDeque::pop_front).flatten() {
            node.put(OLD_TYPES, types);
        }
    }
}
