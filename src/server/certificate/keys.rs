//! The certificates that portcullis makes for itself, and when it replaces them. Pure: the time is passed in.
//!
//! A new authority takes over in three steps, so that the API server trusts every replica throughout: it joins the
//! bundle; once that is published, it signs the serving certificate; after an overlap, the others leave the bundle.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use time::OffsetDateTime as Time;

use super::{Certificate, certified_key};

/// Certificates start this early, for API servers whose clocks are behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);
const MOST_AUTHORITIES: usize = 8;

/// The contents of the Secret, in PEM. Any part may be missing or damaged.
#[derive(Clone, Default, PartialEq)]
pub struct Keys {
    /// Every authority that the API server should trust, the newest first.
    pub bundle: Vec<u8>,
    /// The newest authority's.
    pub authority_key: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub struct Policy {
    /// The name that the API server asks for: `SERVICE.NAMESPACE.svc`.
    pub host: String,
    /// Of a serving certificate. Every other period follows from it.
    pub validity: Duration,
}

impl Policy {
    /// How long every API server gets to notice a new bundle.
    pub fn settling(&self) -> Duration {
        Duration::from_secs(60).min(self.validity / 12)
    }

    /// The same, for a certificate that [is early](Keys::is_early). It is short, since there may be no other to serve.
    pub fn brief_settling(&self) -> Duration {
        Duration::from_secs(5).min(self.settling())
    }

    /// How long every replica gets to notice a new serving certificate.
    fn overlap(&self) -> Duration {
        Duration::from_secs(3600).min(self.validity / 3)
    }

    /// An authority is replaced with a third of this left, so no certificate outlives the one that signed it.
    fn authority_validity(&self) -> Duration {
        self.validity * 4
    }
}

impl Keys {
    /// What the Secret should hold now.
    ///
    /// `is_published` says that every API server trusts this bundle. `trusted_so_far` is PEM of the authorities that
    /// they trust today, which other replicas may depend on even if the Secret is lost.
    pub fn renewed(
        mut self,
        policy: &Policy,
        now: Time,
        mut is_published: bool,
        trusted_so_far: &[u8],
    ) -> anyhow::Result<Self> {
        let mut authorities = current(&self.bundle, now);
        let is_fit = |newest: &Certificate| {
            newest.expiry - now > policy.authority_validity() / 3
                && certified_key(&pem([newest]), &self.authority_key).is_ok()
        };
        if !authorities.first().is_some_and(is_fit) {
            let (newest, key) = make_authority(policy, now)?;
            authorities.insert(0, newest);
            for other in current(trusted_so_far, now) {
                if authorities.iter().all(|known| known.der != other.der) {
                    authorities.push(other);
                }
            }
            authorities.truncate(MOST_AUTHORITIES);
            (self.authority_key, is_published) = (key.serialize_pem().into(), false);
        }

        let newest = &authorities[..1];
        match self.serving(&authorities, policy, now) {
            Some(serving) if self.serving(newest, policy, now).is_some() => {
                if serving.expiry - now <= policy.validity / 3 {
                    self.issue(&authorities[0], policy, now)?;
                } else if serving.age(now) > policy.overlap() {
                    authorities.truncate(1);
                }
            }
            // One place that cannot be given the bundle must not let the certificate expire for all the others.
            Some(serving) if !is_published && serving.expiry - now > policy.validity / 12 => {}
            _ => self.issue(&authorities[0], policy, now)?,
        }
        Ok(Self { bundle: pem(&authorities), ..self })
    }

    /// Whether a replica that serves `held` should put this certificate off until its bundle is published.
    ///
    /// A new authority signs at once if there is no certificate to go on with, as when a starting replica finds no
    /// Secret. Other replicas may still have one, and keep it while it is good. The rest wait only so long: one place
    /// that cannot be given the bundle must not keep them from serving all the others.
    pub fn is_early(&self, held: &Self, policy: &Policy, now: Time) -> bool {
        let authorities = current(&self.bundle, now);
        let Some((newest, older @ [_, ..])) = authorities.split_at_checked(1) else { return false };
        self.serving(newest, policy, now)
            .is_some_and(|serving| serving.age(now) < policy.settling() || held.serving(older, policy, now).is_some())
    }

    pub fn authority_expiry(&self) -> Option<Time> {
        Certificate::all_in(&self.bundle).next().map(|newest| newest.expiry)
    }

    /// The serving certificate, if a client that trusts `authorities` would accept it.
    fn serving(&self, authorities: &[Certificate], policy: &Policy, now: Time) -> Option<Certificate> {
        certified_key(&self.certificate, &self.key).ok()?;
        let serving = Certificate::all_in(&self.certificate).next()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().map(|authority| authority.der.clone()));
        let client = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::new(default_provider()));
        let now = UnixTime::since_unix_epoch((now - Time::UNIX_EPOCH).try_into().ok()?);
        let host = ServerName::try_from(&*policy.host).ok()?;
        client.build().ok()?.verify_server_cert(&serving.der, &[], &host, &[], now).ok()?;
        Some(serving)
    }

    fn issue(&mut self, authority: &Certificate, policy: &Policy, now: Time) -> anyhow::Result<()> {
        let authority_key = KeyPair::from_pem(str::from_utf8(&self.authority_key)?)?;
        let issuer = Issuer::from_ca_cert_der(&authority.der, authority_key)?;
        let mut params = CertificateParams::new([policy.host.clone()])?;
        params.distinguished_name.push(DnType::CommonName, "portcullis");
        (params.not_before, params.not_after) = (now - BACKDATING, now + policy.validity);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        (self.certificate, self.key) = (params.signed_by(&key, &issuer)?.pem().into(), key.serialize_pem().into());
        // Otherwise a CA that someone else put in the Secret could have us issue without end.
        self.serving(std::slice::from_ref(authority), policy, now).context("the CA cannot vouch for our name")?;
        Ok(())
    }
}

fn make_authority(policy: &Policy, now: Time) -> anyhow::Result<(Certificate, KeyPair)> {
    let mut params = CertificateParams::default();
    // Some clients try only the first authority that has the issuer's name.
    params.distinguished_name.push(DnType::CommonName, format!("portcullis CA {}", uuid::Uuid::new_v4()));
    (params.not_before, params.not_after) = (now - BACKDATING, now + policy.authority_validity());
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    Ok((Certificate::parse(params.self_signed(&key)?.into())?, key))
}

fn current(bundle: &[u8], now: Time) -> Vec<Certificate> {
    Certificate::all_in(bundle).filter(|found| (found.start..found.expiry).contains(&now)).collect()
}

fn pem<'c>(certificates: impl IntoIterator<Item = &'c Certificate>) -> Vec<u8> {
    let mut text = String::new();
    for certificate in certificates {
        text += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.der.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text += "-----END CERTIFICATE-----\n";
    }
    text.into()
}

impl Certificate {
    /// Since we issued it.
    fn age(&self, now: Time) -> time::Duration {
        now - (self.start + BACKDATING)
    }

    /// Passes over what is not a certificate.
    fn all_in(pem: &[u8]) -> impl Iterator<Item = Self> {
        CertificateDer::pem_slice_iter(pem).filter_map(|der| Self::parse(der.ok()?).ok())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);
    const START: Time = Time::UNIX_EPOCH.saturating_add(time::Duration::days(20_000));

    fn policy() -> Policy {
        Policy { host: "portcullis.portcullis-system.svc".into(), validity: 90 * DAY }
    }

    fn after(keys: &Keys, time: Duration, is_published: bool) -> Keys {
        keys.clone().renewed(&policy(), START + time, is_published, b"").unwrap()
    }

    fn fresh() -> Keys {
        after(&Keys::default(), Duration::ZERO, false)
    }

    /// Whether an API server with the bundle of `client` accepts a replica with the certificate of `server`.
    fn trusts(client: &Keys, server: &Keys, time: Duration) -> bool {
        server.serving(&current(&client.bundle, START + time), &policy(), START + time).is_some()
    }

    fn authorities(keys: &Keys) -> usize {
        Certificate::all_in(&keys.bundle).count()
    }

    #[test]
    fn renews_the_serving_certificate_with_a_third_of_its_life_left() {
        let keys = fresh();
        assert!(after(&keys, 59 * DAY, true) == keys);
        let renewed = after(&keys, 60 * DAY, false);
        assert!(renewed.key != keys.key && renewed.bundle == keys.bundle);
        assert!(trusts(&keys, &renewed, 149 * DAY));
    }

    #[test]
    fn a_new_authority_is_published_then_used_then_left_alone() {
        let old = after(&fresh(), 200 * DAY, true);
        let announced = after(&old, 240 * DAY, true);
        assert!(announced.certificate == old.certificate && authorities(&announced) == 2);
        assert!(after(&announced, 270 * DAY, false) == announced);
        let used = after(&announced, 270 * DAY, true);
        assert!(!trusts(&old, &used, 270 * DAY) && trusts(&used, &old, 270 * DAY));
        assert!(after(&used, 270 * DAY + policy().overlap(), true) == used);
        let alone = after(&used, 271 * DAY, true);
        assert!(alone.certificate == used.certificate && !trusts(&alone, &old, 271 * DAY));
    }

    #[test]
    fn stops_waiting_for_publication_before_the_certificate_expires() {
        let announced = after(&after(&fresh(), 200 * DAY, true), 240 * DAY, true);
        assert!(trusts(&announced, &after(&announced, 283 * DAY, false), 300 * DAY));
    }

    #[test]
    fn a_lost_secret_keeps_the_authorities_that_are_in_use() {
        let old = fresh();
        let new = Keys::default().renewed(&policy(), START, true, &old.bundle.repeat(2)).unwrap();
        assert!(trusts(&new, &old, DAY) && trusts(&new, &new, DAY) && authorities(&new) == 2);
    }

    #[test]
    fn a_certificate_is_early_only_while_another_may_be_serving() {
        let (old, nothing) = (fresh(), Keys::default());
        let new = Keys::default().renewed(&policy(), START, false, &old.bundle).unwrap();
        let is_early = |keys: &Keys, held, time| keys.is_early(held, &policy(), START + time);
        assert!(!is_early(&old, &nothing, Duration::ZERO));
        assert!(is_early(&new, &nothing, Duration::ZERO) && !is_early(&new, &nothing, policy().settling()));
        assert!(is_early(&new, &old, DAY));
        let late = Keys::default().renewed(&policy(), START + 89 * DAY, false, &old.bundle).unwrap();
        assert!(!is_early(&late, &old, 91 * DAY));
    }

    #[test]
    fn recovers_from_years_switched_off_and_from_a_clock_that_was_ahead() {
        let late = after(&fresh(), 2000 * DAY, false);
        assert!(trusts(&late, &late, 2000 * DAY) && authorities(&late) == 1);
        let corrected = after(&late, DAY, false);
        assert!(trusts(&corrected, &corrected, DAY));
    }

    #[test]
    fn a_certificate_for_another_service_is_replaced() {
        let moved = Policy { host: "portcullis.elsewhere.svc".into(), ..policy() };
        let keys = fresh().renewed(&moved, START, false, b"").unwrap();
        assert!(keys.serving(&current(&keys.bundle, START), &moved, START).is_some());
    }

    proptest! {
        #![proptest_config(harness::seeded(16))]

        #[test]
        fn whoever_is_one_step_behind_is_still_trusted(hours in prop::collection::vec(1..400_u32, 80)) {
            let (mut keys, mut time) = (fresh(), Duration::ZERO);
            for hours in hours {
                time += DAY / 24 * hours;
                let next = after(&keys, time, true);
                prop_assert!(trusts(&keys, &next, time) && trusts(&next, &keys, time));
                keys = next;
            }
        }

        #[test]
        fn any_damage_is_mended_in_one_step(part in 0..4_usize, kept in 0..200_usize, is_swapped: bool) {
            let (mut keys, other) = (fresh(), fresh());
            let (part, others) = [
                (&mut keys.bundle, other.bundle),
                (&mut keys.authority_key, other.authority_key),
                (&mut keys.certificate, other.certificate),
                (&mut keys.key, other.key),
            ].into_iter().nth(part).unwrap();
            if is_swapped { *part = others } else { part.truncate(kept) }
            let mended = after(&keys, DAY, false);
            prop_assert!(trusts(&mended, &mended, DAY) && after(&mended, DAY, false) == mended);
        }
    }
}
