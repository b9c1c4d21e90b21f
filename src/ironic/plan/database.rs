//! The plan for an IronicDatabase.

use super::{Pass, Planned, rollout::await_workload, spec_of};
use crate::{
    cluster::Kind,
    ironic::{
        api::{Group, given, older},
        render::{DATABASE_LABEL, DEPLOYMENT, OLDER_LABEL, database, labels},
        rules,
    },
};

pub fn plan(pass: &Pass) -> Planned {
    let (group, name) = (pass.subject.group, database::name(pass.name()));
    let spec = spec_of::<older::DatabaseSpec>(group, pass.object)?;
    super::ironic::refuse(&rules::judge_database(pass.name()))?;
    if spec.credentials_name.is_empty() {
        pass.generate_credentials(pass.ours_or_orphan(DEPLOYMENT, &name)?)?;
    }
    for secret in [&spec.credentials_name, &spec.tls_certificate_name].into_iter().filter_map(|name| given(name)) {
        pass.existing(Kind::SECRET, secret)?;
    }
    let label = if group == Group::Older { OLDER_LABEL } else { DATABASE_LABEL };
    let selector = pass.selector(&[DEPLOYMENT], &name, labels([(label, &name)]))?;
    await_workload(pass.apply_workload(&database::deployment(&name, &spec, &selector, pass.settings), None)?)?;
    pass.apply(&database::service(&name, &selector)).map(drop)
}
