//! The kinds, and the fields of an SSP that the rules read. A template is a DataImportCronTemplate.

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    cluster::Kind,
    json::{Object, SortedMap, Text},
};

pub const SSP: Kind = Kind::new("ssp.kubevirt.io", "v1beta3", "SSP", "ssps");
pub const SSP_VERSIONS: &[&str] = &["v1beta3", "v1beta2", "v1beta1"];
pub const HYPERCONVERGED: Kind = Kind::new("hco.kubevirt.io", "v1", "HyperConverged", "hyperconvergeds");
pub const HYPERCONVERGED_VERSIONS: &[&str] = &["v1", "v1beta1"];

/// What the SSP operator can run on.
pub const ARCHITECTURES: [&str; 3] = ["amd64", "arm64", "s390x"];
/// On a template in a HyperConverged: anything but `true` switches it off.
pub const ENABLE_ANNOTATION: &str = "dataimportcrontemplate.kubevirt.io/enable";
/// On a HyperConverged: a JSON patch for its SSP.
pub const PATCH_ANNOTATION: &str = "ssp.kubevirt.io/jsonpatch";

/// Absent and `null` are alike throughout, as in Go.
pub type Part<T> = Option<Object<T>>;
pub type List<T> = Option<Vec<T>>;
pub type Labels<'a> = Option<SortedMap<'a, Text<'a>>>;

pub fn each<T>(list: &List<T>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

pub fn text<'t>(field: &'t Option<Text>) -> &'t str {
    field.as_deref().unwrap_or_default()
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Ssp<'a> {
    pub metadata: Part<Annotated<'a>>,
    pub spec: Part<Spec<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Annotated<'a> {
    pub annotations: Part<SavedFields<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct SavedFields<'a> {
    #[serde(rename = "portcullis/preserved-fields")]
    pub preserved: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Spec<'a> {
    pub common_templates: Part<CommonTemplates<'a>>,
    pub template_validator: Part<Component<'a>>,
    pub node_labeller: Part<Component<'a>>,
    pub tls_security_profile: Part<TlsProfile<'a>>,
    pub enable_multiple_architectures: Option<bool>,
    pub cluster: Part<Cluster<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct CommonTemplates<'a> {
    pub namespace: Option<Text<'a>>,
    pub data_import_cron_templates: List<Object<Template<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Template<'a> {
    pub metadata: Part<TemplateMetadata<'a>>,
    pub spec: Part<TemplateSpec<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct TemplateMetadata<'a> {
    pub name: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    pub annotations: Labels<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct TemplateSpec<'a> {
    pub schedule: Option<Text<'a>>,
    pub managed_data_source: Option<Text<'a>>,
    pub template: Option<IgnoredAny>,
    pub imports_to_keep: Option<i32>,
}

impl Template<'_> {
    pub fn name(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| text(&metadata.name))
    }

    pub fn namespace(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| text(&metadata.namespace))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.annotations.as_ref()?.get(key).map(|value| &**value)
    }
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Component<'a> {
    pub replicas: Option<i32>,
    pub placement: Part<super::placement::Placement<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct TlsProfile<'a> {
    pub r#type: Option<Text<'a>>,
    pub custom: Part<CustomTls<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct CustomTls<'a> {
    pub ciphers: List<Text<'a>>,
    #[serde(rename = "minTLSVersion")]
    pub min_version: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Cluster<'a> {
    pub workload_architectures: List<Text<'a>>,
    pub control_plane_architectures: List<Text<'a>>,
}
