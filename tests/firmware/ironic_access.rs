//! Reaching Ironic through an `Ironic` resource or with a client certificate, and settings that cannot work.

use base64::{Engine, prelude::BASE64_STANDARD};
use harness::{Authority, Cluster, Launch};
use serde_json::json;

use crate::{
    fleet::{self, FakeIronic, Host},
    sample::{self, BINARY},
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

/// With the role that the docs give.
pub fn serve_ironics_in(cluster: &Cluster, namespace: &str) {
    let file = cluster.folder().join("ironics.yaml");
    std::fs::write(&file, RESOURCE).unwrap();
    cluster.install_crds(file);
    for command in [
        "create role portcullis-reader --verb=get --resource=secrets,ironics.ironic.metal3.io",
        "create rolebinding portcullis-reader --role=portcullis-reader --serviceaccount=portcullis-system:portcullis",
    ] {
        cluster.kubectl_ok(&Vec::from_iter(command.split(' ').chain(["-n", namespace])), "");
    }
}

#[test]
fn a_client_certificate_is_shown_once_it_is_there() {
    let (cluster, clients) = (sample::cluster(), Authority::default());
    let (installation, file) = (fleet::install(&cluster), |name| cluster.folder().join("client").join(name));
    clients.issue().write_to(&file(""));
    std::fs::write(file("clients.crt"), clients.pem()).unwrap();
    // Ironic leaves this check to a web server in front of it. Ours can play that part, and has no such page.
    let front = Launch::on_objects(BINARY, &[]).args(["--client-ca-file"]).args([file("clients.crt")]).start();
    std::fs::write(file("front.crt"), &front.trusted).unwrap();

    for (name, is_insecure) in [("verified", "false"), ("insecure", "true")] {
        let _server = fleet::controller(&installation)
            .env("IRONIC_ENDPOINT", format!("https://127.0.0.1:{}/v1/", front.port))
            .env("IRONIC_CACERT_FILE", file("front.crt"))
            .env("IRONIC_INSECURE", is_insecure)
            .env("IRONIC_CLIENT_CERT_FILE", file(name))
            .env("IRONIC_CLIENT_PRIVATE_KEY_FILE", file("tls.key"))
            .env("IRONIC_CLIENT_CACHE_TTL", "0s")
            .start();
        let host = Host::add(&cluster, name, json!({}));
        assert!(!host.event("ReadFailed").contains("answered"));
        std::fs::copy(file("tls.crt"), file(name)).unwrap();
        host.want(json!({"BootMode": "Bios"}));
        host.event("Ironic answered 404");
    }
}

#[test]
fn an_ironic_resource_gives_the_address_and_the_login_once_it_is_ready() {
    let (cluster, ironic) = (sample::cluster(), FakeIronic::start());
    let installation = fleet::install(&cluster);
    serve_ironics_in(&cluster, "default");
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
