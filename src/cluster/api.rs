//! Calls to the API server, each under a deadline. Bodies are the caller's own JSON, never a typed round trip.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http::{Method, header};
use http_body_util::BodyExt;
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Connection, Key, Kind, connection::redacted};
use crate::{
    telemetry::Metrics,
    text::{json_fault, printable, shortened},
};

pub const FIELD_MANAGER: &str = "portcullis";
/// Above the 10 s that a webhook on the way may take.
const DEADLINE: Duration = Duration::from_secs(15);
const JSON: &str = "application/json";

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    deadline: Duration,
    host: String,
    requests: IntCounterVec,
    pub(super) watch_failures: IntCounterVec,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {action}: {message}")]
pub struct ApiError {
    /// The HTTP status, or `None` if no answer came.
    pub code: Option<u16>,
    pub action: String,
    pub message: String,
}

impl ApiError {
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// Someone else wrote first: a stale `resourceVersion`, or a name that is taken.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }
}

/// The JSON that the API server answered with.
pub struct Reply(pub(super) Bytes);

impl Reply {
    pub fn json(&self) -> &[u8] {
        &self.0
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ApiError> {
        let action = || "read the API server's answer".to_owned();
        serde_json::from_slice(&self.0).map_err(|e| ApiError { code: None, action: action(), message: json_fault(&e) })
    }
}

/// How to change an existing object. A body that holds `metadata.resourceVersion` is refused when that is stale.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// A JSON merge patch.
    Merge,
    /// An RFC 6902 patch.
    JsonPatch,
    /// Server-side apply, forced, as the manager `portcullis`. It also creates.
    Apply,
    /// A whole object. Only for JSON that did not pass through our types.
    Replace,
}

impl Api {
    pub async fn connect(connection: &Connection, metrics: &Metrics) -> anyhow::Result<Self> {
        let (client, host) = connection.open().await?;
        let help = "Requests to the API server, apart from those of watch caches.";
        let requests = metrics.counter("rest_client_requests_total", help, &["code", "method", "host"]);
        let help = "Lists and watches that failed, by HTTP status. 410 is a watch that expired.";
        let watch_failures = metrics.counter("portcullis_watch_failures_total", help, &["resource", "code"]);
        Ok(Self { client, deadline: DEADLINE, host, requests, watch_failures })
    }

    /// The pod's namespace, or the kubeconfig context's.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub(super) fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// `None` if the object, or its whole kind, does not exist.
    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Reply>, ApiError> {
        let Some(path) = kind.object_path(key) else { return Ok(None) };
        found(self.send(Method::GET, path, JSON, Vec::new(), || format!("get {kind} {key}")).await)
    }

    pub async fn get_as<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>, ApiError> {
        self.get(kind, key).await?.map(|reply| reply.decode()).transpose()
    }

    /// One uncached page. An empty namespace means all; `query` takes `limit`, `labelSelector` and the like.
    pub async fn list(&self, kind: &Kind, namespace: &str, query: &[(&str, &str)]) -> Result<Reply, ApiError> {
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let path = format!("{}?{query}", kind.collection_path(namespace));
        self.send(Method::GET, path, JSON, Vec::new(), || format!("list {kind}")).await
    }

    pub async fn create(
        &self,
        kind: &Kind,
        namespace: &str,
        object: &(impl Serialize + Sync),
    ) -> Result<Reply, ApiError> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}", kind.collection_path(namespace));
        self.send(Method::POST, path, JSON, encode(object)?, || format!("create {kind}")).await
    }

    pub async fn write(
        &self,
        kind: &Kind,
        key: &Key,
        how: Write,
        body: &(impl Serialize + Sync),
    ) -> Result<Reply, ApiError> {
        self.write_part(kind, key, "", how, encode(body)?).await
    }

    pub async fn write_status(
        &self,
        kind: &Kind,
        key: &Key,
        how: Write,
        body: &(impl Serialize + Sync),
    ) -> Result<Reply, ApiError> {
        self.write_part(kind, key, "/status", how, encode(body)?).await
    }

    /// Deletes the object only if it still has this uid; its dependents follow. One that is gone is a success.
    pub async fn delete(&self, kind: &Kind, key: &Key, uid: &str) -> Result<(), ApiError> {
        let Some(path) = kind.object_path(key) else { return Ok(()) };
        let options = encode(&json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background"}))?;
        found(self.send(Method::DELETE, path, JSON, options, || format!("delete {kind} {key}")).await).map(drop)
    }

    async fn write_part(
        &self,
        kind: &Kind,
        key: &Key,
        part: &str,
        how: Write,
        body: Vec<u8>,
    ) -> Result<Reply, ApiError> {
        let action = || format!("write {kind}{part} {key}");
        let no_name = || ApiError { code: Some(422), action: action(), message: "no object can have that name".into() };
        let path = kind.object_path(key).ok_or_else(no_name)?;
        let (method, content_type, force) = match how {
            Write::Merge => (Method::PATCH, "application/merge-patch+json", ""),
            Write::JsonPatch => (Method::PATCH, "application/json-patch+json", ""),
            Write::Apply => (Method::PATCH, "application/apply-patch+yaml", "&force=true"),
            Write::Replace => (Method::PUT, JSON, ""),
        };
        self.send(method, format!("{path}{part}?fieldManager={FIELD_MANAGER}{force}"), content_type, body, action).await
    }

    async fn send(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: Vec<u8>,
        action: impl Fn() -> String,
    ) -> Result<Reply, ApiError> {
        let request = http::Request::builder().method(&method).uri(path).header(header::CONTENT_TYPE, content_type);
        let outcome = self.exchange(request, body).await;
        let code = outcome.as_ref().map_or("<error>", |(status, _)| status.as_str());
        self.requests.with_label_values(&[code, method.as_str(), &self.host]).inc();
        let (code, message) = match outcome {
            Ok((status, body)) if status.is_success() => return Ok(Reply(body)),
            Ok((status, body)) => {
                let refusal = serde_json::from_slice::<kube::core::Status>(&body);
                (Some(status.as_u16()), refusal.map_or_else(|_| status.to_string(), |refusal| refusal.message))
            }
            Err(error) => (None, redacted(&*error).unwrap_or_else(|| error.root_cause().to_string())),
        };
        Err(ApiError { code, action: action(), message: printable(&shortened(&message, 2000)).into_owned() })
    }

    async fn exchange(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> anyhow::Result<(http::StatusCode, Bytes)> {
        let exchange = async {
            let response = self.client.send(request.body(body.into())?).await?;
            Ok((response.status(), response.into_body().collect().await?.to_bytes()))
        };
        let late = |_| anyhow!("the API server did not answer within {:?}", self.deadline);
        tokio::time::timeout(self.deadline, exchange).await.map_err(late)?
    }
}

fn found(outcome: Result<Reply, ApiError>) -> Result<Option<Reply>, ApiError> {
    outcome.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(body).map_err(|error| ApiError {
        code: None,
        action: "encode a request".into(),
        message: error.to_string(),
    })
}
