//! The objects of `manifests/samples`, and variations on them.

use harness::{Cluster, Server, repository};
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

pub const PATH: &str = "/validate-metal3-io-v1alpha1-hostfirmwaresettings";

/// A host that has not been read, with these annotations.
pub fn new_host(settings: Value, annotations: Value) -> Value {
    let mut host = host(settings);
    host["metadata"]["annotations"] = annotations;
    host.as_object_mut().unwrap().remove("status");
    host
}

/// What the webhook says to a write.
#[derive(Debug)]
pub struct Answer(pub Value);

impl Answer {
    pub fn of(server: &Server, object: &Value, old: &Value) -> Self {
        Self(server.review(PATH, &harness::review(object, old)))
    }

    /// Each as `Name: Reason`. It is admitted exactly if there are none.
    pub fn faults(&self) -> Vec<String> {
        let causes = harness::causes(&self.0["status"]);
        assert_eq!(self.0["allowed"], causes.is_empty(), "{}", self.0);
        causes.iter().map(|cause| cause.replace("spec.settings[", "").replace("]: ", ": ")).collect()
    }

    pub fn message(&self) -> &str {
        self.0["status"]["message"].as_str().unwrap_or_default()
    }

    pub fn warnings(&self) -> Vec<&str> {
        self.0["warnings"].as_array().into_iter().flatten().map(|warning| warning.as_str().unwrap()).collect()
    }
}
