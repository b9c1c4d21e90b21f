//! The TLS policy, in Go's words.

use std::sync::Arc;

use anyhow::{bail, ensure};
use rustls::{
    ConfigBuilder, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion, WantsVerifier,
    crypto::{
        CryptoProvider,
        aws_lc_rs::{self, cipher_suite as suite},
    },
    server::{NoClientAuth, NoServerSessionStorage, ResolvesServerCert, danger::ClientCertVerifier},
    version::{TLS12, TLS13},
};
use tracing::warn;

use crate::text::quoted;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "TLS", about = None, long_about = None)]
#[group(skip)]
pub struct Flags {
    /// TLS12 or TLS13
    #[arg(long, value_name = "VERSION", default_value = "TLS12")]
    pub tls_min_version: String,
    /// TLS12 or TLS13
    #[arg(long, value_name = "VERSION", default_value = "TLS13")]
    pub tls_max_version: String,
    /// The cipher suites for TLS 1.2, by Go's names, joined by commas [default: all]
    #[arg(long, value_name = "LIST")]
    pub tls_cipher_suites: Option<String>,
}

static SUPPORTED: [(&str, &SupportedCipherSuite); 11] = [
    ("TLS_AES_128_GCM_SHA256", &suite::TLS13_AES_128_GCM_SHA256),
    ("TLS_AES_256_GCM_SHA384", &suite::TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", &suite::TLS13_CHACHA20_POLY1305_SHA256),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", &suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", &suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", &suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", &suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", &suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", &suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", &suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", &suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

/// Go has these and rustls does not. Cluster-wide TLS profiles list them, so they must not stop start-up.
const SKIPPED: [&str; 16] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
];

impl Flags {
    pub fn policy(&self, certificate: Arc<dyn ResolvesServerCert>) -> anyhow::Result<Policy> {
        let allows_12 = !is_13("--tls-min-version", &self.tls_min_version)?;
        let allows_13 = is_13("--tls-max-version", &self.tls_max_version)?;
        ensure!(allows_12 || allows_13, "--tls-min-version TLS13 is above --tls-max-version TLS12");

        let mut provider: CryptoProvider = aws_lc_rs::default_provider();
        match self.tls_cipher_suites.as_deref().filter(|list| !list.is_empty()) {
            Some(list) if allows_12 => {
                let named = named_suites(list)?;
                provider.cipher_suites.retain(|suite| suite.tls13().is_some() || named.contains(suite));
            }
            Some(_) => warn!("--tls-cipher-suites has no effect when the minimum version is TLS13"),
            None => {}
        }
        // As in Go, the server chooses. This suite is the cheapest.
        provider.cipher_suites.sort_by_key(|offered| *offered != suite::TLS13_AES_128_GCM_SHA256);

        let serves_12 = allows_12 && provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
        ensure!(
            serves_12 || allows_13,
            "--tls-cipher-suites leaves no suite for TLS12; possible values: {}",
            possible(false)
        );
        if allows_12 && !serves_12 {
            warn!("--tls-cipher-suites leaves no suite for TLS12; serving TLS13 only");
        }
        let versions: Vec<&SupportedProtocolVersion> =
            [serves_12.then_some(&TLS12), allows_13.then_some(&TLS13)].into_iter().flatten().collect();
        let builder = ServerConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(&versions)?;
        Ok(Policy { builder, certificate })
    }
}

pub struct Policy {
    builder: ConfigBuilder<ServerConfig, WantsVerifier>,
    certificate: Arc<dyn ResolvesServerCert>,
}

impl Policy {
    /// With no verifier of `clients`, anyone may connect.
    pub fn server_config(&self, clients: Option<Arc<dyn ClientCertVerifier>>) -> ServerConfig {
        let builder = self.builder.clone().with_client_cert_verifier(clients.unwrap_or(Arc::new(NoClientAuth)));
        let mut config = builder.with_cert_resolver(self.certificate.clone());
        config.ignore_client_order = true;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // A resumed session would outlive the certificates that it began with.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config
    }
}

fn is_13(flag: &str, version: &str) -> anyhow::Result<bool> {
    match version {
        "TLS12" => Ok(false),
        "TLS13" => Ok(true),
        other => bail!("{flag} cannot be {}; possible values: TLS12, TLS13", quoted(other)),
    }
}

fn named_suites(list: &str) -> anyhow::Result<Vec<SupportedCipherSuite>> {
    let mut suites = Vec::new();
    for name in list.split(',') {
        match SUPPORTED.iter().find(|(known, _)| *known == name) {
            Some((_, suite)) => suites.push(**suite),
            None if SKIPPED.contains(&name) => warn!(suite = name, "skipping a cipher suite that is too weak to offer"),
            None => bail!("--tls-cipher-suites has no suite {}; possible values: {}", quoted(name), possible(true)),
        }
    }
    Ok(suites)
}

fn possible(with_13: bool) -> String {
    SUPPORTED
        .iter()
        .filter(|(_, suite)| with_13 || suite.tls13().is_none())
        .map(|(name, _)| *name)
        .collect::<Vec<_>>()
        .join(", ")
}
