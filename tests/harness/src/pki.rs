//! Certificates for one test.

use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }
}

impl Authority {
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Valid for loopback and for the shipped Service.
    pub fn issue(&self) -> Pair {
        self.issue_for(KeyPair::generate().unwrap(), 4096)
    }

    pub fn issue_rsa(&self) -> Pair {
        self.issue_for(KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap(), 4096)
    }

    /// Valid until the start of `year`.
    pub fn issue_expiring(&self, year: i32) -> Pair {
        self.issue_for(KeyPair::generate().unwrap(), year)
    }

    fn issue_for(&self, key: KeyPair, expiry_year: i32) -> Pair {
        let names = ["localhost", "127.0.0.1", crate::SERVICE_HOST].map(String::from);
        let mut params = CertificateParams::new(names).unwrap();
        params.not_after = rcgen::date_time_ymd(expiry_year, 1, 1);
        let certificate = params.signed_by(&key, &self.0).unwrap().pem();
        Pair { certificate, key: key.serialize_pem() }
    }
}

impl Pair {
    /// As `tls.crt` and `tls.key`.
    pub fn write_to(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("tls.crt"), &self.certificate).unwrap();
        std::fs::write(folder.join("tls.key"), &self.key).unwrap();
    }
}
