//! Against what was recorded from ironic-standalone-operator, under its own CRDs.

mod admission;
mod golden;
mod pruning;

use std::path::{Path, PathBuf};

/// The entries of a folder, in order.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The recordings of `ironic.metal3.io` and of `metal3.io`.
fn admission_cases(data: &Path) -> [Vec<serde_json::Value>; 2] {
    ["admission.jsonl", "admission-seed-era.jsonl"].map(|file| harness::read_json_lines(data.join(file)))
}
