//! `portcullis check` on files, with no cluster.

use std::process::Command;

use crate::sample::BINARY;

fn check(manifest: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.yaml"), manifest).unwrap();
    let output = Command::new(BINARY).args(["check", "a.yaml"]).env_clear().current_dir(&folder).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

const SSP: &str = "\
apiVersion: ssp.kubevirt.io/v1beta3
kind: SSP
metadata: {name: ssp, namespace: kubevirt}
spec:
  cluster:
    workloadArchitectures: [amd64]
  templateValidator:
    replicas: 1
";

#[test]
fn an_ssp_is_defaulted_and_then_judged_with_the_line_of_each_fault() {
    let (code, said) = check(SSP);
    assert_eq!(code, Some(0), "{said}");
    let (code, said) = check(&SSP.replace("amd64", "AMD64").replace("replicas: 1", "replicas: -1"));
    assert_eq!(code, Some(1), "{said}");
    for part in ["a.yaml:6:", "did you mean amd64?", "a.yaml:8:", "-1 is out of range"] {
        assert!(said.contains(part), "{part} is not in {said}");
    }
}

#[test]
fn two_ssps_are_one_too_many() {
    let (code, said) = check(&format!("{SSP}---\n{}", SSP.replace("name: ssp", "name: other")));
    assert!(code == Some(1) && said.contains("an SSP already exists in namespace kubevirt"), "{said}");
}

#[test]
fn a_hyperconverged_is_judged() {
    let (code, said) = check(
        "apiVersion: hco.kubevirt.io/v1beta1\nkind: HyperConverged\nmetadata: {name: kubevirt-hyperconverged}\n\
         spec:\n  dataImportCronTemplates:\n    - metadata: {name: mine}\n",
    );
    assert!(
        code == Some(1) && said.contains("a.yaml:6:") && said.contains("is switched on, so it needs one"),
        "{said}"
    );
}
