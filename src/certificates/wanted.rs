//! The requests that a cluster's bundles ask for.
//!
//! certman-operator's own cluster controller may run beside ours. A spec that differed from its spec even in order
//! would have the two overwrite each other for ever, so nothing here is sorted or deduplicated.

use std::collections::{HashMap, HashSet};

use super::api::{Account, Bundle, Cloud, Clouds, Cluster, ClusterSpec, Platform, RequestSpec, SecretReference};

/// What the controller's settings add to every request.
#[derive(Clone, Copy)]
pub struct Common<'s> {
    pub email: &'s str,
    /// A further name for the control plane, beside `api`. Empty for none.
    pub extra_record: &'s str,
}

/// A place in a cluster's spec that asks a bundle to cover a domain.
#[derive(Clone, Copy)]
pub enum Use<'c> {
    ControlPlane,
    Additional(usize, &'c str),
    Ingress(usize, &'c str),
}

pub struct Wanted<'c> {
    pub name: String,
    pub bundle: &'c Bundle,
    uses: Vec<Use<'c>>,
}

/// Why a generated bundle gets no request.
pub enum Skipped<'c> {
    NoDomain(&'c Bundle),
    NameTaken(&'c Bundle),
}

pub fn request_name(cluster: &Cluster, bundle: &Bundle) -> String {
    format!("{}-{}", cluster.metadata.name, bundle.name).to_lowercase()
}

/// By bundle name, each in the order of the certificate's names.
pub fn uses(spec: &ClusterSpec) -> HashMap<&str, Vec<Use<'_>>> {
    let serving = &spec.control_plane_config.serving_certificates;
    let mut uses = HashMap::from([(serving.default.as_str(), vec![Use::ControlPlane])]);
    for (index, entry) in serving.additional.iter().enumerate() {
        uses.entry(&entry.name).or_default().push(Use::Additional(index, &entry.domain));
    }
    for (index, entry) in spec.ingress.iter().enumerate() {
        uses.entry(&entry.serving_certificate).or_default().push(Use::Ingress(index, &entry.domain));
    }
    uses
}

/// One item for each generated bundle, in order. Of two that want one name, the first gets it.
pub fn requests(cluster: &Cluster) -> impl Iterator<Item = Result<Wanted<'_>, Skipped<'_>>> {
    let (uses, mut taken) = (uses(&cluster.spec), HashSet::new());
    cluster.spec.certificate_bundles.iter().filter(|bundle| bundle.generate).map(move |bundle| {
        let (name, uses) =
            (request_name(cluster, bundle), uses.get(bundle.name.as_str()).ok_or(Skipped::NoDomain(bundle))?);
        if !taken.insert(name.clone()) {
            return Err(Skipped::NameTaken(bundle));
        }
        Ok(Wanted { name, bundle, uses: uses.clone() })
    })
}

pub fn names(cluster: &Cluster) -> impl Iterator<Item = String> {
    requests(cluster).flatten().map(|wanted| wanted.name)
}

impl Wanted<'_> {
    pub fn spec(&self, cluster: &Cluster, common: Common) -> RequestSpec {
        let Cluster { metadata, spec, status } = cluster;
        let mut dns_names = Vec::new();
        for place in &self.uses {
            match place {
                Use::ControlPlane => {
                    let hosts = ["api", common.extra_record].into_iter().filter(|host| !host.is_empty());
                    dns_names.extend(hosts.map(|host| format!("{host}.{}.{}", spec.cluster_name, spec.base_domain)));
                }
                Use::Additional(_, domain) => dns_names.push((*domain).to_owned()),
                Use::Ingress(_, domain) => dns_names.push(format!("*.{}", domain.strip_prefix("*.").unwrap_or(domain))),
            }
        }
        RequestSpec {
            acme_dns_domain: spec.base_domain.clone(),
            certificate_secret: SecretReference {
                kind: "secret".into(),
                namespace: metadata.namespace.clone(),
                name: self.bundle.certificate_secret_ref.name.clone(),
                ..SecretReference::default()
            },
            dns_names: dns_names.into(),
            email: common.email.to_owned(),
            platform: platform(&spec.platform),
            api_url: status.api_url.clone(),
            web_console_url: status.web_console_url.clone(),
            renew_before_days: None,
        }
    }
}

pub fn platform(clouds: &Clouds) -> Platform {
    let account = |cloud: &Cloud, region: Option<&String>, group: Option<&String>| {
        let credentials = cloud.credentials_secret_ref.clone();
        Some(Box::new(Account { credentials, region: region.cloned(), resource_group_name: group.cloned() }))
    };
    let mut platform = Platform::default();
    if let Some(azure) = &clouds.azure {
        platform.azure = account(azure, None, Some(&azure.base_domain_resource_group_name));
    } else if let Some(aws) = &clouds.aws {
        platform.aws = account(aws, Some(&aws.region), None);
    } else if let Some(gcp) = &clouds.gcp {
        platform.gcp = account(gcp, None, None);
    }
    platform
}
