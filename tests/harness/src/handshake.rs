//! One TLS handshake on chosen terms, and what was agreed.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use rustls::{
    CipherSuite, ClientConfig, ClientConnection, ProtocolVersion, RootCertStore, StreamOwned, SupportedCipherSuite,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{Pair, SERVICE_HOST};

/// What a client of the shipped Service offers.
pub struct Offer<'a> {
    /// The PEM of the authorities that it trusts.
    pub trusted: &'a str,
    /// These also decide the versions.
    pub suites: &'a [SupportedCipherSuite],
    pub identity: Option<&'a Pair>,
}

#[derive(Debug)]
pub struct Agreed {
    pub version: ProtocolVersion,
    pub suite: CipherSuite,
    pub protocol: Option<Vec<u8>>,
    pub certificate: CertificateDer<'static>,
}

impl Agreed {
    pub fn is_with(&self, pem: &str) -> bool {
        self.certificate == CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
    }
}

impl<'a> Offer<'a> {
    pub fn trusting(trusted: &'a str) -> Self {
        Self { trusted, suites: aws_lc_rs::DEFAULT_CIPHER_SUITES, identity: None }
    }

    /// Also makes a request, since under TLS 1.3 a client hears of a refusal only then.
    pub fn make(&self, port: u16) -> Result<Agreed, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(self.trusted.as_bytes()).flatten());
        let provider = CryptoProvider { cipher_suites: self.suites.to_vec(), ..aws_lc_rs::default_provider() };
        let mut versions = rustls::ALL_VERSIONS.to_vec();
        versions.retain(|version| self.suites.iter().any(|suite| suite.version() == *version));
        let config = ClientConfig::builder_with_provider(provider.into()).with_protocol_versions(&versions).unwrap();
        let config = config.with_root_certificates(roots);
        let mut config = match self.identity {
            Some(Pair { certificate, key }) => {
                let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
                config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap()
            }
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let socket = TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string())?;
        socket.set_nodelay(true).and_then(|()| socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
        let tls = ClientConnection::new(Arc::new(config), SERVICE_HOST.try_into().unwrap()).unwrap();
        let mut stream = StreamOwned::new(tls, socket);
        let sent = stream.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
        sent.and_then(|()| stream.read_exact(&mut [0; 8])).map_err(|error| error.to_string())?;
        Ok(Agreed {
            version: stream.conn.protocol_version().unwrap(),
            suite: stream.conn.negotiated_cipher_suite().unwrap().suite(),
            protocol: stream.conn.alpn_protocol().map(Vec::from),
            certificate: stream.conn.peer_certificates().unwrap()[0].clone().into_owned(),
        })
    }
}
