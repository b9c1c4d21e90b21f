//! Leaves a real API server running with portcullis and a sample host, until it is told to stop. See `tests/playground`.

use harness::{Cluster, Ironic, eventually, read_json, repository, tool};
use serde_json::json;

fn main() {
    let binary = std::env::args().nth(1).expect("usage: playground PATH-OF-PORTCULLIS");
    eprintln!("Starting Ironic, an emulated BMC, etcd and kube-apiserver on loopback...");
    let ironic = Ironic::start(&read_json(repository().join("tests/fixtures/firmware/machines.json")));
    let cluster = Cluster::start();
    cluster.install_crds(repository().join("tests/fixtures/firmware/crds"));
    let installation = cluster.install(&["manifests/components/hardware"]);
    let launch = ironic
        .environment()
        .into_iter()
        .fold(installation.launch(&binary), |launch, (name, value)| launch.env(name, value));
    let mut server = launch.args(["--controllers=firmware"]).start();
    installation.register_webhooks();

    let metadata = json!({"namespace": "default", "name": "worker-0"});
    let status = json!({"provisioning": {"ID": ironic.enrol("worker-0"), "state": "available"}});
    cluster.load(
        &json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": metadata, "status": status}),
    );
    let settings = cluster
        .load(&json!({"apiVersion": "metal3.io/v1alpha1", "kind": "HostFirmwareSettings", "metadata": metadata}));
    eventually("the host to be read", || cluster.get(&settings).filter(|stored| stored["status"].is_object()));

    let programs =
        [tool("cluster", "kubectl"), binary.into()].map(|program| program.parent().unwrap().display().to_string());
    println!(
        r#"
The playground is up. In another terminal:

  export KUBECONFIG='{}' PATH='{}':"$PATH"

  # What can I set?
  portcullis settings worker-0
  # Three mistakes, refused with their fixes:
  kubectl patch hfs worker-0 --type merge -p '{{"spec":{{"settings":{{"TurboMod":"Disabled","HyperThreading":"disabled","PowerOnDelay":30}}}}}}'
  # Corrected:
  kubectl patch hfs worker-0 --type merge -p '{{"spec":{{"settings":{{"TurboMode":"Disabled","HyperThreading":"Disabled","PowerOnDelay":90}}}}}}'
  # The controller's verdict:
  portcullis fleet

Press Enter to stop it."#,
        cluster.kubeconfig().display(),
        programs.join(":"),
    );
    // With no terminal, run until killed.
    if std::io::stdin().read_line(&mut String::new()).unwrap_or(0) == 0 {
        while server.process.exit_status().is_none() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }
}
