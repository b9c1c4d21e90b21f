//! `settings` and `fleet`, on exports.

use serde_json::{Value, json};

use crate::{
    sample,
    workspace::{Workspace, catalogued},
};

/// A host that has been read. Its serial number is its own.
pub fn member(namespace: &str, name: &str, wanted: Value) -> Value {
    let mut host = sample::host(wanted);
    host["metadata"] = json!({"namespace": namespace, "name": name});
    host["status"]["settings"]["SerialNumber"] = name.into();
    host["status"]["settings"]["AssetTag"] = name.into();
    host
}

pub fn bare_metal_host(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"namespace": namespace, "name": name}})
}

fn workspace() -> Workspace {
    let mut drifted = member("east", "c", json!({"QuietBoot": "true"}));
    drifted["status"]["settings"]["TurboMode"] = "Disabled".into();
    drifted["metadata"]["annotations"] = json!({"portcullis/allow-booleans": "true"});
    let mut other_model = member("west", "a", json!({}));
    other_model["status"]["settings"]["BootMode"] = "Bios".into();
    let mut inspected = bare_metal_host("west", "a");
    inspected["status"] = json!({"hardware": {"systemVendor": {"manufacturer": "Other", "productName": "Blade"}}});
    let mut unread = member("west", "new", json!({"BootMode": "Uefi"}));
    unread["metadata"]["annotations"] = json!({"portcullis/schema": "rack-server"});
    unread["status"] = Value::Null;
    let objects = [
        member("east", "a", json!({"TurboMod": "Disabled", "PowerOnDelay": 1})),
        member("east", "b", json!({"PowerOnDelay": 90, "BootMode": "Uefi"})),
        drifted,
        other_model,
        inspected,
        unread,
        bare_metal_host("west", "bare"),
        sample::schema(),
        catalogued(),
    ];
    let workspace = Workspace::new();
    workspace.write_list("export.json", &objects);
    workspace
}

#[test]
fn fleet_tells_each_hosts_state_and_where_one_model_disagrees() {
    let expected = "\
NAMESPACE   HOST   MODEL                 STATE     DETAIL
east        a      Example Rack Server   invalid   PowerOnDelay: 1 is out of range; use an integer from 60 to 600
                                                   TurboMod: this machine has no such setting; did you mean TurboMode?
east        b      Example Rack Server   pending   PowerOnDelay
west        bare   -                     unread
west        new    Example Rack Server   unread
east        c      Example Rack Server   applied
west        a      Other Blade           applied

Example Rack Server: 3 hosts disagree on 1 setting
SETTING     VALUE      COUNT   HOSTS
TurboMode   Enabled    2       east/a, east/b
            Disabled   1       east/c

6 hosts: 1 invalid, 1 pending, 2 unread, 2 applied
";
    let outcome = workspace().run("fleet --objects export.json");
    assert_eq!((outcome.code, &*outcome.out, &*outcome.err), (0, expected, ""));
}

#[test]
fn fleet_keeps_to_a_namespace_and_prints_json() {
    let workspace = workspace();
    let fleet = workspace.run("fleet --objects export.json -n east -o json").json();
    assert_eq!(fleet["summary"], json!({"invalid": 1, "pending": 1, "unread": 0, "applied": 1}));
    let model = "Example Rack Server";
    let pending = json!({"namespace": "east", "name": "b", "model": model, "state": "pending", "faults": [], "pending": ["PowerOnDelay"]});
    assert_eq!(fleet["hosts"][1], pending);
    assert_eq!(fleet["models"][0]["disagreements"][0]["values"][1], json!({"value": "Disabled", "hosts": ["east/c"]}));
    assert_eq!(workspace.run("fleet --objects export.json -n north").err, "found no hosts in namespace north\n");
}

#[test]
fn text_that_differs_on_every_host_is_an_identity_and_a_bad_object_harms_only_itself() {
    let mut objects: Vec<_> = (0..5).map(|number| member("east", &format!("h{number}"), json!({}))).collect();
    for (number, host) in objects.iter_mut().enumerate() {
        host["status"]["settings"]["Label"] = format!("l{number}").into();
        host["status"]["settings"]["PowerOnDelay"] = format!("6{number}").into();
    }
    objects.extend([member("east", "odd", json!([])), sample::schema()]);
    let workspace = Workspace::new();
    workspace.write_list("export.json", &objects);
    let fleet = workspace.run("fleet --objects export.json -o json").json();
    let differing: Vec<_> =
        fleet["models"][0]["disagreements"].as_array().unwrap().iter().map(|one| &one["setting"]).collect();
    assert_eq!(differing, ["PowerOnDelay"]);
    assert_eq!(fleet["summary"], json!({"invalid": 1, "pending": 0, "unread": 0, "applied": 5}));
}

#[test]
fn a_verdict_of_baremetal_operator_counts_only_for_the_present_spec() {
    let workspace = Workspace::new();
    for (observed, state) in [(2, "invalid"), (1, "pending")] {
        let mut host = member("east", "a", json!({"BootMode": "x"}));
        host["metadata"]["generation"] = 2.into();
        host["status"]["conditions"] = json!([{"type": "Valid", "status": "False", "observedGeneration": observed}]);
        workspace.write_list("export.json", &[host]);
        let outcome = workspace.run("fleet --objects export.json -o json");
        assert_eq!(outcome.json()["hosts"][0]["state"], state);
        assert_eq!(outcome.err, "warning: found no FirmwareSchema for 1 host, so only names were checked\n");
    }
}

#[test]
fn settings_shows_what_can_be_set() {
    let expected = r#"NAME             CURRENT   WANTED   READ-ONLY   ALLOWED
AssetTag         a         -        no          text of at most 16 bytes
BaudRate         115200    -        no          "9600", "57600", "115200"
BootMode         Uefi      -        no          Bios, Uefi
CoreCount        32        -        yes         any integer
HyperThreading   Enabled   -        no          Enabled, Disabled
MemoryMapSize    1024      -        no          0 to 4294967295
PowerOnDelay     60        1        no          60 to 600
QuietBoot        1         -        no          "true", "false"
SerialNumber     a         -        yes         any text
TurboMod         -         ***      -           -
TurboMode        Enabled   -        no          Enabled, Disabled
WakeOnLan        Off       -        no          "On", "Off"

invalid: PowerOnDelay: 1 is out of range; use an integer from 60 to 600
invalid: TurboMod: this machine has no such setting; did you mean TurboMode?
"#;
    assert_eq!(workspace().run("settings east/a --objects export.json").out, expected);
}

#[test]
fn settings_finds_the_host_and_filters_by_pattern() {
    let workspace = workspace();
    let names = |words: &str| {
        let host = workspace.run(&format!("settings --objects export.json -o json {words}")).json();
        let rows = host["settings"].as_array().unwrap().iter();
        rows.map(|row| row["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("b boot"), "BootMode QuietBoot");
    assert_eq!(names("-n west a *mode"), "BootMode TurboMode");
    assert_eq!(names("new b???rate"), "BaudRate");
    for (words, code, message) in [
        ("a", 2, "error: several hosts have that name; say which, as in east/a or west/a\n"),
        ("west/b", 2, "error: found no HostFirmwareSettings west/b\n"),
        ("b Turbomdoe", 0, "no setting matches \"Turbomdoe\"; did you mean TurboMode?\n"),
    ] {
        let outcome = workspace.run(&format!("settings --objects export.json {words}"));
        assert_eq!((outcome.code, &*outcome.out, &*outcome.err), (code, "", message));
    }
}
