use crate::family::Family;

pub const FAMILY: Family = Family {
    name: "certificates",
    rule_flags: std::convert::identity,
    controller_flags: std::convert::identity,
    webhooks: &[],
    converters: &[],
    controller: None,
};
