//! Reads a node's BIOS from Ironic's API, configured as BMO is.

mod access;
mod trust;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use prometheus::IntCounterVec;
use secrecy::ExposeSecret;
use tokio::{sync::Mutex, time::Instant};

pub use self::access::Source;
use self::access::{Access, Login, duration_variable};
use crate::telemetry::Metrics;

/// The first version that gives the registry with the values.
const API_VERSION: &str = "1.74";
/// Real replies are up to half a megabyte.
const LARGEST_REPLY: usize = 8 << 20;

pub struct Ironic {
    source: Source,
    deadline: Duration,
    /// How long credentials and certificates are used before they are read again.
    freshness: Duration,
    session: Mutex<Option<Session>>,
    requests: IntCounterVec,
}

struct Session {
    access: Access,
    http: reqwest::Client,
    checked: Instant,
}

impl Ironic {
    pub fn new(source: Source, metrics: &Metrics) -> anyhow::Result<Self> {
        let help = "Requests to Ironic by HTTP status, or `error` where there was no whole answer.";
        let requests = metrics.counter("portcullis_ironic_requests_total", help, &["code"]);
        for code in ["200", "error"] {
            requests.with_label_values(&[code]);
        }
        // To Go, zero means no deadline. Here every call has one.
        let deadline = duration_variable("IRONIC_CLIENT_TIMEOUT")?.filter(|deadline| !deadline.is_zero());
        let deadline = deadline.unwrap_or(Duration::from_secs(30));
        let freshness = duration_variable("IRONIC_CLIENT_CACHE_TTL")?.unwrap_or(Duration::from_secs(5));
        Ok(Self { source, deadline, freshness, session: Mutex::default(), requests })
    }

    /// The JSON of a node's settings and registry, in one request. An error never holds any of the reply.
    pub async fn bios(&self, node: &str) -> anyhow::Result<String> {
        let outcome = self.fetch(node).await;
        let code = outcome.as_ref().map_or("error", |(status, _)| status.as_str());
        self.requests.with_label_values(&[code]).inc();
        let (status, body) = outcome?;
        match status.as_u16() {
            200 => String::from_utf8(body).ok().context("Ironic's reply is not UTF-8"),
            401 | 403 => bail!("Ironic answered {status}; check the user name and password"),
            404 => bail!("Ironic answered {status}; it has no node with this host's ID, or the endpoint lacks /v1/"),
            _ => bail!("Ironic answered {status}"),
        }
    }

    async fn fetch(&self, node: &str) -> anyhow::Result<(http::StatusCode, Vec<u8>)> {
        let mut response = self.request(node).await?.send().await.map_err(|error| self.explain(error))?;
        let too_large = || format!("Ironic's reply is larger than the limit of {} MiB", LARGEST_REPLY >> 20);
        let announced = usize::try_from(response.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
        ensure!(announced <= LARGEST_REPLY, too_large());
        let mut body = Vec::with_capacity(announced);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.explain(error))? {
            ensure!(body.len() + chunk.len() <= LARGEST_REPLY, too_large());
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }

    async fn request(&self, node: &str) -> anyhow::Result<reqwest::RequestBuilder> {
        let mut slot = self.session.lock().await;
        let session = match slot.take() {
            Some(session) if session.checked.elapsed() < self.freshness => session,
            stale => {
                let access = self.source.access().await?;
                // Keeping the client keeps its connections.
                let kept = stale.filter(|stale| stale.access.trust == access.trust).map(|stale| stale.http);
                let http = kept.map_or_else(|| access.trust.client(), Ok)?;
                Session { access, http, checked: Instant::now() }
            }
        };
        let Session { access, http, .. } = slot.insert(session);
        let mut url = access.endpoint.clone();
        url.path_segments_mut()
            .ok()
            .context("Ironic's endpoint has no path")?
            .pop_if_empty()
            .extend(["nodes", node, "bios"]);
        url.set_query(Some("detail=True"));
        let request = http.get(url).header("X-OpenStack-Ironic-API-Version", API_VERSION).timeout(self.deadline);
        Ok(match &access.login {
            Some(Login { user, password }) => request.basic_auth(user, Some(password.expose_secret())),
            None => request,
        })
    }

    /// Only the root cause, which is the same each time, so that repeated events merge.
    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        if error.is_timeout() {
            return anyhow::anyhow!("Ironic did not answer within {:?}", self.deadline);
        }
        let what = if error.is_connect() { "cannot connect to Ironic" } else { "Ironic's reply was cut off" };
        anyhow::anyhow!("{what}: {}", anyhow::Error::from(error.without_url()).root_cause())
    }
}
