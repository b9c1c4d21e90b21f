//! Certificates that someone else keeps in files.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use tracing::{info, warn};

use super::ServingCertificate;
use crate::telemetry::Metrics;

/// Reading again, unlike watching, survives the kubelet's swap of a symbolic link.
const REREAD: Duration = Duration::from_secs(1);
const PAIR: [&str; 2] = ["tls.crt", "tls.key"];

/// Where controller-runtime looks, if there is a pair.
pub fn usual_folder() -> Option<PathBuf> {
    let folder = std::env::temp_dir().join("k8s-webhook-server/serving-certs");
    PAIR.iter().all(|name| folder.join(name).exists()).then_some(folder)
}

/// Loads the pair now, and returns the task that loads it again whenever it changes.
pub fn load(
    folder: PathBuf,
    serving: Arc<ServingCertificate>,
    metrics: &Metrics,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    follow(PAIR.map(|name| folder.join(name)), metrics.clone(), move |[chain, key]| {
        serving.replace(chain, key).with_context(|| format!("cannot serve the pair in {}", folder.display()))
    })
}

/// Gives the contents of `files` to `take` now, and returns the task that does so again whenever they change.
pub fn follow<const N: usize>(
    files: [PathBuf; N],
    metrics: Metrics,
    take: impl Fn(&[Vec<u8>; N]) -> anyhow::Result<()>,
) -> anyhow::Result<impl Future<Output = ()>> {
    let counter = |name, help| metrics.unlabelled_counter(name, help);
    let reads = counter("certwatcher_read_certificate_total", "Times that the certificate files were loaded.");
    let errors = counter("certwatcher_read_certificate_errors_total", "Times that they could not be used.");
    let contents = read(&files)?;
    take(&contents)?;
    reads.inc();
    let mut last = Some(contents);
    Ok(async move {
        loop {
            tokio::time::sleep(REREAD).await;
            let contents = read(&files);
            if contents.as_ref().ok() == last.as_ref() {
                continue;
            }
            last = contents.as_ref().ok().cloned();
            reads.inc();
            match contents.and_then(|contents| take(&contents)) {
                Ok(()) => info!(?files, "loaded a new certificate"),
                Err(error) => {
                    errors.inc();
                    warn!(error = format!("{error:#}"), "keeping the last good certificate");
                }
            }
        }
    })
}

fn read<const N: usize>(files: &[PathBuf; N]) -> anyhow::Result<[Vec<u8>; N]> {
    let mut contents = [const { Vec::new() }; N];
    for (file, bytes) in files.iter().zip(&mut contents) {
        let read = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        // A byte order mark would hide the first PEM header.
        *bytes = read.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&read).to_vec();
    }
    Ok(contents)
}
