//! Keeps a cache in step with the API server.

use std::{borrow::Cow, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    api::ObjectMeta,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tracing::{debug, info, warn};

use super::{
    Api, Kind, State,
    cache::{Identity, Sink},
};

/// A page is held whole while it is read, and one object can be 200 kB.
const PAGE_SIZE: u32 = 25;
/// The API server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 30;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Which objects a cache holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Watch {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Either `key` or `key=value`.
    pub label: Option<String>,
}

impl Watch {
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, name: None, label: None }
    }

    /// `None` means all namespaces. A cluster-scoped kind ignores it.
    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.filter(|_| self.kind.namespaced).map(str::to_owned), ..self }
    }

    /// One object only, which RBAC can grant by `resourceNames`.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub fn labelled(self, label: &str) -> Self {
        Self { label: Some(label.to_owned()), ..self }
    }

    pub(super) async fn feed(self, api: Api, cache: Arc<dyn Sink>) {
        let objects: kube::Api<Undecoded> = match &self.namespace {
            Some(namespace) => kube::Api::namespaced_with(api.client(), namespace, &self.kind),
            None => kube::Api::all_with(api.client(), &self.kind),
        };
        let config = watcher::Config {
            label_selector: self.label.clone(),
            field_selector: self.name.as_ref().map(|name| format!("metadata.name={name}")),
            ..watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS)
        };
        let start = || watcher::watcher(objects.clone(), config.clone()).boxed();
        let (mut events, mut pause) = (start(), SHORTEST_PAUSE);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => cache.begin_list(),
                Ok(Event::InitApply(object)) => cache.listed(object.identity, object.json.get().as_bytes()),
                Ok(Event::InitDone) => {
                    debug!(kind = %self.kind, "listed");
                    cache.end_list(State::Synced);
                    pause = SHORTEST_PAUSE;
                }
                Ok(Event::Apply(object)) => cache.changed(object.identity, object.json.get().as_bytes()),
                Ok(Event::Delete(object)) => cache.deleted(&object.identity),
                Err(error) => {
                    if self.note_failure(&error, &*cache) {
                        events = start();
                    }
                    tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// Returns whether the watch must begin again with a list.
    fn note_failure(&self, error: &watcher::Error, cache: &dyn Sink) -> bool {
        use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
        let code = match error {
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status))
            | WatchError(status) => status.code,
            _ => 0,
        };
        let (kind, state) = (self.kind, *cache.state_sender().borrow());
        match (code, state) {
            (403, State::Forbidden) | (404, State::NotServed) => {}
            // A starting API server answers 404 for kinds that it has, so only a second look empties the cache.
            (404, State::Synced) if !matches!(error, InitialListFailed(_)) => {}
            (404, _) => {
                info!(%kind, version = kind.version, "waiting for the cluster to serve this kind");
                cache.begin_list();
                cache.end_list(State::NotServed);
            }
            (403, _) => {
                let namespace = self.namespace.as_deref().unwrap_or("all");
                warn!(%kind, namespace, verbs = "list,watch", "waiting for a missing permission");
                cache.state_sender().send_replace(State::Forbidden);
            }
            (410, _) => debug!(%kind, "the watch expired"),
            _ => warn!(%kind, %error, "the watch failed; the cache keeps what it has"),
        }
        matches!(code, 403 | 404)
    }
}

/// Any object. Each is decoded by itself later, so that a bad one cannot fail a whole list.
#[derive(Debug, Clone)]
struct Undecoded {
    identity: Identity,
    /// Holds the version, which is all that the watcher reads.
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Undecoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let identity = Identity::of(json.get().as_bytes()).map_err(serde::de::Error::custom)?;
        let metadata =
            ObjectMeta { resource_version: Some(identity.resource_version.clone()), ..ObjectMeta::default() };
        Ok(Self { identity, metadata, json })
    }
}

impl kube::Resource for Undecoded {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name.into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group.into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.version.into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
