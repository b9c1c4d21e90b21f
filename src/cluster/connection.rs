//! From a kubeconfig or a pod's service account to a client, with errors that repeat no credential.

use std::{error::Error, path::PathBuf, time::Duration};

use anyhow::anyhow;
use http::{HeaderValue, header::USER_AGENT};
use kube::{
    Client, Config,
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::watch::WATCH_SECONDS;

const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);

/// Which cluster to talk to, in kubectl's words.
#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct Connection {
    /// The cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    /// Returns the client, and the API server's host and port.
    pub(super) async fn open(&self) -> anyhow::Result<(Client, String)> {
        // kube's errors print their causes and also chain them, which would show each twice.
        let flattened = |error: anyhow::Error| anyhow!(redacted(&*error).unwrap_or_else(|| error.to_string()));
        let mut config = self.config().await.map_err(flattened)?;
        config.connect_timeout = Some(Duration::from_secs(5));
        // A cut kills every pooled connection at once. Without this, each would cost a watch its whole silence in turn.
        (config.read_timeout, config.reset_reader_on_write) = (Some(LONGEST_SILENCE), true);
        // Callers retry with their own backoff, and admission must not wait.
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("portcullis/", env!("CARGO_PKG_VERSION")))));
        let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        Ok((Client::try_from(config).map_err(|error| flattened(error.into()))?, host))
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match &self.kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await.map_err(|error| {
                let advice = format!("found no cluster; give --kubeconfig, or --objects for files: {error}");
                anyhow::Error::new(error).context(advice)
            })?,
        })
    }
}

/// How this process names itself in Leases and events. In a pod, that is the pod's name.
pub(super) fn replica_name() -> String {
    std::env::var("HOSTNAME").unwrap_or("portcullis".into())
}

/// Other words for those of kube's errors that quote a kubeconfig, a login plugin's output or a proxy's password.
pub(super) fn redacted(error: &(dyn Error + 'static)) -> Option<String> {
    std::iter::successors(Some(error), |&error| error.source()).find_map(|error| {
        match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
            (Some(KubeconfigError::Parse(fault)), ..) => {
                let place = fault.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
                Some(format!("the kubeconfig is malformed{}", place.unwrap_or_default()))
            }
            (_, Some(AuthError::AuthExecRun { cmd, out }), _) => {
                Some(format!("the kubeconfig's login plugin {cmd} ended with {}; run it to see why", out.status))
            }
            (_, Some(AuthError::AuthExecParse(_)), _) => {
                Some("the kubeconfig's login plugin printed no ExecCredential".into())
            }
            (.., Some(kube::Error::ProxyProtocolUnsupported { .. })) => {
                Some("HTTPS_PROXY or the kubeconfig's proxy-url must start with http://, https:// or socks5://".into())
            }
            _ => None,
        }
    })
}
