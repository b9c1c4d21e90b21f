//! The Jobs that bring a database to a new version.

use serde_json::json;

use super::{
    JOB, Labels, Site, Wanted, overrides,
    pod::{self, Environment, Storage, container},
};
use crate::ironic::api::Database;

const KEPT_FOR_SECONDS: u32 = 24 * 60 * 60;

#[derive(Clone, Copy)]
pub struct Phase {
    pub name: &'static str,
    script: &'static str,
}

/// Changes the schema, before the new version starts.
pub const BEFORE: Phase = Phase { name: "pre", script: "database-upgrade" };
/// Rewrites the rows, once the old version has gone.
pub const AFTER: Phase = Phase { name: "post", script: "online-data-migrations" };

pub fn job(site: &Site, database: &Database, phase: Phase, installed: Option<&str>) -> Wanted {
    let (spec, mut env, mut storage) = (site.spec, Environment::default(), Storage::default());
    env.set_database(database).set("IRONIC_USE_MARIADB", true).set_from_pod("PROVISIONING_IP", "status.podIP");
    storage.database_login(database).database_ca(database).shared().writable_folders();
    let fields = json!({
        "command": [format!("/bin/run{}", phase.script)],
        "env": env.to_json(),
        "volumeMounts": storage.mounts,
        "securityContext": {"readOnlyRootFilesystem": true},
    });
    // No containers from the overrides: a sidecar would keep the Job from completing.
    let pod = json!({
        "containers": [container(phase.script, site.image(), fields)],
        "volumes": overrides::volumes(spec, storage.volumes),
        "nodeSelector": spec.node_selector,
        "tolerations": overrides::tolerations(spec),
        "restartPolicy": "Never",
    });
    let mut labels = overrides::labels(spec, site.labels());
    // Or the Service would send requests to the Job.
    labels.retain(|key, _| !site.selector.contains_key(key));
    let job = json!({
        "template": pod::template(&labels, &overrides::annotations(spec, Labels::new()), pod),
        "podReplacementPolicy": "Failed",
        "ttlSecondsAfterFinished": KEPT_FOR_SECONDS,
    });
    let name = format!("{}-{}-{}-to-{}", site.key.name, phase.name, installed.unwrap_or("none"), site.release.version);
    Wanted::new(JOB, name, &site.labels(), job)
}
