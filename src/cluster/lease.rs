//! Leader election on a Lease, by client-go's rules.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use prometheus::IntGauge;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::{Api, ApiError, Key, Kind, Write, connection::replica_name};
use crate::telemetry::Metrics;

const LEASE_SECONDS: u64 = 15;
/// Shorter than the Lease, so a leader that is cut off has stopped before anyone else may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);

pub struct Lease {
    api: Api,
    key: Key,
    identity: String,
    /// The Lease as last read, and when its spec was last seen to change. Nobody's wall clock is believed.
    observed: Option<(Value, Instant)>,
    leading: IntGauge,
}

impl Lease {
    pub fn new(api: &Api, key: Key, metrics: &Metrics) -> Self {
        let identity = format!("{}_{}", replica_name(), uuid::Uuid::new_v4());
        let leading =
            metrics.gauge("leader_election_master_status", "1 while this replica holds the Lease.", &["name"]);
        let leading = leading.with_label_values(&[&key.name]);
        Self { api: api.with_deadline(REQUEST_DEADLINE), key, identity, observed: None, leading }
    }

    /// Runs `work` whenever this replica holds the Lease, and drops it when the Lease is lost. Ends only if `work` does.
    pub async fn lead<F: Future<Output = ()>>(&mut self, work: impl Fn() -> F) {
        loop {
            let acquired = self.acquire().await;
            info!(lease = %self.key, identity = self.identity, "became the leader");
            self.leading.set(1);
            tokio::select! {
                () = work() => return,
                () = self.hold(acquired) => warn!(lease = %self.key, "lost the Lease; its controller stops"),
            }
            self.leading.set(0);
        }
    }

    /// Lets another replica take over at once. Call it only after the work has stopped.
    pub async fn release(&mut self) {
        if self.leading.get() == 0 {
            return;
        }
        self.leading.set(0);
        let release = async {
            // A renewal that was dropped half-way may have changed the version.
            let lease = self.api.get_as::<Value>(&Kind::LEASE, &self.key).await?;
            match lease.filter(|lease| lease["spec"]["holderIdentity"] == *self.identity) {
                Some(lease) => {
                    self.update(&lease, json!({"holderIdentity": "", "leaseDurationSeconds": 1})).await.map(drop)
                }
                None => Ok(()),
            }
        };
        if let Err(error) = release.await {
            warn!(lease = %self.key, %error, "could not release the Lease; it will expire");
        }
    }

    /// Returns when the successful attempt began.
    async fn acquire(&mut self) -> Instant {
        let mut last_error = String::new();
        loop {
            let began = Instant::now();
            match self.claim().await {
                Ok(true) => return began,
                Err(error) if !error.is_conflict() && error.message != last_error => {
                    warn!(lease = %self.key, %error, "cannot take part in the election");
                    last_error = error.message;
                }
                _ => {}
            }
            sleep(RETRY_PERIOD.mul_f64(1.0 + 1.2 * fastrand::f64())).await;
        }
    }

    /// Returns when the Lease is someone else's, or has not been renewed in time.
    async fn hold(&mut self, mut renewed: Instant) {
        loop {
            let attempt = async {
                sleep(RETRY_PERIOD).await;
                (Instant::now(), self.claim().await)
            };
            match timeout_at(renewed + RENEW_DEADLINE, attempt).await {
                Ok((began, Ok(true))) => renewed = began,
                Ok((_, Err(error))) => warn!(lease = %self.key, %error, "could not renew the Lease"),
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    /// Takes or renews the Lease, unless someone else holds it.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let now = format!("{:.6}", Timestamp::now());
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now});
        let Some(lease) = self.api.get_as::<Value>(&Kind::LEASE, &self.key).await? else {
            // A holder whose Lease was deleted does not know yet, and will create it again.
            if self.is_held_by_another() {
                return Ok(false);
            }
            (spec["acquireTime"], spec["leaseTransitions"]) = (now.into(), 0.into());
            let lease = json!({"metadata": {"name": self.key.name}, "spec": spec});
            let created = self.api.create(&Kind::LEASE, &self.key.namespace, &lease).await?.decode()?;
            self.observe(created);
            return Ok(true);
        };
        self.observe(lease.clone());
        if self.is_held_by_another() {
            return Ok(false);
        }
        if lease["spec"]["holderIdentity"] != *self.identity {
            let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0).saturating_add(1);
            (spec["acquireTime"], spec["leaseTransitions"]) = (now.into(), transitions.into());
        }
        let updated = self.update(&lease, spec).await?;
        self.observe(updated);
        Ok(true)
    }

    async fn update(&self, lease: &Value, spec: Value) -> Result<Value, ApiError> {
        let mut lease = lease.clone();
        json_patch::merge(&mut lease["spec"], &spec);
        self.api.write(&Kind::LEASE, &self.key, Write::Replace, &lease).await?.decode()
    }

    fn observe(&mut self, lease: Value) {
        let unchanged = self.observed.as_ref().filter(|(seen, _)| seen["spec"] == lease["spec"]);
        self.observed = Some((lease, unchanged.map_or_else(Instant::now, |(_, since)| *since)));
    }

    fn is_held_by_another(&self) -> bool {
        self.observed.as_ref().is_some_and(|(lease, since)| {
            let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
            let duration = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
            !holder.is_empty() && holder != self.identity && since.elapsed() < duration
        })
    }
}
