//! Waits for the API server's own caches, which trail its storage.
//!
//! It offers no way to ask how far one has come. But each is fed in order by one watch, so once a marker of the same
//! kind has taken effect, so has every earlier write.

use serde_json::{Value, json};

use crate::{Cluster, eventually};

const RBAC: &str = "rbac.authorization.k8s.io";

impl Cluster {
    /// The API server tries an update or a deletion on its cached copy first, and keeps the warnings of that try.
    pub fn await_cached(&self, object: &Value) {
        let Some(stored) = self.get(object) else { return };
        let version = stored["metadata"]["resourceVersion"].as_str().unwrap();
        let no_older = format!("{}?resourceVersion={version}", self.path(object));
        eventually("the API server's cache", || {
            self.request("GET", &no_older, "application/json", &Value::Null).0.ok()
        });
    }

    /// Waits until every earlier change to a role or a binding is in force.
    pub fn await_rbac(&self) {
        self.with_marker(|marker| {
            for (kind, namespace) in [("ClusterRole", None), ("Role", Some("default"))] {
                let (version, metadata) = (format!("{RBAC}/v1"), json!({"name": "marker", "namespace": namespace}));
                let rules = json!([{"apiGroups": [""], "resources": [kind], "verbs": [marker]}]);
                self.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules})).unwrap();
                let binding = json!({
                    "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                    "roleRef": {"apiGroup": RBAC, "kind": kind, "name": "marker"},
                    "subjects": [{"apiGroup": RBAC, "kind": "User", "name": marker}],
                });
                self.apply(&binding).unwrap();
                let question = json!({
                    "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
                    "spec": {"user": marker, "resourceAttributes": {"namespace": namespace, "resource": kind, "verb": marker}},
                });
                eventually("RBAC", || (self.create(&question).unwrap()["status"]["allowed"] == true).then_some(()));
            }
        });
    }

    /// Waits until every earlier change to a webhook configuration is in force.
    pub fn await_webhook_configurations(&self) {
        self.with_marker(|marker| {
            for (kind, plural, probe) in [
                ("MutatingWebhookConfiguration", "runtimeclasses", json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "none"})),
                ("ValidatingWebhookConfiguration", "csidrivers", json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver"})),
            ] {
                // A condition that cannot be evaluated refuses the write, and calls no one.
                let webhook = json!({
                    "name": "marker.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                    "clientConfig": {"url": format!("https://127.0.0.1:{}/never-called", self.port)},
                    "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "resources": [plural], "operations": ["CREATE"]}],
                    "matchConditions": [{"name": "fails", "expression": format!("object.{marker} == 1")}],
                });
                let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": "marker"}));
                self.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "webhooks": [webhook]})).unwrap();
                let dry_run = format!("{}?dryRun=All", self.collection_path(&probe));
                let mut probe = probe;
                probe["metadata"] = metadata;
                eventually("the webhook configurations", || {
                    let refused = self.request("POST", &dry_run, "application/json", &probe).0.err()?;
                    refused.message().contains(marker).then_some(())
                });
            }
        });
    }

    /// One at a time, so that no marker replaces another that is still awaited.
    fn with_marker(&self, wait: impl FnOnce(&str)) {
        let mut count = self.markers.lock().unwrap();
        *count += 1;
        wait(&format!("marker{count}"));
    }
}
