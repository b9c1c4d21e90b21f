//! The validating webhook for records: finds the records and machines nearby, and asks the rules.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::RwLock;

use super::{
    api::{Machine, RECORD, Record},
    fleet::Fleet,
    rules,
    settings::Settings,
};
use crate::{
    cluster::{Cache, Key, Kind, Watch, World},
    family::Context,
    webhook::{Failure, Finding, Handler, Review, Verdict},
};

/// A record has one or two that it could clash with. With more, the cache is believed.
const MOST_CONFIRMED: usize = 8;

pub fn build(context: &Context) -> anyhow::Result<Box<dyn Handler>> {
    let world = context.world.clone();
    let (machines, records) = (world.cache(Watch::all(Kind::NODE)), world.cache(Watch::all(RECORD)));
    world.need_for_readiness(&records);
    let fleet = Fleet::following(Settings::default(), &machines, &records, drop);
    Ok(Box::new(RecordWebhook { world, machines, records, fleet }))
}

struct RecordWebhook {
    world: Arc<World>,
    machines: Arc<Cache<Arc<Machine>>>,
    records: Arc<Cache<Arc<Record>>>,
    fleet: Arc<RwLock<Fleet>>,
}

#[async_trait]
impl Handler for RecordWebhook {
    async fn review(&self, review: &Review<'_>) -> Result<Verdict, Failure> {
        let request = review.decode::<Record>()?;
        let Some(record) = &request.object else {
            // A deletion goes ahead even if we cannot tell.
            let _ = self.world.complete(&self.machines).await;
            let fleet = self.fleet.read();
            let machines = request.old_object.iter().flat_map(|old| fleet.machines_matching(&old.spec));
            return Ok(Vec::from_iter(machines.map(|name| rules::deleted_under(name))).into());
        };
        let baseline = request.baseline().map(|old| &old.spec);
        if baseline == Some(&record.spec) {
            return Ok(Verdict::default());
        }
        self.world.complete(&self.records).await?;
        let mut others = self.fleet.read().neighbours(&record.spec);
        others.retain(|other| other.name != record.name);
        let mut findings = rules::judge(&record.spec, baseline, &others);
        if findings.iter().any(Finding::denies) && self.world.api().is_some() && others.len() <= MOST_CONFIRMED {
            let current = join_all(others.into_iter().map(|other| self.current(other))).await;
            findings = rules::judge(&record.spec, baseline, &Vec::from_iter(current.into_iter().flatten()));
        }
        let changed_id = request.old_object.as_ref().and_then(|old| rules::id_is_kept(&record.spec, &old.spec));
        Ok(Vec::from_iter(changed_id.into_iter().chain(findings)).into())
    }
}

impl RecordWebhook {
    /// A record that was deleted or corrected a moment ago must not be held against the next one.
    async fn current(&self, cached: Arc<Record>) -> Option<Arc<Record>> {
        match self.world.fetch(&RECORD, &Key::cluster_scoped(&*cached.name)).await {
            Ok(reply) => Some(reply?.decode().unwrap_or(cached)),
            Err(_) => Some(cached),
        }
    }
}
