//! Ironic's own pod, in a Deployment or, with high availability, a DaemonSet.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{
    DAEMON_SET, DEPLOYMENT, Site, Wanted, environment, overrides,
    pod::{self, Access, Environment, Storage, container, shell_probe, timed},
    services::{API_PORT, IMAGE_PORT, IMAGE_TLS_PORT, METRICS_PORT},
};
use crate::ironic::{
    address::network,
    api::{Dhcp, Exporter, Group, Port},
};

pub fn name(ironic: &str) -> String {
    format!("{ironic}-service")
}

pub fn workload(site: &Site) -> Wanted {
    let mut spec = json!({"selector": {"matchLabels": site.selector}, "template": template(site)});
    if site.spec.high_availability {
        return Wanted::new(DAEMON_SET, name(&site.key.name), &site.labels(), spec);
    }
    // Two pods would want the same ports and the same address.
    json_patch::merge(&mut spec, &json!({"replicas": 1, "strategy": {"type": "Recreate"}}));
    Wanted::new(DEPLOYMENT, name(&site.key.name), &site.labels(), spec)
}

fn template(site: &Site) -> Value {
    let (spec, networking, storage) = (site.spec, &site.spec.networking, storage(site));
    let logs = json!({"command": ["/bin/runlogwatch.sh"], "volumeMounts": shared_mount()});
    let mut containers =
        vec![ironic(site, &storage), httpd(site, &storage), container("ramdisk-logs", site.image(), logs)];
    containers.extend(networking.dhcp.as_ref().map(|dhcp| dnsmasq(site, dhcp)));
    containers
        .extend((networking.keepalived().is_some() || networking.has_address_manager()).then(|| keepalived(site)));
    containers.extend(spec.exporter().map(|settings| exporter(site, settings)));
    let init_containers = Vec::from_iter((!spec.deploy_ramdisk.disable_downloader).then(|| downloader(site)));

    let mut labels = site.labels();
    labels.extend(site.selector.clone());
    let uses_host_network = !networking.disable_host_network;
    let pod = json!({
        "containers": overrides::containers(spec, containers, |overrides| &overrides.containers),
        "initContainers": overrides::containers(spec, init_containers, |overrides| &overrides.init_containers),
        "volumes": overrides::volumes(spec, storage.volumes),
        "hostNetwork": uses_host_network.then_some(true),
        "dnsPolicy": if uses_host_network { "ClusterFirstWithHostNet" } else { "ClusterFirst" },
        "nodeSelector": spec.node_selector,
        "tolerations": overrides::tolerations(spec),
        "automountServiceAccountToken": false,
    });
    let annotations = site.digests(&[("api-secret", &site.api_digest)]);
    pod::template(&overrides::labels(spec, labels), &overrides::annotations(spec, annotations), pod)
}

fn storage(site: &Site) -> Storage {
    let (spec, mut storage) = (site.spec, Storage::default());
    let rpc: &[&str] = if spec.high_availability || spec.switching().is_some() { &["/auth/ironic-rpc"] } else { &[] };
    let tls: &[&str] =
        if spec.has_virtual_media_tls() { &["/certs/ironic", "/certs/vmedia"] } else { &["/certs/ironic"] };
    storage
        .shared()
        .secret("ironic-auth", &spec.api_credentials_name, rpc, Access::Default)
        .secret("cert-ironic", &spec.tls.certificate_name, tls, Access::ReadOnly)
        .source("cert-bmc", spec.tls.bmc_source(), &["/certs/ca/bmc"], Access::ReadOnly)
        .trusted_ca(spec.tls.trusted_source());
    if let Some(database) = &site.database {
        if site.group == Group::Current {
            storage.database_login(database);
        }
        storage.database_ca(database);
    }
    storage
}

fn shared_mount() -> Value {
    Storage::default().shared().mounts.clone().into()
}

fn served_port(site: &Site, name: &str, port: Port) -> Value {
    let mut served = pod::port(name, port.number);
    if !site.spec.networking.disable_host_network {
        served["hostPort"] = port.number.into();
    }
    served
}

/// With `must_exist` off, any answer will do.
fn curl_probe(url: &str, must_exist: bool) -> Value {
    let mut command =
        vec!["curl", "--head", "--insecure", "--location", "--silent", "--show-error", "--output", "/dev/null"];
    command.extend(must_exist.then_some("--fail"));
    command.push(url);
    timed(json!({"exec": {"command": command}}))
}

fn ironic(site: &Site, storage: &Storage) -> Value {
    let (api, has_tls) = (site.spec.networking.ports().api, site.spec.has_tls());
    let probe = curl_probe(&format!("{}://127.0.0.1:{}/v1", if has_tls { "https" } else { "http" }, api.number), true);
    let fields = json!({
        "command": ["/bin/runironic"],
        "env": environment::ironic(site).to_json(),
        "ports": (!has_tls).then(|| [served_port(site, API_PORT, api)]),
        "volumeMounts": storage.mounts,
        "livenessProbe": probe,
        "readinessProbe": probe,
    });
    container("ironic", site.image(), fields)
}

fn httpd(site: &Site, storage: &Storage) -> Value {
    let (spec, ports) = (site.spec, site.spec.networking.ports());
    let mut served = vec![served_port(site, IMAGE_PORT, ports.images)];
    served.extend(spec.has_tls().then(|| served_port(site, API_PORT, ports.api)));
    served.extend(spec.has_virtual_media_tls().then(|| served_port(site, IMAGE_TLS_PORT, ports.images_tls)));
    let kernel = format!("http://127.0.0.1:{}/images/ironic-python-agent.kernel", ports.images.number);
    let usual = curl_probe(&kernel, !spec.deploy_ramdisk.disable_downloader && spec.agent_images().is_empty());
    let fields = json!({
        "command": ["/bin/runhttpd"],
        "env": environment::httpd(spec).to_json(),
        "ports": served,
        "volumeMounts": storage.mounts,
        "livenessProbe": overrides::probe(spec, &usual, |overrides| &overrides.httpd_liveness_probe),
        "readinessProbe": overrides::probe(spec, &usual, |overrides| &overrides.httpd_readiness_probe),
    });
    container("httpd", site.image(), fields)
}

fn dnsmasq(site: &Site, dhcp: &Dhcp) -> Value {
    let cidrs = dhcp.extra_ranges.iter().map(|range| &range.network_cidr).chain([&dhcp.network_cidr]);
    let is_ipv4: Vec<bool> = cidrs.filter_map(|cidr| network(cidr)).map(|network| network.addr().is_ipv4()).collect();
    // DHCP, DHCPv6 and TFTP.
    let ports = [is_ipv4.contains(&true).then_some(67), is_ipv4.contains(&false).then_some(547), Some(69)];
    let checks: Vec<String> = ports.into_iter().flatten().map(|port| format!("ss -lun | grep :{port}")).collect();
    let probe = shell_probe(&checks.join(" && "));
    let fields = json!({
        "command": ["/bin/rundnsmasq"],
        "env": environment::dnsmasq(site.spec, dhcp).to_json(),
        "securityContext": {
            "allowPrivilegeEscalation": true,
            "capabilities": {"add": ["NET_ADMIN", "NET_BIND_SERVICE", "NET_RAW"]},
        },
        "livenessProbe": probe,
        "readinessProbe": probe,
    });
    container("dnsmasq", site.image(), fields)
}

fn keepalived(site: &Site) -> Value {
    let fields = json!({
        "env": environment::keepalived(&site.spec.networking).to_json(),
        "securityContext": {
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "privileged": false,
            "allowPrivilegeEscalation": true,
            "capabilities": {"add": ["NET_ADMIN", "NET_BROADCAST", "NET_RAW"]},
        },
    });
    container("keepalived", site.settings.keepalived_image(site.spec), fields)
}

fn exporter(site: &Site, exporter: &Exporter) -> Value {
    let port = site.spec.networking.ports().exporter.number;
    let probed_host = match exporter.address().parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) if address.is_loopback() => None,
        Ok(address) if address.is_unspecified() => Some("127.0.0.1"),
        _ => Some(exporter.address()),
    };
    let probe = |host| timed(json!({"httpGet": {"host": host, "port": port, "path": "/metrics", "scheme": "HTTP"}}));
    let fields = json!({
        "command": ["/bin/runironic-exporter"],
        "env": Environment::default().set("FLASK_RUN_HOST", exporter.address()).set("FLASK_RUN_PORT", port).to_json(),
        "ports": [pod::port(METRICS_PORT, port)],
        "volumeMounts": shared_mount(),
        "readinessProbe": probed_host.map(probe),
    });
    container("ironic-prometheus-exporter", site.image(), fields)
}

fn downloader(site: &Site) -> Value {
    let mut env = Environment::default();
    env.set("IPA_BRANCH", &site.spec.images.deploy_ramdisk_branch);
    for (name, value) in &site.settings.downloader_variables {
        env.set(name, value);
    }
    let fields = json!({"env": env.to_json(), "volumeMounts": shared_mount()});
    container("ramdisk-downloader", site.settings.downloader_image(site.spec), fields)
}
