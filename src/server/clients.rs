//! Lets only the holders of a client certificate connect.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use arc_swap::ArcSwap;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        NoClientAuth, WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use super::certificate::files;
use crate::telemetry::Metrics;

/// rustls's verifier, replaced whenever the file of authorities changes.
#[derive(Debug)]
pub struct TrustedClients(ArcSwap<Arc<dyn ClientCertVerifier>>);

impl TrustedClients {
    /// Also returns the task that follows the file.
    pub fn load(file: PathBuf, metrics: &Metrics) -> anyhow::Result<(Arc<Self>, impl Future<Output = ()> + use<>)> {
        let clients = Arc::new(Self(ArcSwap::from_pointee(Arc::new(NoClientAuth))));
        let replaced = clients.clone();
        let reload = files::follow([file.clone()], metrics.clone(), move |[pem]| {
            let verifier =
                verifier(pem).with_context(|| format!("{} is not a PEM file of authorities", file.display()));
            verifier.map(|verifier| replaced.0.store(Arc::new(verifier)))
        })?;
        Ok((clients, reload))
    }
}

fn verifier(pem: &[u8]) -> Option<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for authority in CertificateDer::pem_slice_iter(pem) {
        roots.add(authority.ok()?).ok()?;
    }
    WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::new(default_provider())).build().ok()
}

impl ClientCertVerifier for TrustedClients {
    /// With no hints, a client offers the certificate that it has.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        client: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.0.load().verify_client_cert(client, intermediates, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        client: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.load().verify_tls12_signature(message, client, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        client: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.load().verify_tls13_signature(message, client, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.load().supported_verify_schemes()
    }
}
