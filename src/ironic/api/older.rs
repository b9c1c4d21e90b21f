//! The specs of `metal3.io`, and what each field means in `ironic.metal3.io`.

use std::collections::BTreeMap;

use super::{DeployRamdisk, Inspection, Networking, Tls};

/// The fields of `networking` that this group has.
pub const NETWORKING_FIELDS: [&str; 9] = [
    "apiPort",
    "bindInterface",
    "dhcp",
    "externalIP",
    "imageServerPort",
    "imageServerTLSPort",
    "interface",
    "ipAddress",
    "macAddresses",
];

api_structs! {
    /// How to run Ironic.
    pub struct Spec {
        /// A Secret with a username and a password for the API. One is generated if this is empty.
        pub credentials_ref: Reference,
        /// An IronicDatabase of this namespace. Once set, it cannot change.
        pub database_ref: Reference,
        /// Has no effect.
        #[serde(rename = "disableRPCHostValidation")]
        pub disable_rpc_host_validation: bool,
        /// Serve virtual media over plain HTTP, for BMCs that can do no better.
        #[serde(rename = "disableVirtualMediaTLS")]
        pub disable_virtual_media_tls: bool,
        /// Not available in this API group.
        pub distributed: bool,
        pub inspection: Inspection,
        pub networking: Networking,
        /// Labels of the nodes that may run the pod.
        pub node_selector: BTreeMap<String, String>,
        /// Appended to the agent's kernel command line.
        pub ramdisk_extra_kernel_params: String,
        /// A public key that may log in to the agent.
        #[serde(rename = "ramdiskSSHKey")]
        pub ramdisk_ssh_key: String,
        /// A Secret with tls.crt and tls.key. It turns TLS on.
        pub tls_ref: Reference,
    }

    /// A MariaDB for Ironic. It has no volume, so it is emptied when its pod restarts.
    pub struct DatabaseSpec {
        /// A Secret with a username and a password. One is generated if this is empty.
        pub credentials_ref: Reference,
        #[schemars(extend("default" = "quay.io/metal3-io/mariadb"))]
        pub image: String,
        /// A Secret with tls.crt and tls.key. It turns TLS on.
        pub tls_ref: Reference,
    }

    pub struct Reference {
        pub name: String,
    }
}

impl From<Spec> for super::Spec {
    fn from(spec: Spec) -> Self {
        Self {
            api_credentials_name: spec.credentials_ref.name,
            database_name: spec.database_ref.name,
            deploy_ramdisk: DeployRamdisk {
                disable_downloader: false,
                extra_kernel_params: spec.ramdisk_extra_kernel_params,
                ssh_key: spec.ramdisk_ssh_key,
            },
            high_availability: spec.distributed,
            inspection: spec.inspection,
            networking: spec.networking,
            node_selector: spec.node_selector,
            tls: Tls {
                certificate_name: spec.tls_ref.name,
                disable_virtual_media_tls: spec.disable_virtual_media_tls,
                ..Tls::default()
            },
            ..Self::default()
        }
    }
}

impl From<DatabaseSpec> for super::DatabaseSpec {
    fn from(spec: DatabaseSpec) -> Self {
        Self { credentials_name: spec.credentials_ref.name, image: spec.image, tls_certificate_name: spec.tls_ref.name }
    }
}
