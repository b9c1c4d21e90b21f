//! Keeps the SSP in step with its HyperConverged, in whichever versions the cluster serves.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::IntCounter;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tracing::{info, warn};

use super::{
    ControllerFlags, RuleFlags,
    api::{HYPERCONVERGED, HYPERCONVERGED_VERSIONS, SSP, SSP_VERSIONS},
    derive::{self, Architectures, Facts, HyperConverged, Node, Obstacle, Template},
    directory,
    plan::{Change, Definition, Operand, Pass, Reached, Release, Schema, Status, Wanted},
    standby::{OPERATOR_LEASE, Standby},
};
use crate::{
    cluster::{Api, ApiError, Cache, Event, Events, Key, Kind, Next, Queue, State, Stored, Watch, Write, while_synced},
    family::{Context, Controller},
    names::{is_dns_label, is_label_value},
    text::quoted,
};

/// The name of the one HyperConverged that counts, and its usual namespace.
const NAME: &str = "kubevirt-hyperconverged";
const FINALIZER: &str = "kubevirt.io/hyperconverged";
/// The SSP's going wakes us sooner.
const DELETION_RETRY: Duration = Duration::from_secs(30);
const DEFINITION: Kind =
    Kind::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions").cluster_scoped();
const OPENSHIFT_CONFIG: Kind = Kind::new("config.openshift.io", "v1", "APIServer", "apiservers").cluster_scoped();

pub fn build(context: &Context) -> anyhow::Result<Box<dyn Controller>> {
    let (flags, rule_flags): (ControllerFlags, RuleFlags) = (context.flags()?, context.flags()?);
    let given = |value: Option<String>| value.filter(|value| !value.is_empty());
    let namespace = given(flags.operator_namespace).or(context.namespace.clone()).unwrap_or(NAME.into());
    ensure!(is_dns_label(&namespace), "--operator-namespace cannot be {}: that is no namespace", quoted(&namespace));
    let watched = context.namespace.as_ref().unwrap_or(&namespace);
    ensure!(*watched == namespace, "--operator-namespace is {namespace}, but --namespace is {}", quoted(watched));
    let release = Release { operator: given(flags.hco_version), ssp: given(flags.ssp_version) };
    ensure!(release.operator.as_deref().is_none_or(is_label_value), "--hco-version must be fit for a label");
    let common = directory::read(&rule_flags.data_import_cron_templates)?;
    info!(count = common.len(), "read the common DataImportCronTemplates");
    let (api, help) = (context.world.cluster()?, "Outside edits to an operand that were undone.");
    let overwrites = context.metrics.counter("kubevirt_hco_out_of_band_modifications_total", help, &["component_name"]);
    Ok(Box::new(Operator {
        context: context.clone(),
        events: Events::new(api.clone(), "portcullis/ssp"),
        api,
        key: Key::new(namespace, NAME),
        release,
        common,
        overwrites: overwrites.with_label_values(&[format!("ssp/ssp-{NAME}")]),
    }))
}

struct Operator {
    context: Context,
    api: Api,
    events: Events,
    key: Key,
    release: Release,
    common: Vec<Template>,
    overwrites: IntCounter,
}

#[derive(PartialEq, serde::Deserialize)]
struct OpenShiftConfig {
    #[serde(default)]
    spec: Value,
}

/// A kind in the newest version that the cluster serves.
#[derive(Clone)]
struct Served {
    kind: Kind,
    definition: Arc<Stored<Definition>>,
}

impl Served {
    fn schema(&self) -> anyhow::Result<&Schema> {
        self.definition.schema(self.kind.version).context("the version is not served")
    }
}

#[async_trait]
impl Controller for Operator {
    async fn run(&self) {
        let changed = Arc::new(Notify::new());
        let definitions = [(HYPERCONVERGED, HYPERCONVERGED_VERSIONS), (SSP, SSP_VERSIONS)].map(|(kind, versions)| {
            let cache = self.context.world.cache::<Definition>(Watch::all(DEFINITION).named(&kind.to_string()));
            let changed = Arc::downgrade(&changed);
            cache.follow(move |_, _| changed.upgrade().map(|changed| changed.notify_one()).is_some());
            (kind, versions, cache)
        });
        for (.., cache) in &definitions {
            cache.synced().await;
        }
        // Each change to a CRD starts the work afresh. Every pass is safe to cut short.
        loop {
            let [hyperconverged, ssp] = definitions.each_ref().map(|(kind, versions, cache)| {
                let definition = cache.all().pop()?;
                Some(Served { kind: kind.at(definition.newest(versions)?), definition })
            });
            tokio::select! {
                biased;
                () = changed.notified() => {}
                () = self.work(hyperconverged, ssp) => {}
            }
        }
    }
}

impl Operator {
    async fn work(&self, hyperconverged: Option<Served>, ssp: Option<Served>) {
        if hyperconverged.is_none() || ssp.is_none() {
            let kind = if ssp.is_none() { SSP } else { HYPERCONVERGED };
            info!(%kind, "waiting for the cluster to serve this kind");
        }
        let Some(served) = hyperconverged else { return std::future::pending().await };
        let Context { world, metrics, namespace, .. } = &self.context;
        let ours = |kind| Watch::all(kind).within(Some(&self.key.namespace)).named(&format!("ssp-{NAME}"));
        let work = Work {
            operator: self,
            hyperconvergeds: world.cache(Watch::all(served.kind).within(namespace.as_deref())),
            served,
            ssps: ssp.map(|served| (world.cache(ours(served.kind)), served)),
            nodes: world.cache(Watch::all(Kind::NODE)),
            openshift: world.cache(Watch::all(OPENSHIFT_CONFIG).named("cluster")),
            standby: Standby::watch(world, &self.key.namespace),
            is_standing_by: AtomicBool::new(false),
            last: Mutex::default(),
        };
        let (queue, key) = (Queue::new("ssp", metrics), self.key.clone());
        queue.follow(&work.hyperconvergeds, |found| [found.key.clone()]);
        queue.follow(&work.standby.leases, always(&key));
        queue.follow(&work.nodes, always(&key));
        queue.follow(&work.openshift, always(&key));
        let mut needed = vec![work.hyperconvergeds.states(), work.standby.leases.states(), work.nodes.states()];
        if let Some((ssps, _)) = &work.ssps {
            queue.follow(ssps, always(&key));
            needed.push(ssps.states());
        }
        work.openshift.until(|state| matches!(state, State::Synced | State::NotServed)).await;
        while_synced(needed, || {
            queue.add(key.clone());
            queue.run(1, |key| work.reconcile(key))
        })
        .await;
    }
}

fn always<T>(key: &Key) -> impl Fn(&Stored<T>) -> [Key; 1] + use<T> {
    let key = key.clone();
    move |_| [key.clone()]
}

/// The controller, for as long as the CRDs stay as they are.
struct Work<'o> {
    operator: &'o Operator,
    served: Served,
    hyperconvergeds: Arc<Cache<HyperConverged>>,
    /// Without its CRD there is no SSP, but still a finalizer to drop.
    ssps: Option<(Arc<Cache<Operand>>, Served)>,
    nodes: Arc<Cache<Node>>,
    openshift: Arc<Cache<OpenShiftConfig>>,
    standby: Standby,
    is_standing_by: AtomicBool,
    last: Mutex<Option<Reached>>,
}

impl Work<'_> {
    async fn reconcile(&self, key: Key) -> anyhow::Result<Next> {
        let Operator { release, key: wanted, .. } = self.operator;
        let remaining = self.standby.remaining();
        if self.is_standing_by.swap(remaining.is_some(), Relaxed) != remaining.is_some() {
            info!(
                lease = OPERATOR_LEASE,
                standing_by = remaining.is_some(),
                "the HyperConverged operator came or went"
            );
            self.last.lock().take();
        }
        if let Some(remaining) = remaining {
            return Ok(Next::After(remaining));
        }
        let Some(stored) = self.hyperconvergeds.get(&key) else { return Ok(Next::OnChange) };
        if key != *wanted {
            let why = format!("only the HyperConverged {wanted} is reconciled");
            self.report(&stored, Status::ignored(&stored, why, Timestamp::now())).await?;
        } else if stored.metadata.is_terminating() {
            return self.finalize(&stored).await;
        } else if let Some((ssps, served)) = &self.ssps
            && self.prepare(&stored).await?
            && let Err(error) = self.converge(&stored, ssps, served).await
        {
            if !error.downcast_ref().is_some_and(ApiError::is_conflict) {
                self.report(&stored, Status::failed(&stored, &error.to_string(), release, Timestamp::now())).await?;
            }
            // Only a change to the HyperConverged or the nodes can remove an obstacle.
            let obstacle = error.downcast::<Obstacle>()?;
            warn!(object = %key, %obstacle, "cannot derive the SSP");
        }
        Ok(Next::OnChange)
    }

    /// Stores the finalizer and the schedule before anything depends on them. Returns whether both were there.
    async fn prepare(&self, stored: &Stored<HyperConverged>) -> anyhow::Result<bool> {
        if self.hold_finalizer(stored, true).await? {
            return Ok(false);
        }
        if stored.schedule().is_none() {
            // A random time spreads the load of many clusters on the image registries.
            let schedule = format!("{} {}/12 * * *", fastrand::u8(0..60), fastrand::u8(0..12));
            self.write_status(stored, json!({"dataImportSchedule": schedule})).await?;
        }
        Ok(stored.schedule().is_some())
    }

    async fn converge(
        &self,
        stored: &Stored<HyperConverged>,
        ssps: &Cache<Operand>,
        served: &Served,
    ) -> anyhow::Result<()> {
        let Operator { api, release, common, .. } = self.operator;
        let nodes = self.nodes.all();
        let architectures = &Architectures::of(nodes.iter().map(|node| &node.body), stored.workload_placement());
        let openshift = self.openshift.all().pop();
        let cluster_tls = openshift.as_ref().map_or(&Value::Null, |config| &config.spec["tlsSecurityProfile"]);
        let mut derived =
            derive::ssp(stored, &Facts { common, architectures, cluster_tls, version: served.kind.version })?;
        let mut spec = derived.ssp["spec"].take();
        served.schema()?.prune_field("spec", &mut spec);
        let wanted = Wanted::new(stored, spec, release);

        let key = stored.key.sibling(stored.ssp_name());
        let found = ssps.get(&key);
        let found = found.as_ref().map(|found| &found.body);
        let change = wanted.change(found, self.last.lock().as_ref());
        let written: Operand;
        let ssp = match (&change, found) {
            (None, Some(found)) => found,
            (_, found) => {
                let reply = match found {
                    Some(found) => api.write(&served.kind, &key, Write::JsonPatch, &wanted.patch_for(found)).await?,
                    None => {
                        let metadata = json!({"name": key.name, "labels": wanted.labels});
                        let (version, spec) = (served.kind.api_version(), &wanted.spec);
                        let object =
                            json!({"apiVersion": version, "kind": SSP.name, "metadata": metadata, "spec": spec});
                        api.create(&served.kind, &key.namespace, &object).await?
                    }
                };
                ssps.absorb(&reply);
                written = reply.decode()?;
                &written
            }
        };
        *self.last.lock() = Some(Reached { wanted, stored_spec: ssp.spec.clone() });
        if let Some(change) = &change {
            self.announce(stored, change).await;
        }
        let pass = Pass { ssp, wrote_ssp: change.is_some(), templates: &derived.templates, architectures };
        self.report(stored, Status::after(stored, &pass, release, Timestamp::now())).await
    }

    async fn announce(&self, stored: &Stored<HyperConverged>, change: &Change) {
        let name = stored.ssp_name();
        let event = match change {
            Change::Create => Event::normal("Created", format!("Created SSP {name}")),
            Change::Update => Event::normal("Updated", format!("Updated SSP {name}")),
            Change::Overwrite => {
                self.operator.overwrites.inc();
                Event::warning("Overwritten", format!("Undid an edit to SSP {name}; edit the HyperConverged instead"))
            }
        };
        info!(object = %stored.key, reason = event.reason, "wrote the SSP");
        self.operator.events.publish(stored.regarding(&self.served.kind), &event).await;
    }

    async fn finalize(&self, stored: &Stored<HyperConverged>) -> anyhow::Result<Next> {
        let (api, key) = (&self.operator.api, stored.key.sibling(stored.ssp_name()));
        let is_held = stored.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER);
        // Not from the cache: an SSP that it has yet to hear of would be left behind for good.
        if let Some((_, Served { kind, .. })) = self.ssps.as_ref().filter(|_| is_held)
            && let Some(Operand { metadata, .. }) = api.get_as(kind, &key).await?
            && metadata.labels.get("app") == Some(&stored.key.name)
        {
            if metadata.deletion_timestamp.is_none() {
                api.delete(kind, &key, &metadata.uid).await?;
            }
            return Ok(Next::After(DELETION_RETRY));
        }
        self.hold_finalizer(stored, false).await?;
        Ok(Next::OnChange)
    }

    /// Returns whether that took a write.
    async fn hold_finalizer(&self, stored: &Stored<HyperConverged>, held: bool) -> Result<bool, ApiError> {
        let Some(finalizers) = stored.metadata.finalizers_with(FINALIZER, held) else { return Ok(false) };
        self.hyperconvergeds.patch(&self.operator.api, stored, json!({"metadata": {"finalizers": finalizers}})).await?;
        Ok(true)
    }

    async fn report(&self, stored: &Stored<HyperConverged>, status: Status<'_>) -> anyhow::Result<()> {
        let Some(changes) = status.changes(self.served.schema()?) else { return Ok(()) };
        Ok(self.write_status(stored, changes).await?)
    }

    async fn write_status(&self, stored: &Stored<HyperConverged>, status: Value) -> Result<(), ApiError> {
        self.hyperconvergeds.patch_status(&self.operator.api, stored, json!({"status": status})).await
    }
}
