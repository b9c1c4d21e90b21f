//! Finding Ironic through an `Ironic` resource, and settings that cannot work.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    fleet::{self, FakeIronic, Host},
    sample,
};

const RESOURCE: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ironics.ironic.metal3.io}
spec:
  group: ironic.metal3.io
  scope: Namespaced
  names: {kind: Ironic, plural: ironics}
  versions:
  - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

#[test]
fn an_ironic_resource_gives_the_address_and_the_login_once_it_is_ready() {
    let (cluster, ironic) = (sample::cluster(), FakeIronic::start());
    let installation = fleet::install(&cluster);
    cluster.kubectl_ok(&["create", "-f-"], RESOURCE);
    // The role that the docs give.
    cluster
        .kubectl_ok(&["create", "role", "portcullis", "--verb=get", "--resource=secrets,ironics.ironic.metal3.io"], "");
    cluster.kubectl_ok(
        &["create", "rolebinding", "portcullis", "--role=portcullis", "--serviceaccount=portcullis-system:portcullis"],
        "",
    );
    let metadata = json!({"namespace": "default", "name": "main"});
    let resource = json!({"apiVersion": "ironic.metal3.io/v1alpha1", "kind": "Ironic", "metadata": metadata, "spec": {"apiCredentialsName": "main"}});
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"username": "u", "password": "one\n"}});
    cluster.create(&resource).and(cluster.create(&secret)).unwrap();

    // No name of a Service resolves here, so the stand-in is reached as a proxy.
    let proxy = format!("http://127.0.0.1:{}", ironic.replay.port);
    let variables = [
        ("IRONIC_NAME", "main"),
        ("IRONIC_NAMESPACE", "default"),
        ("IRONIC_CLIENT_CACHE_TTL", "0s"),
        ("HTTP_PROXY", &proxy),
    ];
    let _server = variables
        .iter()
        .fold(fleet::controller(&installation), |launch, (name, value)| launch.env(name, value))
        .start();
    let host = Host::add(&cluster, "host", json!({}));
    host.event("Ironic default/main is not Ready");

    cluster.patch(&resource, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})).unwrap();
    for (password, mode) in [("one", "Bios"), ("two", "Uefi")] {
        secret["stringData"]["password"] = password.into();
        cluster.replace(&secret).unwrap();
        host.want(json!({"BootMode": mode}));
        host.acknowledged();
        assert_eq!(ironic.replay.requests(&format!("Basic {}", BASE64_STANDARD.encode(format!("u:{password}")))), 1);
    }
    assert_eq!(ironic.replay.requests("GET http://main.default.svc/v1/nodes/host/bios"), 2);

    let folder = cluster.folder().join("auth");
    std::fs::create_dir_all(folder.join("ironic")).unwrap();
    let _still_serving =
        ironic.launch(&installation).webhook_port(harness::free_port()).env("METAL3_AUTH_ROOT_DIR", &folder).start();
    host.event("username is missing or empty");

    for (name, value, cause) in [
        ("IRONIC_ENDPOINT", "https://u:hunter2@127.0.0.1/v1/", "must hold no login"),
        ("IRONIC_ENDPOINT", "ironic:6385", "must be a URL"),
        ("IRONIC_CLIENT_TIMEOUT", "30", "IRONIC_CLIENT_TIMEOUT: expected a duration"),
    ] {
        let (code, output) = ironic.launch(&installation).webhook_port(0).env(name, value).fail();
        assert!(code == 1 && output.contains(cause) && !output.contains("hunter2"), "{output}");
    }
}
