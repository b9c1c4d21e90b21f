//! Hosts on a real API server, with a stand-in for Ironic whose answers a test controls.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use harness::{Canned, Cluster, Installation, Launch, Replay, eventually};
use serde_json::{Value, json};

use crate::sample::{self, BINARY};

type Behaviour = Arc<dyn Fn() -> Canned + Send + Sync>;

pub struct FakeIronic {
    pub replay: Replay,
    nodes: Arc<Mutex<HashMap<String, Behaviour>>>,
}

impl FakeIronic {
    /// A node behaves as the sample machine until it is told otherwise.
    pub fn start() -> Self {
        let nodes = Arc::<Mutex<HashMap<String, Behaviour>>>::default();
        let (known, usual) = (nodes.clone(), Arc::<str>::from(bios(json!({})).to_string()));
        let replay = Replay::start(move |head| {
            let node = head.split("/nodes/").nth(1).and_then(|rest| rest.split('/').next()).unwrap_or_default();
            let behaviour = known.lock().unwrap().get(node).cloned();
            behaviour.map_or_else(|| Canned::Reply(200, usual.clone()), |behaviour| behaviour())
        });
        Self { replay, nodes }
    }

    pub fn behave(&self, node: &str, behaviour: impl Fn() -> Canned + Send + Sync + 'static) {
        self.nodes.lock().unwrap().insert(node.to_owned(), Arc::new(behaviour));
    }

    pub fn report(&self, node: &str, reply: &Value) {
        let reply = Arc::<str>::from(reply.to_string());
        self.behave(node, move || Canned::Reply(200, reply.clone()));
    }

    pub fn reads(&self, node: &str) -> usize {
        self.replay.requests(&format!("/v1/nodes/{node}/bios?detail=True"))
    }

    pub fn launch(&self, installation: &Installation) -> Launch {
        controller(installation).env("IRONIC_ENDPOINT", format!("http://127.0.0.1:{}/v1/", self.replay.port))
    }
}

pub fn controller(installation: &Installation) -> Launch {
    installation.launch(BINARY).args(["--controllers=firmware"])
}

pub fn install(cluster: &Cluster) -> Installation<'_> {
    cluster.install(&["manifests/components/hardware"])
}

/// Takes a resource out of the shipped role, until the next installation.
pub fn revoke(cluster: &Cluster, resource: &str) {
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "portcullis-firmware"}});
    let rules = cluster.get(&role).unwrap()["rules"].to_string().replace(resource, "revoked");
    cluster.patch(&role, &json!({"rules": rules.parse::<Value>().unwrap()})).unwrap();
    cluster.await_rbac();
}

/// Ironic's reply for the sample machine, with `changes` merged into its entries by name.
pub fn bios(changes: Value) -> Value {
    let mut entries = sample::schema()["spec"]["schema"].take();
    for (name, value) in sample::host(json!({}))["status"]["settings"].as_object().unwrap() {
        entries[name]["value"] = value.clone();
    }
    json_patch::merge(&mut entries, &changes);
    entries.as_object_mut().unwrap().iter_mut().for_each(|(name, entry)| entry["name"] = name.clone().into());
    json!({"bios": entries.as_object().unwrap().values().collect::<Vec<_>>()})
}

pub fn named(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "metal3.io/v1alpha1", "kind": kind, "metadata": {"namespace": "default", "name": name}})
}

/// A registered BareMetalHost.
pub fn bare_metal_host(name: &str, node: &str) -> Value {
    let mut host = named("BareMetalHost", name);
    host["status"] = json!({
        "errorCount": 0, "errorMessage": "", "operationalStatus": "OK", "poweredOn": true,
        "provisioning": {"ID": node, "state": "available"},
    });
    host
}

/// A host whose node has its name.
pub struct Host<'c> {
    pub cluster: &'c Cluster,
    pub settings: Value,
}

impl<'c> Host<'c> {
    pub fn add(cluster: &'c Cluster, name: &str, wanted: Value) -> Self {
        cluster.load(&bare_metal_host(name, name));
        Self::settings_only(cluster, name, wanted)
    }

    pub fn settings_only(cluster: &'c Cluster, name: &str, wanted: Value) -> Self {
        let mut settings = named("HostFirmwareSettings", name);
        settings["spec"] = json!({"settings": wanted});
        Self { cluster, settings: cluster.create(&settings).unwrap() }
    }

    pub fn want(&self, settings: Value) {
        self.cluster.patch(&self.settings, &json!({"spec": {"settings": settings}})).unwrap();
    }

    pub fn stored(&self) -> Value {
        self.cluster.get(&self.settings).unwrap()
    }

    /// Waits for both conditions to speak of the present spec, and returns status.
    pub fn acknowledged(&self) -> Value {
        eventually("the generation to be acknowledged", || {
            let mut stored = self.stored();
            let is_current =
                |name| condition(&stored["status"], name)["observedGeneration"] == stored["metadata"]["generation"];
            (is_current("Valid") && is_current("ChangeDetected")).then(|| stored["status"].take())
        })
    }

    /// `Valid` and `ChangeDetected`.
    pub fn verdict(&self) -> (bool, bool) {
        let status = self.acknowledged();
        (condition(&status, "Valid")["status"] == "True", condition(&status, "ChangeDetected")["status"] == "True")
    }

    /// Names the schema in its status.
    pub fn schema(&self) -> Value {
        named("FirmwareSchema", self.acknowledged()["schema"]["name"].as_str().unwrap())
    }

    pub fn event(&self, text: &str) -> String {
        eventually(&format!("an event with {text}"), || {
            self.cluster.events(&self.settings).into_iter().find(|event| event.contains(text))
        })
    }
}

pub fn condition(status: &Value, name: &str) -> Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == name).cloned().unwrap_or_default()
}
