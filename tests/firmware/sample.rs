//! The objects of `manifests/samples`, and variations on them.

use harness::{Cluster, repository};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_portcullis");

fn read(file: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(repository().join("manifests/samples").join(file)).unwrap())
        .unwrap()
}

pub fn schema() -> Value {
    read("schema.yaml")
}

/// A host that has been read, and wants `settings`.
pub fn host(settings: Value) -> Value {
    let mut host = read("host.yaml");
    host["spec"] = json!({"settings": settings});
    host
}

pub fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.install_crds(repository().join("tests/fixtures/firmware/crds"));
    cluster
}
