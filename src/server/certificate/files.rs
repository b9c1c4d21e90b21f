//! A certificate that someone else keeps in a folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tracing::{info, warn};

use super::ServingCertificate;
use crate::telemetry::Metrics;

/// Reading again, unlike watching, survives the kubelet's swap of a symbolic link.
const REREAD: Duration = Duration::from_secs(1);

/// Where controller-runtime looks, if there is a pair.
pub fn usual_folder() -> Option<PathBuf> {
    let folder = std::env::temp_dir().join("k8s-webhook-server/serving-certs");
    (folder.join("tls.crt").exists() && folder.join("tls.key").exists()).then_some(folder)
}

/// Loads the pair now, and returns the task that loads it again whenever it changes.
pub fn load(
    folder: PathBuf,
    serving: Arc<ServingCertificate>,
    metrics: &Metrics,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let counter = |name, help| metrics.counter(name, help, &[]).with_label_values(&[""; 0]);
    let reads = counter("certwatcher_read_certificate_total", "Times that the certificate files were loaded.");
    let errors = counter("certwatcher_read_certificate_errors_total", "Times that they could not be used.");
    let pair = read_pair(&folder)?;
    serving.replace(&pair.0, &pair.1).with_context(|| format!("cannot serve the pair in {}", folder.display()))?;
    reads.inc();
    let mut last = Some(pair);
    Ok(async move {
        loop {
            tokio::time::sleep(REREAD).await;
            let pair = read_pair(&folder);
            if pair.as_ref().ok() == last.as_ref() {
                continue;
            }
            last = pair.as_ref().ok().cloned();
            reads.inc();
            match pair.and_then(|(chain, key)| serving.replace(&chain, &key)) {
                Ok(()) => info!(folder = %folder.display(), "loaded a new serving certificate"),
                Err(error) => {
                    errors.inc();
                    warn!(folder = %folder.display(), error = format!("{error:#}"), "keeping the last good certificate");
                }
            }
        }
    })
}

fn read_pair(folder: &Path) -> anyhow::Result<(Vec<u8>, Vec<u8>)> {
    let read = |file: PathBuf| std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()));
    Ok((read(folder.join("tls.crt"))?, read(folder.join("tls.key"))?))
}
