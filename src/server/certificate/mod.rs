//! The serving certificate, and the places that it can come from.

pub mod files;
pub mod throwaway;

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use prometheus::IntGauge;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::telemetry::Metrics;

/// What new handshakes are served with. Open connections keep what they began with.
#[derive(Debug)]
pub struct ServingCertificate {
    current: ArcSwapOption<CertifiedKey>,
    expiry: IntGauge,
}

impl ServingCertificate {
    pub fn new(metrics: &Metrics) -> Arc<Self> {
        let help = "When a certificate expires, in seconds since 1970.";
        let expiry = metrics.gauge("portcullis_certificate_expiry_timestamp_seconds", help, &["certificate"]);
        Arc::new(Self { current: ArcSwapOption::empty(), expiry: expiry.with_label_values(&["serving"]) })
    }

    /// Takes a PEM chain and its key. A pair that is broken or does not match changes nothing.
    pub fn replace(&self, chain: &[u8], key: &[u8]) -> anyhow::Result<()> {
        let chain = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<Vec<_>, _>>()
            .context("the certificate is not PEM")?;
        // The parser's own message can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not PEM")?;
        let (_, leaf) = x509_parser::parse_x509_certificate(chain.first().context("there is no certificate")?)?;
        let expiry = leaf.validity().not_after.timestamp();
        let pair = CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider());
        self.current.store(Some(Arc::new(pair.context("the key does not fit the certificate")?)));
        self.expiry.set(expiry);
        Ok(())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}
