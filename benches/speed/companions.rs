//! How the `nodes` and `certificates` controllers grow with the number of objects, on a real API server.

use std::time::Duration;

use harness::{Cluster, Server, repository};
use serde_json::{Map, Value, json};

use crate::{BINARY, table};

struct Topic {
    family: &'static str,
    sizes: [usize; 2],
    object: fn(usize) -> Value,
    /// A change to the status that the controller has no use for.
    heartbeat: fn() -> Value,
    /// How many writes each new object takes.
    writes: usize,
}

pub fn run_nodes() {
    let heartbeat = || json!({"status": {"conditions": conditions("2026-01-01T00:00:10Z")}});
    Topic { family: "nodes", sizes: [500, 5000], object: node, heartbeat, writes: 2 }.run();
}

pub fn run_certificates() {
    let heartbeat = || json!({"status": {"powerState": "Hibernating"}});
    Topic { family: "certificates", sizes: [200, 2000], object: cluster_deployment, heartbeat, writes: 3 }.run();
}

impl Topic {
    fn run(&self) {
        println!(
            "\nEach object has {:.1} kB before its managedFields.",
            (self.object)(0).to_string().len() as f64 / 1e3
        );
        table::header("Objects | Phase | CPU s | × smaller run | Peak MiB | Passes | Writes");
        let smaller = self.measure(self.sizes[0], None);
        self.measure(self.sizes[1], Some(&smaller));
    }

    /// Returns the CPU seconds of each phase.
    fn measure(&self, size: usize, smaller: Option<&[f64]>) -> Vec<f64> {
        let cluster = Cluster::start();
        cluster.install_crds(repository().join(format!("tests/fixtures/{}/crds", self.family)));
        let installation = cluster.install(&[&format!("manifests/components/{}", self.family)]);
        cluster.namespace("certman-operator");
        cluster.load(&email());
        (0..size).for_each(|index| _ = cluster.load(&(self.object)(index)));

        let mut seconds = Vec::new();
        let totals = |server: &Server| {
            let passes = server.metric("controller_runtime_reconcile_total", &[]);
            let writes =
                ["POST", "PATCH", "DELETE"].map(|method| server.metric("rest_client_requests_total", &[method]));
            [server.process.cpu().as_secs_f64(), passes, writes.iter().fold(0.0, |sum, count| sum + count)]
        };
        let mut row = |phase: &str, server: &Server, before: [f64; 3]| {
            let (after, peak) = (totals(server), server.process.peak_mib());
            let [cpu, passes, writes] = [0, 1, 2].map(|column| after[column] - before[column]);
            let ratio = smaller.map_or(1.0, |smaller| cpu / smaller[seconds.len()]);
            println!("| {size} | {phase} | {cpu:.3} | {ratio:.1} | {peak:.1} | {passes} | {writes} |");
            seconds.push(cpu);
        };

        let server = installation.launch(BINARY).start();
        // Scraping would cost it CPU, so progress is read from the audit log.
        while cluster.writes().len() < size * self.writes {
            std::thread::sleep(Duration::from_secs(2));
        }
        await_rest(&server);
        row("first start", &server, [0.0; 3]);
        drop(server);

        let server = installation.launch(BINARY).start();
        await_rest(&server);
        while totals(&server)[1] < size as f64 {
            await_rest(&server);
        }
        row("restart", &server, [0.0; 3]);

        let before = totals(&server);
        (0..size).for_each(|index| _ = cluster.patch_status(&(self.object)(index), &(self.heartbeat)()).unwrap());
        await_rest(&server);
        row("one heartbeat each", &server, before);
        seconds
    }
}

fn await_rest(server: &Server) {
    let mut last = Duration::ZERO;
    while std::mem::replace(&mut last, server.process.cpu()) + Duration::from_millis(2) < last {
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn conditions(time: &str) -> Value {
    let condition = |r#type| {
        json!({
            "type": r#type, "status": "Unknown", "reason": format!("Kubelet{type}"), "message": "as the kubelet last saw it",
            "lastHeartbeatTime": time, "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition).into()
}

fn numbered(count: usize, key: &str, value: &str) -> Map<String, Value> {
    (0..count).map(|number| (format!("{key}-{number}"), value.into())).collect()
}

/// With the kubelet's limit of 50 images. All are behind one NAT address, which is the hardest case for matching.
pub fn node(index: usize) -> Value {
    let name = format!("worker-{index}.rack-{}.example.org", index / 40);
    let image = |number| {
        let repository = format!("registry.example.org/platform/component-{number}");
        json!({"names": [format!("{repository}@sha256:{number:064}"), format!("{repository}:v1.2.3")], "sizeBytes": 123_456_789})
    };
    let mut annotations = numbered(6, "machine.example.org/setting", "rendered-worker-0123456789abcdef");
    annotations.extend(numbered(4, "network.example.org/gateway", &conditions("").to_string()));
    let resources = json!({"cpu": "128", "memory": "527921320Ki", "pods": "250", "ephemeral-storage": "936104940Ki"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": numbered(40, "feature.example.org/cpu-capability", "true"), "annotations": annotations},
        "status": {
            "addresses": [
                {"type": "InternalIP", "address": format!("10.0.{}.{}", index / 250, index % 250)},
                {"type": "ExternalIP", "address": "203.0.113.1"},
                {"type": "Hostname", "address": name},
            ],
            "capacity": resources, "allocatable": resources, "conditions": conditions("2026-01-01T00:00:00Z"),
            "images": Vec::from_iter((0..50).map(image)),
        },
    })
}

/// All in one namespace, which is the hardest case for finding a cluster's requests.
pub fn cluster_deployment(index: usize) -> Value {
    let name = format!("cluster-{index}");
    let mut labels = numbered(15, "api.example.org/property", "0123456789abcdef");
    labels.insert("api.openshift.com/managed".into(), "true".into());
    let conditions = Vec::from_iter((0..6).flat_map(|_| conditions("").as_array().unwrap().clone()));
    json!({
        "apiVersion": "hive.openshift.io/v1", "kind": "ClusterDeployment",
        "metadata": {"namespace": "default", "name": name, "labels": labels},
        "spec": {
            "clusterName": name, "baseDomain": "example.org", "installed": true,
            "platform": {"aws": {"region": "eu-north-1", "credentialsSecretRef": {"name": "aws"}}},
            "certificateBundles": [{"name": "primary", "generate": true, "certificateSecretRef": {"name": name}}],
            "controlPlaneConfig": {"servingCertificates": {"default": "primary"}},
            "ingress": [{"name": "default", "domain": format!("apps.{name}.example.org"), "servingCertificate": "primary"}],
        },
        "status": {"apiURL": format!("https://api.{name}.example.org:6443"), "conditions": conditions},
    })
}

pub fn email() -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "certman-operator", "name": "certman-operator"},
        "data": {"default_notification_email_address": "pki@example.org"},
    })
}
