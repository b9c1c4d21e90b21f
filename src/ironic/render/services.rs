//! How Ironic is reached: its Service, Ingress and ServiceMonitor.

use serde_json::{Value, json};

use super::{INGRESS, IRONIC_LABEL, Labels, SERVICE, SERVICE_MONITOR, Site, Wanted, labels};
use crate::ironic::api::{Group, Ingress, Spec, given};

pub const API_PORT: &str = "ironic-api";
pub const IMAGE_PORT: &str = "image-svc";
pub const IMAGE_TLS_PORT: &str = "image-svc-tls";
pub const METRICS_PORT: &str = "metrics";

pub(super) fn cluster_ip(name: &str, labels: &Labels, selector: &Labels, ports: Value) -> Wanted {
    Wanted::new(SERVICE, name, labels, json!({"type": "ClusterIP", "selector": selector, "ports": ports}))
}

fn image_port(spec: &Spec) -> (&'static str, i32) {
    if spec.has_virtual_media_tls() { (IMAGE_TLS_PORT, 8443) } else { (IMAGE_PORT, 8080) }
}

/// The ports of the Service whose numbers the spec does not choose.
pub fn fixed_ports(spec: &Spec) -> impl Iterator<Item = (&'static str, i32)> {
    // Each pod of a DaemonSet has images of its own, so one address cannot serve them.
    let images = (!spec.high_availability).then(|| image_port(spec));
    [(API_PORT, if spec.has_tls() { 443 } else { 80 })].into_iter().chain(images)
}

pub fn service(site: &Site) -> Wanted {
    let spec = site.spec;
    let ports =
        fixed_ports(spec).chain(spec.exporter().map(|_| (METRICS_PORT, spec.networking.ports().exporter.number)));
    let port = |(name, port)| json!({"name": name, "port": port, "protocol": "TCP", "targetPort": name});
    let mut labels = site.labels();
    if site.group == Group::Older {
        labels.extend(site.selector.clone());
    }
    cluster_ip(&site.key.name, &labels, &site.selector, ports.map(port).collect())
}

pub fn ingress(site: &Site, ingress: &Ingress) -> Wanted {
    let (name, (images, _)) = (&site.key.name, image_port(site.spec));
    let paths = [("/", API_PORT), ("/redfish", images), ("/images", images)].map(|(path, port)| {
        let backend = json!({"service": {"name": name, "port": {"name": port}}});
        json!({"path": path, "pathType": "ImplementationSpecific", "backend": backend})
    });
    let spec = json!({
        "ingressClassName": given(&ingress.ingress_class_name),
        "tls": [{"hosts": [ingress.host], "secretName": format!("{name}-ingress-tls")}],
        "rules": [{"host": ingress.host, "http": {"paths": paths}}],
    });
    let mut wanted = Wanted::new(INGRESS, name, &site.labels(), spec);
    wanted.body["metadata"]["annotations"] = json!(ingress.annotations);
    wanted
}

pub fn monitor_name(ironic: &str) -> String {
    format!("{ironic}-metrics")
}

pub fn monitor(ironic: &str) -> Wanted {
    let labels = labels([(IRONIC_LABEL, ironic)]);
    let endpoint = json!({"port": METRICS_PORT, "path": "/metrics", "scheme": "HTTP"});
    let spec = json!({"selector": {"matchLabels": labels}, "endpoints": [endpoint]});
    let mut wanted = Wanted::new(SERVICE_MONITOR, monitor_name(ironic), &labels, spec);
    // Empty means the monitor's own namespace.
    wanted.body["spec"]["namespaceSelector"] = json!({});
    wanted
}
