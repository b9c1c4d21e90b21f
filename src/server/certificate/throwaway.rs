//! A certificate for running without a cluster. Its key never leaves memory.

use std::{io::Write, net::IpAddr};

use tempfile::NamedTempFile;

use super::ServingCertificate;

/// Serves a new self-signed certificate, and returns a file for clients to trust, which lasts until it is dropped.
/// There is none on a read-only root.
pub fn make(serving: &ServingCertificate, host: Option<IpAddr>) -> anyhow::Result<Option<NamedTempFile>> {
    let names =
        ["localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(host.map(|host| host.to_string()));
    let made = rcgen::generate_simple_self_signed(Vec::from_iter(names))?;
    serving.replace(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes())?;
    let file = tempfile::Builder::new().prefix("portcullis-").suffix(".crt").tempfile();
    Ok(file.and_then(|mut file| file.write_all(made.cert.pem().as_bytes()).map(|()| file)).ok())
}
