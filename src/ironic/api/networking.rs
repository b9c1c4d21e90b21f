//! `spec.networking` and `spec.networkingService`.

use std::collections::BTreeMap;

use super::given;

const API_PORT: i32 = 6385;
const IMAGE_PORT: i32 = 6180;
const IMAGE_TLS_PORT: i32 = 6183;
const RPC_PORT: i32 = 6189;
const EXPORTER_PORT: i32 = 9608;

api_structs! {
    /// Where Ironic listens, and how machines reach it.
    pub struct Networking {
        #[schemars(extend("default" = API_PORT, "minimum" = 1))]
        pub api_port: i32,
        /// Listen on the provisioning interface only.
        pub bind_interface: bool,
        pub dhcp: Option<Dhcp>,
        /// Use the pod network. Machines can then boot from virtual media only.
        pub disable_host_network: bool,
        /// The API as machines reach it.
        #[serde(rename = "externalCallbackURL")]
        #[schemars(extend("format" = "uri"))]
        pub external_callback_url: String,
        /// The address by which machines outside the provisioning network reach Ironic.
        #[serde(rename = "externalIP")]
        pub external_ip: String,
        /// The image server as machines reach it.
        #[serde(rename = "imageServerExternalURL")]
        #[schemars(extend("format" = "uri"))]
        pub image_server_external_url: String,
        #[schemars(extend("default" = IMAGE_PORT, "minimum" = 1))]
        pub image_server_port: i32,
        #[serde(rename = "imageServerTLSPort")]
        #[schemars(extend("default" = IMAGE_TLS_PORT, "minimum" = 1))]
        pub image_server_tls_port: i32,
        pub ingress: Option<Ingress>,
        /// The node's interface on the provisioning network.
        pub interface: String,
        /// Ironic's address on the provisioning network.
        pub ip_address: String,
        /// Deprecated: keepalived.enabled.
        #[schemars(extend("enum" = ["", "keepalived"]))]
        pub ip_address_manager: String,
        pub keepalived: Option<Keepalived>,
        /// Finds the provisioning interface by its MAC address, where its name differs between nodes.
        pub mac_addresses: Vec<String>,
        #[schemars(extend("default" = EXPORTER_PORT, "minimum" = 1))]
        pub prometheus_exporter_port: i32,
        #[schemars(extend("default" = RPC_PORT, "minimum" = 1))]
        pub rpc_port: i32,
    }

    /// Runs dnsmasq, for machines that boot from the network.
    pub struct Dhcp {
        /// The DNS server to announce.
        pub dns_address: String,
        /// Pools for networks behind a relay. Needs version 37.0 or later.
        pub extra_ranges: Vec<Range>,
        /// The router to announce.
        pub gateway_address: String,
        /// Values for dnsmasq's dhcp-host.
        pub hosts: Vec<String>,
        /// Values for dnsmasq's dhcp-ignore.
        pub ignore: Vec<String>,
        #[serde(rename = "networkCIDR")]
        pub network_cidr: String,
        /// Defaults to the network's address plus 10.
        pub range_begin: String,
        /// Defaults to the network's last address minus 2.
        pub range_end: String,
        /// Announce and serve DNS from Ironic's own address.
        #[serde(rename = "serveDNS")]
        pub serve_dns: bool,
    }

    #[schemars(extend("required" = ["networkCIDR", "rangeBegin", "rangeEnd"]))]
    pub struct Range {
        /// The router to announce. IPv4 only.
        pub gateway_address: String,
        #[serde(rename = "networkCIDR")]
        pub network_cidr: String,
        pub range_begin: String,
        pub range_end: String,
    }

    /// Exposes the API and the image server by an Ingress.
    pub struct Ingress {
        pub annotations: BTreeMap<String, String>,
        pub host: String,
        pub ingress_class_name: String,
    }

    /// Puts ipAddress on the interface of whichever node runs the pod.
    #[schemars(extend("required" = ["enabled"]))]
    pub struct Keepalived {
        #[serde(rename = "additionalVIPs")]
        pub additional_vips: Vec<VirtualIp>,
        pub enabled: bool,
    }

    #[schemars(extend("required" = ["interface", "ipAddress"]))]
    pub struct VirtualIp {
        pub interface: String,
        pub ip_address: String,
        #[schemars(extend("minimum" = 0, "maximum" = 128))]
        pub prefix: Option<i32>,
    }

    /// A second Deployment, which configures the ports of switches.
    pub struct NetworkingService {
        pub enabled: bool,
        pub provider_networks: Vec<ProviderNetwork>,
        /// A Secret with switch-configs.conf. A placeholder is made if this is empty.
        pub switch_config_secret_name: String,
        /// A Secret with the switches' keys. An empty one is made if this is empty.
        pub switch_credentials_secret_name: String,
    }

    /// What a machine's switch port is set to in one phase of its life.
    #[schemars(extend("required" = ["nativeVLAN", "type"]))]
    pub struct ProviderNetwork {
        /// Each is ID or LOW-HIGH. For the modes trunk and hybrid.
        #[serde(rename = "allowedVLANs")]
        pub allowed_vlans: Vec<String>,
        #[schemars(extend("default" = "access", "enum" = ["access", "trunk", "hybrid"]))]
        pub mode: String,
        #[schemars(extend("minimum" = 1280, "maximum" = 9216))]
        pub mtu: i32,
        #[serde(rename = "nativeVLAN")]
        #[schemars(extend("minimum" = 1, "maximum" = 4094))]
        pub native_vlan: i32,
        #[schemars(extend("enum" = ["idle", "inspection", "cleaning", "rescuing", "servicing", "provisioning"]))]
        pub r#type: String,
    }
}

/// One of the five ports.
#[derive(Debug, Clone, Copy)]
pub struct Port {
    /// Its name in `spec.networking`.
    pub field: &'static str,
    pub number: i32,
    pub is_given: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Ports {
    pub api: Port,
    pub images: Port,
    pub images_tls: Port,
    pub rpc: Port,
    pub exporter: Port,
}

impl Networking {
    /// With their defaults, which a schema applies only inside a `networking` that exists.
    pub fn ports(&self) -> Ports {
        let port =
            |field, set, default| Port { field, number: if set == 0 { default } else { set }, is_given: set != 0 };
        Ports {
            api: port("apiPort", self.api_port, API_PORT),
            images: port("imageServerPort", self.image_server_port, IMAGE_PORT),
            images_tls: port("imageServerTLSPort", self.image_server_tls_port, IMAGE_TLS_PORT),
            rpc: port("rpcPort", self.rpc_port, RPC_PORT),
            exporter: port("prometheusExporterPort", self.prometheus_exporter_port, EXPORTER_PORT),
        }
    }

    /// Whether anything says which interface is on the provisioning network.
    pub fn names_an_interface(&self) -> bool {
        !(self.ip_address.is_empty() && self.interface.is_empty() && self.mac_addresses.is_empty())
    }

    /// The newer form, if it is enabled.
    pub fn keepalived(&self) -> Option<&Keepalived> {
        self.keepalived.as_ref().filter(|keepalived| keepalived.enabled)
    }

    pub fn has_address_manager(&self) -> bool {
        self.ip_address_manager == "keepalived"
    }
}

impl ProviderNetwork {
    pub fn mode(&self) -> &str {
        given(&self.mode).unwrap_or("access")
    }
}
