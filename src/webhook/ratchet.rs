//! An update is denied only for the faults that it introduces.

use std::collections::HashMap;

use super::{Finding, Purpose, Request, Severity, Step};

impl<O, Old> Request<'_, O, Old> {
    /// The stored object whose faults are forgiven. A file under `check` is forgiven nothing.
    pub fn baseline(&self) -> Option<&Old> {
        self.old_object.as_ref().filter(|_| self.purpose == Purpose::Admission)
    }
}

impl<O> Request<'_, O> {
    /// Applies `rules` to the submitted object. Faults that the stored one already had come back as warnings.
    pub fn ratchet(&self, rules: impl Fn(&O) -> Vec<Finding>) -> Vec<Finding> {
        let mut findings = self.object.as_ref().map(&rules).unwrap_or_default();
        if let Some(old) = self.baseline().filter(|_| findings.iter().any(Finding::denies)) {
            forgive(&mut findings, &rules(old));
        }
        findings
    }
}

/// Each old fault forgives one new finding, so a copy of a bad list item is still denied.
pub fn forgive(findings: &mut [Finding], old: &[Finding]) {
    let mut unused = HashMap::<_, usize>::new();
    for fault in old.iter().filter(|finding| finding.denies()) {
        *unused.entry(identity(fault)).or_default() += 1;
    }
    for finding in findings.iter_mut().filter(|finding| finding.denies()) {
        if let Some(count @ 1..) = unused.get_mut(&identity(finding)) {
            *count -= 1;
            finding.severity = Severity::Warn;
        }
    }
}

/// List positions are left out, since removing one item moves the faults of those after it.
fn identity(finding: &Finding) -> (Vec<Step>, &'static str, u64) {
    let steps = finding.field.steps().iter().filter(|step| !matches!(step, Step::Index(_))).cloned().collect();
    (steps, finding.reason, finding.value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::webhook::Field;

    fn odd_items(list: &[u8]) -> Vec<Finding> {
        let odd = list.iter().enumerate().filter(|(_, item)| *item % 2 == 1);
        odd.map(|(index, item)| Finding::deny(Field::new("spec.items").index(index), "Odd", "is odd").about(item))
            .collect()
    }

    fn denied(old: &[u8], new: &[u8]) -> Vec<String> {
        let mut findings = odd_items(new);
        forgive(&mut findings, &odd_items(old));
        findings.iter().filter(|finding| finding.denies()).map(|finding| finding.field.to_string()).collect()
    }

    #[test]
    fn removing_an_item_forgives_the_faults_that_moved_up() {
        assert_eq!(denied(&[1, 2, 3], &[2, 3]), [""; 0]);
    }

    #[test]
    fn another_bad_value_or_a_second_copy_is_a_new_fault() {
        assert_eq!(denied(&[1], &[3]), ["spec.items[0]"]);
        assert_eq!(denied(&[1], &[1, 1]), ["spec.items[1]"]);
    }
}
